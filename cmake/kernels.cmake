# The sources in a module's kernels/tuned folder are compiled once for each instruction set.
# core/src/kernels/dispatch.cpp asks the processor for the same features.

include(CheckCXXSymbolExists)

set(EBB_SETS baseline)
check_cxx_symbol_exists(__x86_64__ "" EBB_IS_X86_64)
if(EBB_BASELINE_ONLY)
  add_compile_definitions(EBB_BASELINE_ONLY)
elseif(EBB_IS_X86_64)
  list(APPEND EBB_SETS avx2 avx512)
endif()
set(ebb_flags_avx2 -mavx2 -mfma -mbmi2)
set(ebb_flags_avx512 ${ebb_flags_avx2}
  -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)

# Adds the object libraries ebb_<module>_<set>. They are optimised in a Debug build too: what is not
# inlined could be merged by the linker with another set's copy.
function(ebb_add_kernels module level)
  ebb_find_sources(sources ${module}/src/kernels/tuned)
  if(NOT sources)
    return()
  endif()
  if(EBB_SANITIZE)
    set(level 1)
  endif()
  foreach(set IN LISTS EBB_SETS)
    set(target ebb_${module}_${set})
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${sources})
    target_sources(ebb_${module} PRIVATE $<TARGET_OBJECTS:${target}>)
    ebb_compile_as_library(${target} ${module})
    target_include_directories(${target} PRIVATE ${module}/include core/include)
    target_link_libraries(${target} PRIVATE fmt::fmt)
    target_compile_definitions(${target} PRIVATE EBB_SET=${set})
    target_compile_options(${target} PRIVATE -O${level} -fno-trapping-math ${ebb_flags_${set}})
    set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
    if(NOT set STREQUAL "baseline")
      set_property(GLOBAL APPEND PROPERTY EBB_WIDE_OBJECTS $<TARGET_OBJECTS:${target}>)
    endif()
  endforeach()
endfunction()
