# ebb_bench is ebb's side of the benchmark. ebb_bench_limits holds what it is held against, without ebb.
# The peers are built by bench/run, each with the compiler of its own environment.

include(CheckCXXCompilerFlag)

# x86 compilers spell "this processor" -march, Arm and POWER ones -mcpu.
set(EBB_HOST_FLAGS "")
if(NOT CMAKE_CROSSCOMPILING)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm|ppc|powerpc)")
    set(host_flag -mcpu=native)
  else()
    set(host_flag -march=native)
  endif()
  check_cxx_compiler_flag(${host_flag} EBB_HAS_HOST_FLAG)
  if(EBB_HAS_HOST_FLAG)
    set(EBB_HOST_FLAGS ${host_flag})
  endif()
endif()

# The workloads are a user's code, built for this processor as the peers' are.
function(ebb_tune target level)
  ebb_optimise(${target} ${level})
  target_compile_options(${target} PRIVATE ${EBB_HOST_FLAGS} ${EBB_ARITHMETIC_FLAGS})
endfunction()

ebb_find_sources(harness harness)
add_library(ebb_bench_harness OBJECT ${harness})
ebb_tune(ebb_bench_harness 3)

ebb_find_sources(limits limits)
add_executable(ebb_bench_limits ${limits})
target_link_libraries(ebb_bench_limits PRIVATE ebb_bench_harness DNNL::dnnl Eigen3::Eigen OpenMP::OpenMP_CXX)
# GCC warns of the deliberately undefined lanes in its own AVX-512 intrinsics, once Eigen has inlined them.
target_compile_options(ebb_bench_limits PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
ebb_tune(ebb_bench_limits 3)

# Dual numbers are all inline, and are measured at the flags that the manual shows.
add_library(ebb_bench_duals OBJECT workloads/duals.cpp)
target_link_libraries(ebb_bench_duals PRIVATE ebb::ebb)
ebb_optimise(ebb_bench_duals 2)

ebb_find_sources(workloads workloads)
list(FILTER workloads EXCLUDE REGEX "duals\\.cpp$")
add_executable(ebb_bench ${workloads})
target_link_libraries(ebb_bench PRIVATE ebb_bench_harness ebb_bench_duals ebb::ebb ebb::pretrained)
ebb_tune(ebb_bench 3)

add_dependencies(ebb_bench ebb_bench_limits)

# The cases of the survey spend their time in the library, so optimising them would only slow the build.
add_library(ebb_bench_cases OBJECT survey/core_ops.cpp survey/module_ops.cpp)
target_link_libraries(ebb_bench_cases PUBLIC ebb::nn ebb::optim ebb::io)
ebb_optimise(ebb_bench_cases 0)

add_executable(ebb_bench_ops survey/survey.cpp)
target_link_libraries(ebb_bench_ops PRIVATE ebb_bench_harness ebb_bench_cases)
ebb_optimise(ebb_bench_ops 2)
