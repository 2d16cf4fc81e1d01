#include "import/pattern.hpp"

namespace ebb::detail::onnx {

Values::Values(const Graph& graph) {
    for (const OnnxValue& output : graph.outputs) ++readers_[output.name];
    for (const GraphNode& node : graph.nodes) {
        for (const std::string& name : node.inputs) ++readers_[name];
        if (!node.outputs[0].empty()) producers_[node.outputs[0]] = &node;
    }
}

const GraphNode* Values::producer(const std::string& name) const {
    const auto found = producers_.find(name);
    return found != producers_.end() ? found->second : nullptr;
}

const Tensor* Values::constant(const std::string& name) const {
    const GraphNode* node = producer(name);
    if (node == nullptr || node->op != "Constant" || node->attributes.size() != 1) return nullptr;
    return std::get_if<Tensor>(&node->attributes.begin()->second);
}

bool Values::is_read_once(const std::string& name) const { return readers_.contains(name) && readers_.at(name) == 1; }

bool Values::match(const Pattern& pattern, const std::string& name, Found& found) const {
    if (name.empty()) return false;
    if (const auto known = found.find(pattern.label); known != found.end()) return known->second == name;
    if (pattern.number) {
        const Tensor* x = constant(name);
        if (x == nullptr || x->size() != 1 || x->rank() != 0 || !is_floating(x->dtype())) return false;
        return value(*x) == *pattern.number || std::abs(value(*x) / *pattern.number - 1) < 1e-6;
    }
    if (!pattern.op.empty()) {
        const GraphNode* node = producer(name);
        if (node == nullptr || node->op != pattern.op || node->inputs.size() < pattern.inputs.size()) return false;
        const auto inputs_match = [&](std::size_t swap) {
            Found tried = found;
            for (std::size_t k = 0; k < pattern.inputs.size(); ++k) {
                if (!match(pattern.inputs[k], node->inputs[k ^ swap], tried)) return false;
            }
            found = std::move(tried);
            return true;
        };
        if (!inputs_match(0) && !((node->op == "Add" || node->op == "Mul") && inputs_match(1))) return false;
    }
    if (!pattern.label.empty()) found[pattern.label] = name;
    return true;
}

}  // namespace ebb::detail::onnx
