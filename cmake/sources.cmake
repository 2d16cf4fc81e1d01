# Sources are found by folder, so that adding a file needs no edit to the build.

# Sets `result` to the .cpp files under `folder`.
function(ebb_find_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# add_subdirectory, for a folder that brings its own CMakeLists.txt.
function(ebb_add_folder folder)
  file(GLOB list_file CONFIGURE_DEPENDS ${folder}/CMakeLists.txt)
  if(list_file)
    add_subdirectory(${folder} ${ARGN})
  endif()
endfunction()

# Makes `target` of the code that the programs of this directory share, in support/, linked with
# `library`. Sets `scope` to the keyword with which it hands on its requirements.
function(ebb_add_support target library scope)
  ebb_find_sources(sources support)
  if(sources)
    add_library(${target} STATIC ${sources})
    set(visibility PUBLIC)
  else()
    add_library(${target} INTERFACE)
    set(visibility INTERFACE)
  endif()
  target_include_directories(${target} ${visibility} ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} ${visibility} ${library})
  set(${scope} ${visibility} PARENT_SCOPE)
endfunction()
