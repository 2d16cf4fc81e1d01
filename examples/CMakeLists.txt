# Each <name>.cpp here is a program of that name.

find_package(CLI11 CONFIG REQUIRED)

ebb_add_support(ebb_example_support scope)
target_link_libraries(ebb_example_support ${scope} CLI11::CLI11)

# The sample digits: in the source tree, and as seen from the folder of an installed program.
file(RELATIVE_PATH installed_sample
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/ebb/mnist-sample)
target_compile_definitions(ebb_example_support ${scope}
  EBB_SAMPLE_DATA="${PROJECT_SOURCE_DIR}/data/mnist-sample"
  EBB_INSTALLED_SAMPLE_DATA="${installed_sample}")
if(scope STREQUAL "PUBLIC")
  ebb_optimise(ebb_example_support 1)
endif()

if(TARGET ebb::mpi)
  target_link_libraries(ebb_example_support ${scope} ebb::mpi)
  target_compile_definitions(ebb_example_support ${scope} EBB_WITH_MPI)
endif()

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ebb_example_support)
  ebb_optimise(${name} 2)
endforeach()
