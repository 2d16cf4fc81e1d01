#pragma once

// The parts of the format that depend on ONNX's version. Those newer than Debian 12's are read by their field numbers,
// so that every build sees them.

#include <onnx/onnx_pb.h>

#include "files/files.hpp"

namespace ebb::detail::onnx {

/// Empty if there is none.
std::string overload_of(const ::onnx::NodeProto& node);
std::string overload_of(const ::onnx::FunctionProto& function);

/// The attributes that have a default. Throws for a damaged one.
std::vector<::onnx::AttributeProto> defaults_of(const FileName& file, const ::onnx::FunctionProto& function);

/// Whether two opsets have one definition of an operator. False if the ONNX library is older than either.
bool is_defined_alike(const std::string& op, Index opset, Index other);

/// What ebb writes in the `doc_string` of an initializer.
inline constexpr std::string_view parameter_note = "ebb.Param", buffer_note = "ebb.State";

/// The initializers of which the exporter says whether they are parameters, as ebb and `torch.export` do.
std::map<std::string, CellRole> stated_roles(const ::onnx::GraphProto& graph);

}  // namespace ebb::detail::onnx
