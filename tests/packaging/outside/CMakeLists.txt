# A user's project. try.sh copies it out of the checkout.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(ebb GIT_REPOSITORY ${GIT_URL} GIT_TAG ${GIT_TAG})
  FetchContent_MakeAvailable(ebb)
else()
  find_package(ebb 0.2 REQUIRED COMPONENTS ${COMPONENT})
endif()

if(COMPONENT STREQUAL "core;nn;optim")
  add_executable(train_mlp own_buffers.cpp)
  target_link_libraries(train_mlp PRIVATE ebb::nn ebb::optim)
  return()
endif()

add_executable(train_mlp train_mlp.cpp)
target_link_libraries(train_mlp PRIVATE ebb::ebb)
if(COMPONENT)
  target_link_libraries(train_mlp PRIVATE ebb::${COMPONENT})
  target_compile_definitions(train_mlp PRIVATE WITH_${COMPONENT})
endif()
