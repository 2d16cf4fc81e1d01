#pragma once

#include "ebb/core/detail/base/atomic_file.hpp"
#include "graph.hpp"

namespace ebb::detail::onnx {

/// The graph in a file, with its functions and the branches of each `If` written out in line. Adds to `lacking` the
/// element types and kinds of value that ebb has none of. Throws for a damaged file, and for one past a limit.
Graph read_graph(const FileName& file, const OnnxLoadOptions& options, std::set<std::string>& lacking);

/// Throws, with nothing written, unless the graph passes ONNX's checker.
void write_graph(const FileName& file, const Graph& graph);

}  // namespace ebb::detail::onnx
