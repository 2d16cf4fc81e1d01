# ebb's half of tools/check_readers.py.
add_executable(for_readers EXCLUDE_FROM_ALL for_readers.cpp)
target_link_libraries(for_readers PRIVATE ebb::ebb)
ebb_optimise(for_readers 0)
