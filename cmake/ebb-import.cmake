# Makes an imported target of a library that has no working CMake package on some systems: those of
# libzip and ONNX in Debian 12 name files that are not installed with them. Further arguments are
# prefixes to search first. The target is left undefined if the library is not found.
function(ebb_import_library target header library)
  find_path(EBB_${library}_HEADERS ${header} HINTS ${ARGN} PATH_SUFFIXES include)
  find_library(EBB_${library}_LIBRARY ${library} HINTS ${ARGN} PATH_SUFFIXES lib)
  if(EBB_${library}_HEADERS AND EBB_${library}_LIBRARY AND NOT TARGET ${target})
    add_library(${target} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION ${EBB_${library}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${EBB_${library}_HEADERS})
  endif()
endfunction()

# The libraries behind ebb::onnx. Sets `found`.
function(ebb_import_onnx found)
  ebb_import_library(ebb_libonnx onnx/checker.h onnx ${ARGN})
  ebb_import_library(ebb_libonnx_proto onnx/onnx_pb.h onnx_proto ${ARGN})
  # Newer versions need their own package, which also brings Abseil. Older ones have none.
  list(PREPEND CMAKE_PREFIX_PATH ${ARGN})
  find_package(Protobuf CONFIG QUIET GLOBAL)
  if(NOT Protobuf_FOUND)
    ebb_import_library(protobuf::libprotobuf google/protobuf/message.h protobuf ${ARGN})
  endif()
  set(${found} FALSE PARENT_SCOPE)
  if(TARGET ebb_libonnx AND TARGET ebb_libonnx_proto AND TARGET protobuf::libprotobuf)
    set(${found} TRUE PARENT_SCOPE)
  endif()
endfunction()
