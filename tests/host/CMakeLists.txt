# Each of these tests needs a process in which ebb has not run yet.

add_executable(test_host host.cpp)
target_link_libraries(test_host PRIVATE ebb_test_support Catch2::Catch2WithMain OpenMP::OpenMP_CXX)
ebb_optimise(test_host 0)

foreach(tag subnormals openmp address_space pinned growth)
  add_test(NAME host_${tag} COMMAND test_host [${tag}])
  set_tests_properties(host_${tag} PROPERTIES LABELS uninstrumented ENVIRONMENT OMP_NUM_THREADS=2)
endforeach()
set_property(TEST host_pinned APPEND PROPERTY ENVIRONMENT OMP_PROC_BIND=true)
