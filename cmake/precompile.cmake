# Precompiled headers for the tests. They shorten a whole build, but make every test depend on every
# header in them; hence the option EBB_PRECOMPILE.

# Libraries would be compiled with -fPIC and programs with -fPIE, and could not share headers.
if(CMAKE_POSITION_INDEPENDENT_CODE)
  set(EBB_PRECOMPILE OFF)
endif()

# Makes `target`, which precompiles the headers that follow as an unoptimised user of `library`.
function(ebb_add_precompiled target library)
  if(EBB_PRECOMPILE)
    file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
    target_link_libraries(${target} PRIVATE ${library})
    target_precompile_headers(${target} PRIVATE ${ARGN})
    ebb_optimise(${target} 0)
  endif()
endfunction()

function(ebb_reuse_precompiled target precompiled)
  if(EBB_PRECOMPILE)
    target_precompile_headers(${target} REUSE_FROM ${precompiled})
  endif()
endfunction()
