# Each <name>.cpp here is a program of that name.

find_package(CLI11 CONFIG REQUIRED)

# The first programs that people run do not wait for ebb::prob to compile.
ebb_add_support(ebb_example_support "ebb::nn;ebb::train" scope)
target_include_directories(ebb_example_support ${scope} $<TARGET_PROPERTY:ebb,INTERFACE_INCLUDE_DIRECTORIES>)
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
  set_source_files_properties(support/flags.cpp PROPERTIES COMPILE_OPTIONS -O0) # CLI11 is slow to optimise
endif()

if(TARGET ebb::mpi)
  target_link_libraries(ebb_example_support ${scope} ebb::mpi)
  target_compile_definitions(ebb_example_support ${scope} EBB_WITH_MPI)
endif()

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
if(TARGET ebb::onnx)
  target_link_libraries(ebb_example_support ${scope} ebb::onnx)
  target_compile_definitions(ebb_example_support ${scope} EBB_WITH_ONNX)
else()
  list(FILTER programs EXCLUDE REGEX "/finetune\\.cpp$")
endif()
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ebb_example_support)
  if(NOT name MATCHES "^(first|mlp|vae|vae_minimal)$")
    target_link_libraries(${name} PRIVATE ebb::ebb)
  endif()
  if(name MATCHES "^(classify|lora)$")
    target_link_libraries(${name} PRIVATE ebb::pretrained nlohmann_json::nlohmann_json)
  endif()
  ebb_optimise(${name} 2)
endforeach()
