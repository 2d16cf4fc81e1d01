# Each <name>.cpp here is a libFuzzer program, fuzz_<name>. `./run fuzz` builds and runs them.

add_custom_target(ebb_fuzzers)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT TARGET ebb::onnx)
  list(FILTER sources EXCLUDE REGEX "/onnx\\.cpp$")
endif()
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(REGEX REPLACE "^fuzz_|_fuzz(er)?$" "" name ${name})
  add_executable(fuzz_${name} ${source})
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_${name} PRIVATE ebb::ebb ebb::pretrained $<TARGET_NAME_IF_EXISTS:ebb::onnx>)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  ebb_optimise(fuzz_${name} 1)
  add_dependencies(ebb_fuzzers fuzz_${name})
endforeach()
