# Every test that starts a thread of its own is here, since this folder runs under ThreadSanitizer.

ebb_find_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
if(NOT TARGET ebb::onnx)
  list(FILTER sources EXCLUDE REGEX "onnx\\.cpp$")
endif()
ebb_add_test(threads ${sources})
ebb_reuse_precompiled(test_threads ebb_test_headers)
target_link_libraries(test_threads PRIVATE $<TARGET_NAME_IF_EXISTS:ebb::onnx>)
