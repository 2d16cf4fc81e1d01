# Each folder here is one Catch2 program, test_<folder>, unless it brings its own CMakeLists.txt.

if(EBB_FUZZ)
  add_subdirectory(fuzz)
endif()
if(NOT EBB_BUILD_TESTS)
  return()
endif()

find_package(Catch2 CONFIG REQUIRED)

ebb_add_support(ebb_test_support scope)
target_link_libraries(ebb_test_support ${scope} Catch2::Catch2 nlohmann_json::nlohmann_json)
target_compile_definitions(ebb_test_support ${scope}
  EBB_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  EBB_SAMPLE_DATA="${PROJECT_SOURCE_DIR}/data/mnist-sample")
if(scope STREQUAL "PUBLIC")
  ebb_optimise(ebb_test_support 0)
endif()

# Makes the Catch2 program test_<name> and registers it with CTest. Tests spend their time in the
# library, so optimising them would cost more to compile than it saves.
function(ebb_add_test name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE ebb_test_support Catch2::Catch2WithMain)
  set_target_properties(test_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  ebb_optimise(test_${name} $<IF:$<STREQUAL:${name},core>,1,0>)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt fixtures fuzz packaging support)
if(NOT TARGET ebb::mpi)
  list(REMOVE_ITEM folders mpi)
endif()
foreach(folder IN LISTS folders)
  ebb_add_folder(${folder})
  ebb_find_sources(sources ${folder})
  if(sources AND NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    ebb_add_test(${folder} ${sources})
  endif()
endforeach()

if(TARGET test_core)
  target_link_libraries(test_core PRIVATE Eigen3::Eigen)
  target_include_directories(test_core PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
endif()
