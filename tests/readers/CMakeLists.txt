# ebb's halves of tools/check_readers.py, tools/check_data.py and tools/check_pretrained.py.
foreach(name for_readers for_data for_transformers)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(${name} PRIVATE ebb::ebb)
  ebb_optimise(${name} 0)
endforeach()
target_link_libraries(for_transformers PRIVATE ebb::pretrained)

# And that of tools/check_tokenizers.py.
add_executable(for_tokenizers EXCLUDE_FROM_ALL for_tokenizers.cpp)
target_include_directories(for_tokenizers PRIVATE ..)
target_link_libraries(for_tokenizers PRIVATE ebb::pretrained nlohmann_json::nlohmann_json)
ebb_optimise(for_tokenizers 1)
