# Programs written against earlier releases, each with a checkpoint that its release wrote. They are never edited.

add_executable(release_0_1 0.1/program.cpp)
target_link_libraries(release_0_1 PRIVATE ebb::ebb)
ebb_optimise(release_0_1 0)
add_test(NAME release_0_1 COMMAND release_0_1 read ${CMAKE_CURRENT_SOURCE_DIR}/0.1/run.safetensors)
