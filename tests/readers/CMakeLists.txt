# ebb's halves of tools/check_readers.py and tools/check_data.py.
foreach(name for_readers for_data)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(${name} PRIVATE ebb::ebb)
  ebb_optimise(${name} 0)
endforeach()

# And that of tools/check_tokenizers.py.
add_executable(for_tokenizers EXCLUDE_FROM_ALL for_tokenizers.cpp)
target_include_directories(for_tokenizers PRIVATE ..)
target_link_libraries(for_tokenizers PRIVATE ebb::pretrained nlohmann_json::nlohmann_json)
ebb_optimise(for_tokenizers 1)
