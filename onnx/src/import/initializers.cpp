// ONNX does not say which of a file's tensors are weights, so that is told from how they are read.

#include <unordered_map>

#include "import/program.hpp"

namespace ebb::detail::onnx {
namespace {

/// Whether an exporter made the name up, as it does for the numbers in a formula.
bool is_made_up(std::string_view name) {
    if (name.find('.') != std::string_view::npos) return false;
    return name.starts_with("scalar_tensor") || (name.back() >= '0' && name.back() <= '9');
}

bool is_all(const Tensor& x, double number) { return all_true(x == number); }

/// Whether input `k` of `node` could be a weight, if it is this tensor.
bool may_learn(const GraphNode& node, std::size_t k, const Initializer& given, bool is_ebbs) {
    if ((find_import(node.op)->settings >> std::min<std::size_t>(k, 31) & 1) != 0) return false;
    if (is_ebbs || !is_made_up(given.name)) return true;
    if (node.op == "InstanceNormalization" && k != 0) return !is_all(given.value, k == 1 ? 1 : 0);
    constexpr std::array<std::string_view, 5> layers{"Gemm", "MatMul", "Conv", "ConvTranspose", "PRelu"};
    return given.value.size() > 1 || node.op.ends_with("Normalization") ||
           std::find(layers.begin(), layers.end(), node.op) != layers.end();
}

bool reads_statistic(const GraphNode& node, std::size_t k) { return node.op == "BatchNormalization" && k >= 3; }

/// PyTorch stores weights that happen to be equal once, and gives the others as an `Identity` of that one.
void untie(Graph& graph) {
    std::unordered_map<std::string, Tensor> stored;
    for (const Initializer& one : graph.initializers) stored[one.name] = one.value;
    std::erase_if(graph.nodes, [&](const GraphNode& node) {
        if (node.op != "Identity" || node.inputs.size() != 1 || node.outputs.size() != 1) return false;
        const auto original = stored.find(node.inputs[0]);
        if (original != stored.end()) graph.initializers.push_back({node.outputs[0], original->second});
        return original != stored.end();
    });
}

}  // namespace

void sort_initializers(Graph& graph) {
    if (graph.producer == "pytorch") untie(graph);
    struct Uses {
        std::size_t position;
        bool as_weight = false, as_statistic = false;
    };
    std::unordered_map<std::string, Uses> uses;
    for (const Initializer& one : graph.initializers) uses.insert({one.name, {uses.size()}});
    for (const GraphNode& node : graph.nodes) {
        for (std::size_t k = 0; k < node.inputs.size(); ++k) {
            const auto found = uses.find(node.inputs[k]);
            if (found == uses.end()) continue;
            Uses& use = found->second;
            if (reads_statistic(node, k)) {
                use.as_statistic = true;
            } else if (!use.as_weight) {
                use.as_weight = may_learn(node, k, graph.initializers[use.position], graph.producer == "ebb");
            }
        }
    }

    std::vector<GraphNode> nodes;
    std::vector<Initializer> cells;
    for (const Initializer& one : graph.initializers) {
        const Uses& use = uses.at(one.name);
        const bool is_cell = is_floating(one.value.dtype()) && one.value.size() != 0 &&
                             (use.as_statistic || (use.as_weight && !any_true(isinf(one.value))));
        if (is_cell) cells.push_back({one.name, one.value, use.as_statistic});
        if (!is_cell) nodes.push_back({"Constant", {}, {one.name}, {{"value", one.value}}});
    }
    nodes.insert(nodes.end(), std::move_iterator(graph.nodes.begin()), std::move_iterator(graph.nodes.end()));
    graph.nodes = std::move(nodes);
    graph.initializers = std::move(cells);
}

}  // namespace ebb::detail::onnx
