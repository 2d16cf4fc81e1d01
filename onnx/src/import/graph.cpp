#include "graph.hpp"

namespace ebb::detail::onnx {

std::set<std::string> prune(Graph& graph) {
    std::set<std::string> needed;
    for (const OnnxValue& output : graph.outputs) needed.insert(output.name);
    const auto is_needed = [&](const std::string& name) { return !name.empty() && needed.contains(name); };
    std::vector<GraphNode> kept;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
        needed.insert(node->inputs.begin(), node->inputs.end());
        needed.insert(node->guard);
        kept.push_back(std::move(*node));
    }
    graph.nodes.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
    std::erase_if(graph.initializers, [&](const Initializer& one) { return !is_needed(one.name); });
    needed.erase("");
    return needed;
}

}  // namespace ebb::detail::onnx
