# Compiler flags. All are private to ebb's own targets.

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${EBB_WERROR}>:-Werror>)

if(EBB_SANITIZE)
  add_compile_options(
    -fsanitize=${EBB_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${EBB_SANITIZE})
  # Instrumentation hides from GCC that an optional was tested. The plain builds keep the warning.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

if(EBB_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    message(FATAL_ERROR "EBB_FUZZ needs Clang, and the compiler is ${CMAKE_CXX_COMPILER_ID}")
  endif()
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()

# Anything but a Debug build is optimised, even inside a project that names no build type.
set(EBB_OPTIMISED "$<NOT:$<CONFIG:Debug>>")

# Compiles a target at -O<level>, whatever level the build type asks for.
function(ebb_optimise target level)
  if(EBB_SANITIZE AND level GREATER 1) # Instrumented kernels take many minutes to optimise further.
    set(level 1)
  endif()
  target_compile_options(${target} PRIVATE $<${EBB_OPTIMISED}:-O${level}>)
endfunction()

# The flags of code that computes. Infinities, NaNs and signed zeros are part of ebb's contract, so
# fast math is switched off even where an enclosing project has switched it on.
set(EBB_ARITHMETIC_FLAGS -fno-fast-math -ffp-contract=fast -fno-math-errno -fopenmp-simd)
