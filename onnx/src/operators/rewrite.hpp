#pragma once

// What a file leaves to its opset, its types or its exporter's habits is written into its nodes as it is loaded. So
// the operators, and whatever else reads the graph, meet one form of each.

#include "graph.hpp"

namespace ebb::detail::onnx {

/// Gives the operators of old opsets their present names and inputs. It leaves alone a node that it cannot read.
void upgrade_operators(Graph& graph);

/// ebb holds the narrow integer types in i64. This adds a `Cast` wherever one could overflow, so that it wraps, and
/// tells each `CastLike` such a type.
void keep_narrow_types(Graph& graph);

/// Makes each node say whether it trains:
/// - A `BatchNormalization` has `training_mode` and three outputs or more, or else neither.
/// - A random mask that is divided by its mean becomes a `Dropout` of ones.
/// - In a graph for training, any other draw is marked `only_in_training`.
void settle_modes(Graph& graph);

}  // namespace ebb::detail::onnx
