# The library: a target for each module, and ebb::ebb for all but pretrained.

# What the library's own sources of `module` are compiled with.
function(ebb_compile_as_library target module)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/${module}/src)
  target_compile_options(${target} PRIVATE ${EBB_ARITHMETIC_FLAGS})
  target_compile_definitions(${target} PRIVATE EBB_LIBRARY)
  if(BUILD_SHARED_LIBS OR CMAKE_POSITION_INDEPENDENT_CODE)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${EBB_UNITY} UNITY_BUILD_BATCH_SIZE 7)
  set_property(GLOBAL APPEND PROPERTY EBB_OBJECTS $<TARGET_OBJECTS:${target}>)
endfunction()

include(cmake/kernels.cmake)

# Makes ebb::<name> of the folder <name>, and adds it to EBB_MODULES. It sees the headers of the
# modules that it USES and no others, so that one that reaches further does not compile.
# LINKS are libraries that a program must link too; HEADERS are needed only to build the module.
# LEVEL is the -O of its sources, and KERNEL_LEVEL that of its tuned ones.
function(ebb_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "LEVEL;KERNEL_LEVEL" "USES;LINKS;HEADERS;DEFINES")
  ebb_find_sources(sources ${name}/src)
  list(FILTER sources EXCLUDE REGEX /kernels/tuned/)
  set(target ebb_${name})
  add_library(${target} ${sources})
  add_library(ebb::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT EBB_INSTALL) # Another project builds only what it links.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()

  list(TRANSFORM module_USES PREPEND ebb_)
  list(TRANSFORM module_HEADERS REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${name}/include>)
  target_link_libraries(${target}
    PUBLIC ${module_USES} fmt::fmt Threads::Threads
    PRIVATE ${module_LINKS} ${module_HEADERS})
  target_compile_definitions(${target} PRIVATE ${module_DEFINES})
  ebb_compile_as_library(${target} ${name})
  ebb_optimise(${target} ${module_LEVEL})
  ebb_add_kernels(${name} "${module_KERNEL_LEVEL}")
  set(EBB_MODULES ${EBB_MODULES} ${name} PARENT_SCOPE)
endfunction()

# Eigen gets a namespace of its own here. A user's Eigen may be another version, or be compiled for
# another instruction set, and the linker would otherwise keep one copy of each template for both.
ebb_add_module(core LEVEL 2 KERNEL_LEVEL 2
  LINKS DNNL::dnnl OpenMP::OpenMP_CXX spdlog::spdlog ${CMAKE_DL_LIBS}
  HEADERS Eigen3::Eigen ebb_boost
  DEFINES Eigen=ebb_eigen EIGEN_DONT_PARALLELIZE)
ebb_add_module(nn USES core LEVEL 2 KERNEL_LEVEL 2)
ebb_add_module(optim USES core LEVEL 2 KERNEL_LEVEL 3)
ebb_add_module(prob USES core LEVEL 2 KERNEL_LEVEL 2 HEADERS ebb_boost)
if(EBB_IO)
  ebb_add_module(io USES core LEVEL 2
    LINKS ZLIB::ZLIB PNG::PNG JPEG::JPEG ebb_zip ICU::uc
    HEADERS nlohmann_json::nlohmann_json ebb_boost)
  ebb_add_module(train USES core optim io LEVEL 2 LINKS ZLIB::ZLIB)
  ebb_add_module(pretrained USES core nn io LEVEL 2
    LINKS ICU::i18n ICU::uc
    HEADERS nlohmann_json::nlohmann_json)

  add_library(ebb INTERFACE)
  add_library(ebb::ebb ALIAS ebb)
  target_include_directories(ebb INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(ebb INTERFACE ebb_core ebb_nn ebb_optim ebb_io ebb_prob ebb_train)
endif()

# Core is compiled in a few large units. The first lets the pool and the tape be inlined into the
# commonest ops. GCC stops inlining once a unit has grown by so much, so the other ops stay out of it.
set_target_properties(ebb_core PROPERTIES UNITY_BUILD_MODE GROUP)
function(ebb_join_sources group)
  file(GLOB_RECURSE sources ${ARGN})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endfunction()
set(ops core/src/ops)
ebb_join_sources(engine core/src/tensor/*.cpp core/src/tape/*.cpp ${ops}/*.cpp)
ebb_join_sources(composed ${ops}/images/*.cpp ${ops}/cumprod.cpp ${ops}/einsum.cpp ${ops}/equation.cpp
  ${ops}/log_space.cpp ${ops}/random.cpp ${ops}/rearrange.cpp ${ops}/sorting.cpp ${ops}/statistics.cpp
  core/src/tape/print.cpp)
ebb_join_sources(linalg ${ops}/linalg/*.cpp)
ebb_join_sources(transforms core/src/fusion/*.cpp core/src/transforms/*.cpp core/src/trees/*.cpp)
ebb_join_sources(solvers core/src/solvers/*.cpp)
ebb_join_sources(kernels core/src/base/*.cpp core/src/tensor/free_ranges.cpp core/src/kernels/*.cpp)

# Core loads OpenBLAS when it first needs it, from where the build found it.
set_source_files_properties(core/src/kernels/linalg/lapack.cpp PROPERTIES
  COMPILE_DEFINITIONS EBB_OPENBLAS="${EBB_OPENBLAS}")

# In a build for this processor, GCC takes the deliberately undefined lanes of its own intrinsics for
# mistakes, once Eigen inlines them; and Eigen's hand-unrolled AVX-512 kernels take minutes to compile.
set_source_files_properties(core/src/kernels/linalg/factorise.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>"
  COMPILE_DEFINITIONS "EIGEN_USE_AVX512_GEMM_KERNELS=0;EIGEN_USE_AVX512_TRSM_KERNELS=0")
