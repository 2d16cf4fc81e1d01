# Each <name>.cpp here is a program of that name.

find_package(CLI11 CONFIG REQUIRED)

# The first programs that people run need no distributions, so they do not wait for those to compile.
if(BUILD_SHARED_LIBS)
  add_library(ebb_without_prob ALIAS ebb)
else()
  add_library(ebb_without_prob STATIC EXCLUDE_FROM_ALL)
  foreach(module core nn optim io)
    get_property(objects GLOBAL PROPERTY EBB_OBJECTS_OF_${module})
    target_sources(ebb_without_prob PRIVATE ${objects})
  endforeach()
  foreach(property LINKER_LANGUAGE INTERFACE_INCLUDE_DIRECTORIES INTERFACE_LINK_LIBRARIES)
    get_target_property(setting ebb ${property})
    set_property(TARGET ebb_without_prob PROPERTY ${property} ${setting})
  endforeach()
endif()

ebb_add_support(ebb_example_support ebb_without_prob scope)
target_link_libraries(ebb_example_support ${scope} CLI11::CLI11)

# The sample digits: in the source tree, and as seen from the folder of an installed program.
# The manual is the sample text.
file(RELATIVE_PATH installed_sample
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/ebb/mnist-sample)
target_compile_definitions(ebb_example_support ${scope}
  EBB_SAMPLE_DATA="${PROJECT_SOURCE_DIR}/data/mnist-sample"
  EBB_INSTALLED_SAMPLE_DATA="${installed_sample}"
  EBB_MANUAL="${PROJECT_SOURCE_DIR}/docs")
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
  if(NOT name MATCHES "^(first|gpt|mlp|vae)$")
    target_link_libraries(${name} PRIVATE ebb::ebb)
  endif()
  ebb_optimise(${name} 2)
endforeach()
