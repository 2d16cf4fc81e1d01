# ebb's halves of tools/check_readers.py and tools/check_data.py.
foreach(name for_readers for_data)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(${name} PRIVATE ebb::ebb)
  ebb_optimise(${name} 0)
endforeach()
