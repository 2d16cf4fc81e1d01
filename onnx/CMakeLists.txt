# ebb::onnx. It sits on top of the modules, and calls the ops behind nn's layers.

set(EBB_ONNX_PREFIX "" CACHE PATH "Where ONNX and protobuf are, if not with the other dependencies")
ebb_import_onnx(found ${EBB_ONNX_PREFIX})
if(NOT found)
  message(FATAL_ERROR "EBB_ONNX needs ONNX and protobuf; third_party/README.md lists the versions")
endif()

ebb_find_sources(sources src)
add_library(ebb_onnx ${sources})
add_library(ebb::onnx ALIAS ebb_onnx)
set_target_properties(ebb_onnx PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  UNITY_BUILD ${EBB_UNITY}
  UNITY_BUILD_MODE GROUP)
foreach(folder export files import operators)
  ebb_join_sources(onnx_${folder} src/${folder}/*.cpp)
endforeach()
target_include_directories(ebb_onnx
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE src)
target_compile_definitions(ebb_onnx PRIVATE EBB_LIBRARY ONNX_NAMESPACE=onnx ONNX_ML=1 EBB_VERSION="${PROJECT_VERSION}")
target_link_libraries(ebb_onnx PUBLIC ebb::ebb PRIVATE ebb_libonnx ebb_libonnx_proto protobuf::libprotobuf)
ebb_optimise(ebb_onnx 1) # The time goes into ops, and this much halves the time to compile.
