ebb_add_test(onnx export.cpp import.cpp subjects.cpp)
target_sources(test_onnx PRIVATE operators.cpp)
target_link_libraries(test_onnx PRIVATE ebb::onnx)
target_include_directories(test_onnx PRIVATE ${PROJECT_SOURCE_DIR}/onnx/src) # for the table of operators
target_compile_definitions(test_onnx PRIVATE EBB_ONNX_PAGE="${PROJECT_SOURCE_DIR}/docs/onnx.md")
set_target_properties(test_onnx PROPERTIES UNITY_BUILD ${EBB_UNITY})
target_sources(test_onnx PRIVATE graphs.cpp limits.cpp)

# ebb's half of tools/check_onnx.py.
add_executable(for_judges EXCLUDE_FROM_ALL for_judges.cpp subjects.cpp)
target_link_libraries(for_judges PRIVATE ebb::onnx)
set_target_properties(for_judges PROPERTIES UNITY_BUILD ${EBB_UNITY})
ebb_optimise(for_judges 0)
