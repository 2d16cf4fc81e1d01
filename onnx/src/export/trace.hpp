#pragma once

#include "ebb/onnx/export.hpp"
#include "export/steps.hpp"

namespace ebb::detail::onnx {

/// Of the names that the nodes' values are given.
inline constexpr std::string_view made_up_prefix = "ebb/";

/// One run of a model, in ONNX's operators.
struct Recording {
    Recording() = default;
    Recording(Recording&&) = default;
    /// From the last term back, or a long chain of them would be freed by as deep a recursion.
    ~Recording() {
        outputs.clear();
        while (!seen.empty()) seen.pop_back();
    }

    std::vector<Wire> inputs, outputs, seen;
    Tensors results;
    TracedSteps steps;
    Index work = 0;  ///< The elements that its ops made, and some for each op.
};

/// The path of each of a model's cells, and made-up names for the weights that have none.
using CellNames = std::map<const void*, std::string>;

/// Runs the model. Throws, naming the place, where it does what no graph can. It then sets `refused`, which tells that
/// from an error of the model's own.
Recording record(const Exported& model, const Tensors& inputs, CellNames& names, bool& refused);

/// The one graph of which `runs` are instances, at different sizes. `inputs` has their names and those of their axes.
/// Throws if there is none.
Graph generalise(const std::vector<Recording>& runs, std::vector<OnnxValue> inputs,
                 const std::vector<std::string>& outputs);

/// Whether two graphs from `generalise` have the same nodes, and outputs of the same shapes.
bool same_graph(const Graph& a, const Graph& b);

}  // namespace ebb::detail::onnx
