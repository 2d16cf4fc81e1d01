# CPack: a .tar.gz, and a .deb where dpkg is at hand.

set(CPACK_GENERATOR TGZ)
find_program(EBB_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(EBB_DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

string(TOLOWER ebb-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
  CPACK_PACKAGE_FILE_NAME)
set(CPACK_PACKAGE_VENDOR "The ebb contributors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION
  "The library and its headers, with the programs mlp, vae and tabular and a sample of MNIST.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_GENERATOR "")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
# What the programs load is worked out; what a user's program links is listed.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "libfmt-dev, libdnnl-dev, ocl-icd-opencl-dev, libspdlog-dev, libpng-dev, libjpeg-dev, libzip-dev, libicu-dev, zlib1g-dev, libopenblas0-openmp")

include(CPack)
