# One program, run on several ranks of this machine by check.sh.

add_executable(test_mpi ranks.cpp)
target_link_libraries(test_mpi PRIVATE ebb::mpi)
set_target_properties(test_mpi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
ebb_optimise(test_mpi 0)
add_test(NAME mpi
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${MPIEXEC_EXECUTABLE} $<TARGET_FILE:test_mpi>
    $<$<TARGET_EXISTS:gpt>:$<TARGET_FILE:gpt>>)
set_tests_properties(mpi PROPERTIES TIMEOUT 300)
