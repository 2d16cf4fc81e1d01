# The examples, run as a user runs them, and the code that they share.

if(NOT EBB_BUILD_EXAMPLES)
  return()
endif()

ebb_find_sources(sources .)
ebb_add_test(examples ${sources})
target_link_libraries(test_examples PRIVATE ebb_example_support)
target_compile_definitions(test_examples PRIVATE EBB_EXAMPLES="$<TARGET_FILE_DIR:mlp>")
add_dependencies(test_examples classify first gpt lora mlp ode pinn tabular vae vae_minimal)
if(TARGET finetune)
  add_dependencies(test_examples finetune)
endif()
