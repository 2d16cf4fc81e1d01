# Installation: the library and its headers, the CMake and pkg-config packages, and three programs.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ebb)
get_target_property(library_type ebb_core TYPE)

# Dependencies from outside the system's folders, as on the conda route, are remembered, so that a
# user has only ebb's prefix to give. A C++ runtime among them is newer than the system's, and the
# library needs it whichever compiler the user has.
set(dependency_prefixes ${CMAKE_PREFIX_PATH})
find_library(cxx_runtime stdc++
  PATHS ${dependency_prefixes} PATH_SUFFIXES lib NO_DEFAULT_PATH NO_CACHE)
if(cxx_runtime)
  target_link_libraries(ebb_core INTERFACE $<INSTALL_INTERFACE:${cxx_runtime}>)
endif()

# Clang's code calls its own OpenMP runtime, which a user's GCC would not link. It goes first, so that
# one runtime answers every call.
set(openmp_link ${OpenMP_CXX_FLAGS})
if(OpenMP_omp_LIBRARY AND library_type STREQUAL "STATIC_LIBRARY")
  get_target_property(links ebb_core INTERFACE_LINK_LIBRARIES)
  set_property(TARGET ebb_core PROPERTY
    INTERFACE_LINK_LIBRARIES $<INSTALL_INTERFACE:${OpenMP_omp_LIBRARY}> ${links})
  set(openmp_link ${OpenMP_omp_LIBRARY})
endif()

# Builds everything that is installed, and no more.
add_custom_target(ebb_installed)

file(RELATIVE_PATH libraries_from_programs
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# CMake drops the folders of linked libraries that lie inside the checkout, as those of .deps do.
set(dependency_folders ${dependency_prefixes} ${MPI_HOME} ${EBB_ONNX_PREFIX})
list(TRANSFORM dependency_folders APPEND /lib)

function(ebb_install_target target)
  install(TARGETS ${target} ${ARGN})
  add_dependencies(ebb_installed ${target})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${dependency_folders})
  if(BUILD_SHARED_LIBS)
    set_property(TARGET ${target} APPEND PROPERTY
      INSTALL_RPATH "$ORIGIN" "$ORIGIN/${libraries_from_programs}")
  endif()
endfunction()

function(ebb_install_library target export)
  ebb_install_target(${target} EXPORT ${export} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${export} NAMESPACE ebb:: DESTINATION ${package_dir})
endfunction()

# Each module has an export of its own, so that a user's find_package needs only its dependencies.
foreach(module IN LISTS EBB_MODULES)
  ebb_install_library(ebb_${module} ebb-${module}-targets)
endforeach()
install(TARGETS ebb EXPORT ebb-targets)
install(EXPORT ebb-targets NAMESPACE ebb:: DESTINATION ${package_dir})
file(GLOB header_folders CONFIGURE_DEPENDS include/ebb */include/ebb)
list(FILTER header_folders EXCLUDE REGEX "/onnx/include/ebb$")
foreach(folder optim/mpi onnx)
  cmake_path(GET folder FILENAME component)
  if(TARGET ebb_${component})
    set_target_properties(ebb_${component} PROPERTIES EXPORT_NAME ${component})
    ebb_install_library(ebb_${component} ebb-${component}-targets)
    list(APPEND header_folders ${folder}/include/ebb)
  endif()
endforeach()
install(DIRECTORY ${header_folders} TYPE INCLUDE)

if(EBB_BUILD_EXAMPLES)
  foreach(program mlp vae tabular)
    if(TARGET ${program})
      ebb_install_target(${program})
    endif()
  endforeach()
  install(DIRECTORY data/mnist-sample DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb)
endif()

file(GLOB documents CHANGELOG.md LICENSE README.md)
install(FILES ${documents} TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# find_package
string(REGEX MATCH "^[0-9]+" fmt_major "${fmt_VERSION}")
configure_package_config_file(cmake/ebb-config.cmake.in ebb-config.cmake
  INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(ebb-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ebb-config.cmake ${PROJECT_BINARY_DIR}/ebb-config-version.cmake
  cmake/ebb-import.cmake DESTINATION ${package_dir})

# pkg-config. Only one kind of library is installed, so a static one works without --static.
file(RELATIVE_PATH pc_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_cflags "")
set(pc_libs "")
foreach(prefix IN LISTS dependency_prefixes)
  string(APPEND pc_cflags " -isystem ${prefix}/include")
  string(APPEND pc_libs " -L${prefix}/lib -Wl,-rpath,${prefix}/lib")
endforeach()
set(pc_modules "")
foreach(module IN LISTS EBB_MODULES) # A library must come before those that it uses.
  string(PREPEND pc_modules " -lebb_${module}")
endforeach()
if(library_type STREQUAL "STATIC_LIBRARY")
  string(APPEND pc_libs " ${openmp_link} -ldnnl -lspdlog -ldl -lpng -ljpeg -lzip -licui18n -licuuc -lz")
endif()
configure_file(cmake/ebb.pc.in ebb.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ebb.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()
