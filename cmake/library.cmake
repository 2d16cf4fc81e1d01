# The library: one object library for each module, joined in ebb::ebb.

add_library(ebb)
add_library(ebb::ebb ALIAS ebb)
set_target_properties(ebb PROPERTIES
  LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(ebb PUBLIC cxx_std_20)
target_include_directories(ebb PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ebb PUBLIC fmt::fmt Threads::Threads)

# The first programs that people run need none of these sources, nor any of prob's, and do not wait
# for them to compile.
set(EBB_LATE_SOURCES decomposition factorise graded solve solve_triangular symmetric triangular
  dormand_prince excerpt ode radau root sensitivity weighted_sum
  attention positions transformer gates recurrence recurrent unroll
  lbfgs minimize
  determinant expm matrix_exponential qr svd
  augment event_file image image_folder jpeg metrics/metrics metrics_table npy npz)
list(JOIN EBB_LATE_SOURCES "|" EBB_LATE_SOURCES)

# Objects of ebb::ebb, as `name` and, for the late sources, `name`_late. Sets `targets` to those made.
# A module sees its own headers and core's, so that one that reaches for another does not compile.
function(ebb_add_objects name module)
  set(${name} ${ARGN})
  set(${name}_late ${ARGN})
  list(FILTER ${name} EXCLUDE REGEX "/(${EBB_LATE_SOURCES})\\.cpp$")
  list(FILTER ${name}_late INCLUDE REGEX "/(${EBB_LATE_SOURCES})\\.cpp$")
  set(targets "")
  foreach(target ${name} ${name}_late)
    if(NOT ${target})
      continue()
    endif()
    list(APPEND targets ${target})
    add_library(${target} OBJECT ${${target}})
    target_include_directories(${target} PRIVATE ${module}/include ${module}/src core/include)
    target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads)
    target_compile_options(${target} PRIVATE ${EBB_ARITHMETIC_FLAGS})
    target_compile_definitions(${target} PRIVATE EBB_LIBRARY)
    if(BUILD_SHARED_LIBS OR CMAKE_POSITION_INDEPENDENT_CODE)
      set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
      target_compile_options(${target} PRIVATE -fno-semantic-interposition)
    endif()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${EBB_UNITY} UNITY_BUILD_BATCH_SIZE 7)
    target_sources(ebb PRIVATE $<TARGET_OBJECTS:${target}>)
    set_property(GLOBAL APPEND PROPERTY EBB_OBJECTS $<TARGET_OBJECTS:${target}>)
    if(target STREQUAL name AND NOT module STREQUAL "prob")
      set_property(GLOBAL APPEND PROPERTY EBB_EARLY_OBJECTS $<TARGET_OBJECTS:${target}>)
    endif()
  endforeach()
  set(targets ${targets} PARENT_SCOPE)
endfunction()

include(cmake/kernels.cmake)

# KERNEL_LEVEL is the -O of its tuned sources. LINKS are libraries that a program must link too;
# HEADERS are needed only to build the module.
function(ebb_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "LEVEL;KERNEL_LEVEL" "LINKS;HEADERS;DEFINES")
  target_include_directories(ebb PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${name}/include>)
  target_link_libraries(ebb PRIVATE ${module_LINKS})
  ebb_add_kernels(${name} "${module_KERNEL_LEVEL}")

  ebb_find_sources(sources ${name}/src)
  list(FILTER sources EXCLUDE REGEX /kernels/tuned/)
  ebb_add_objects(ebb_${name} ${name} ${sources})
  foreach(target IN LISTS targets)
    target_link_libraries(${target} PRIVATE ${module_LINKS} ${module_HEADERS})
    target_compile_definitions(${target} PRIVATE ${module_DEFINES})
    ebb_optimise(${target} ${module_LEVEL})
  endforeach()
endfunction()

# Eigen gets a namespace of its own here. A user's Eigen may be another version, or be compiled for
# another instruction set, and the linker would otherwise keep one copy of each template for both.
ebb_add_module(core LEVEL 2 KERNEL_LEVEL 2
  LINKS DNNL::dnnl OpenMP::OpenMP_CXX spdlog::spdlog
  HEADERS Eigen3::Eigen
  DEFINES Eigen=ebb_eigen EIGEN_DONT_PARALLELIZE)
ebb_add_module(nn LEVEL 2 KERNEL_LEVEL 2)
ebb_add_module(optim LEVEL 2 KERNEL_LEVEL 3)
ebb_add_module(io LEVEL 2 LINKS ZLIB::ZLIB PNG::PNG JPEG::JPEG ebb_zip ICU::uc
  HEADERS nlohmann_json::nlohmann_json ebb_boost)
ebb_add_module(prob LEVEL 2 KERNEL_LEVEL 2 HEADERS ebb_boost)

# Core is joined by folder, which also lets the pool and the tape be inlined into the ops.
set_target_properties(ebb_core ebb_core_late PROPERTIES UNITY_BUILD_MODE GROUP)
function(ebb_join_sources group)
  file(GLOB sources ${ARGN})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endfunction()
ebb_join_sources(engine core/src/tensor/*.cpp core/src/tape/*.cpp core/src/ops/*.cpp)
# GCC stops inlining once a unit has grown by so much, so printing and ops that are made of others stay out of that one.
ebb_join_sources(composed core/src/ops/cumprod.cpp core/src/ops/einsum.cpp core/src/ops/equation.cpp
  core/src/ops/log_space.cpp core/src/ops/random.cpp core/src/ops/rearrange.cpp core/src/ops/sorting.cpp
  core/src/ops/statistics.cpp core/src/tape/print.cpp)
ebb_join_sources(transforms core/src/fusion/*.cpp core/src/transforms/*.cpp core/src/trees/*.cpp)
ebb_join_sources(solvers core/src/solvers/*.cpp)

ebb_join_sources(kernels core/src/base/*.cpp core/src/kernels/*.cpp)

# In a build for this processor, GCC takes the deliberately undefined lanes of its own intrinsics for
# mistakes, once Eigen inlines them; and Eigen's hand-unrolled AVX-512 kernels take minutes to compile.
set_source_files_properties(core/src/kernels/factorise.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>"
  COMPILE_DEFINITIONS "EIGEN_USE_AVX512_GEMM_KERNELS=0;EIGEN_USE_AVX512_TRSM_KERNELS=0")
