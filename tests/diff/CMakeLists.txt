ebb_find_sources(sources .)
ebb_add_test(diff ${sources})
target_link_libraries(test_diff PRIVATE Eigen3::Eigen)
