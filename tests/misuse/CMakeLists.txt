# Each mistake in mistakes.cpp must draw one error from the compiler, with the sentence given here.

# With no mistake chosen, the file compiles.
add_library(misuse OBJECT mistakes.cpp)
target_link_libraries(misuse PRIVATE ebb::ebb)
ebb_optimise(misuse 0)

function(ebb_add_mistake name sentence)
  string(TOUPPER ${name} macro)
  add_library(misuse_${name} OBJECT EXCLUDE_FROM_ALL mistakes.cpp)
  target_link_libraries(misuse_${name} PRIVATE ebb::ebb)
  target_compile_definitions(misuse_${name} PRIVATE ${macro})
  set_target_properties(misuse_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF OPTIMIZE_DEPENDENCIES ON)
  add_test(NAME misuse_${name} COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target misuse_${name})
  set_tests_properties(misuse_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "error: [^\n]*${sentence}" FAIL_REGULAR_EXPRESSION "error: .*error: "
    LABELS uninstrumented RUN_SERIAL ON)
endfunction()

ebb_add_mistake(mutable_model "must take a model by const reference")
ebb_add_mistake(masked_layer "takes one Tensor and returns one")
ebb_add_mistake(masked_lambda "takes one Tensor and returns one")
ebb_add_mistake(uncopyable_model "needs a copy constructor")
