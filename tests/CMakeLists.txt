# Each folder here is one Catch2 program, test_<folder>, unless it brings its own CMakeLists.txt.

if(EBB_FUZZ)
  add_subdirectory(fuzz)
endif()
if(NOT EBB_BUILD_TESTS)
  return()
endif()

find_package(Catch2 CONFIG REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/precompile.cmake)

ebb_add_support(ebb_test_support ebb::ebb scope)
target_link_libraries(ebb_test_support ${scope} Catch2::Catch2 nlohmann_json::nlohmann_json)
target_compile_definitions(ebb_test_support ${scope}
  EBB_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  EBB_SAMPLE_DATA="${PROJECT_SOURCE_DIR}/data/mnist-sample")
if(scope STREQUAL "PUBLIC")
  ebb_optimise(ebb_test_support 0)
endif()

# Tests of running out of memory need a failed allocation to return. ThreadSanitizer cannot see
# OpenMP's synchronisation, and would report every parallel loop as a race. LLVM's tool for that
# would then only print advice into the programs' output.
if(EBB_SANITIZE MATCHES "thread")
  set(EBB_TEST_ENVIRONMENT
    TSAN_OPTIONS=allocator_may_return_null=1:die_after_fork=0 OMP_NUM_THREADS=1 OMP_THREAD_LIMIT=1 OMP_TOOL=disabled)
elseif(EBB_SANITIZE)
  set(EBB_TEST_ENVIRONMENT
    ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1)
endif()

add_library(ebb_test_reset OBJECT reset_each_case.cpp)
target_link_libraries(ebb_test_reset PRIVATE ebb_test_support)
ebb_optimise(ebb_test_reset 0)

# Makes the Catch2 program test_<name> and registers it with CTest. Tests spend their time in the
# library, so optimising them would cost more to compile than it saves.
function(ebb_add_test name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE ebb_test_support ebb_test_reset Catch2::Catch2WithMain)
  set_target_properties(test_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  ebb_optimise(test_${name} $<IF:$<STREQUAL:${name},core>,1,0>)
  add_test(NAME ${name} COMMAND test_${name} --order decl)
  set_tests_properties(${name} PROPERTIES TIMEOUT 3600 ENVIRONMENT "${EBB_TEST_ENVIRONMENT}")
endfunction()

set(shared_headers <ebb/core.hpp> <support/catch.hpp>)
ebb_add_precompiled(ebb_test_headers ebb_test_support ${shared_headers})

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt reset_each_case.cpp fixtures fuzz packaging support)
foreach(component mpi onnx)
  if(NOT TARGET ebb::${component})
    list(REMOVE_ITEM folders ${component})
  endif()
endforeach()
foreach(folder IN LISTS folders)
  ebb_add_folder(${folder})
  ebb_find_sources(sources ${folder})
  if(sources AND NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    ebb_add_test(${folder} ${sources})
    if(NOT folder STREQUAL "core")
      ebb_reuse_precompiled(test_${folder} ebb_test_headers)
    endif()
  endif()
endforeach()

if(TARGET test_core)
  if(EBB_PRECOMPILE) # Its own, as it is optimised and the others are not.
    target_precompile_headers(test_core PRIVATE ${shared_headers})
  endif()
  target_link_libraries(test_core PRIVATE Eigen3::Eigen)
  target_include_directories(test_core PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
  foreach(setting OMP_THREAD_LIMIT=1 OMP_DYNAMIC=true OMP_MAX_ACTIVE_LEVELS=0)
    add_test(NAME core_${setting} COMMAND test_core [threads])
    set_tests_properties(core_${setting} PROPERTIES ENVIRONMENT "${setting};${EBB_TEST_ENVIRONMENT}")
  endforeach()
endif()

# The kernels and the derivatives again, on the narrower instruction sets.
list(POP_BACK EBB_SETS)
foreach(set IN LISTS EBB_SETS)
  foreach(name core diff distributions images nn ops optim prob recurrent)
    add_test(NAME ${name}_${set} COMMAND test_${name} --order decl)
    set_tests_properties(${name}_${set} PROPERTIES
      TIMEOUT 3600 ENVIRONMENT "EBB_MAX_ISA=${set};${EBB_TEST_ENVIRONMENT}")
  endforeach()
endforeach()
add_test(NAME unknown_instruction_set COMMAND test_core [instruction_set])
set_tests_properties(unknown_instruction_set PROPERTIES ENVIRONMENT EBB_MAX_ISA=sse9
  PASS_REGULAR_EXPRESSION "EBB_MAX_ISA: expected baseline, avx2 or avx512, got 'sse9'")

target_link_libraries(test_nn PRIVATE DNNL::dnnl) # to read its log
# Clang's ThreadSanitizer has its own operator new, which wins. Only the other builds count allocations.
if(EBB_SANITIZE MATCHES "thread")
  target_link_options(test_nn PRIVATE LINKER:--allow-multiple-definition)
endif()

# packaging/try.sh builds these from outside. They are named here so that clang-tidy sees them.
add_executable(train_mlp EXCLUDE_FROM_ALL packaging/outside/train_mlp.cpp)
target_link_libraries(train_mlp PRIVATE ebb::ebb)
add_executable(own_buffers EXCLUDE_FROM_ALL packaging/outside/own_buffers.cpp)
target_link_libraries(own_buffers PRIVATE ebb::ebb)
if(TARGET test_pretrained)
  target_link_libraries(test_pretrained PRIVATE ebb::pretrained)
endif()
if(TARGET test_io)
  target_link_libraries(test_io PRIVATE ZLIB::ZLIB)
endif()
