// Which of a file's tensors are trained. Where the file does not say, that is told from how the graph reads them.

#include <unordered_map>

#include "import/program.hpp"

namespace ebb::detail::onnx {
namespace {

/// A name such as "gamma1" or "val_7", and not such as "blocks.0.gamma1".
bool is_numbered(std::string_view name) {
    return name.find('.') == std::string_view::npos && name.back() >= '0' && name.back() <= '9';
}

/// Whether an exporter made the name up. Nothing else tells the 0.5 in a formula from a parameter of one element.
bool is_made_up(std::string_view name, const Graph& graph) {
    if (name.starts_with("scalar_tensor") && name.find('.') == std::string_view::npos) return true;
    if (!is_numbered(name)) return false;
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    const bool from_torchscript = graph.producer == "pytorch" && graph.ir_version < 10;
    return stem.empty() || stem.find_first_of(":/") != std::string_view::npos || stem == "val_" ||
           (stem.ends_with('_') && !from_torchscript);
}

bool is_all(const Tensor& x, double number) { return all_true(x == number); }

/// Whether input `k` of `node` could be a weight, if it is this tensor.
bool may_learn(const GraphNode& node, std::size_t k, const Initializer& given, const Graph& graph) {
    if ((find_import(node.op)->settings >> std::min<std::size_t>(k, 31) & 1) != 0) return false;
    if (graph.producer == "ebb" || !is_made_up(given.name, graph)) return true;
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

/// The cells that standardise an input, before any other cell has met it: `mean` and `std` in (x - mean) / std.
std::set<std::string> standardising(const Graph& graph) {
    static const std::set<std::string_view> keep_input{"Cast", "Flatten", "Identity", "Reshape", "Resize", "Transpose"},
        keep_cell{"Cast", "Expand", "Identity", "Reshape", "Sqrt", "Unsqueeze"}, arithmetic{"Add", "Div", "Mul", "Sub"};
    std::unordered_map<std::string, const Initializer*> cell_in;
    std::unordered_map<std::string, bool> is_centred;  // Has the inputs, and what they have become so far.
    std::set<std::string> constants, found;
    for (const Initializer& cell : graph.initializers) cell_in[cell.name] = &cell;
    for (const OnnxValue& input : graph.inputs) is_centred[input.name] = false;
    for (const GraphNode& node : graph.nodes) {
        if (node.op == "Constant") constants.insert(node.outputs[0]);
        if (node.inputs.empty()) continue;
        const std::string &first = node.inputs[0], &last = node.inputs.back(), &output = node.outputs[0];
        const bool with_number = arithmetic.contains(node.op) && constants.contains(last);
        if (cell_in.contains(first) && (keep_cell.contains(node.op) || with_number)) cell_in[output] = cell_in[first];
        if (!is_centred.contains(first)) continue;
        const bool centred = is_centred[first] || node.op == "Sub";
        const Initializer* cell = cell_in.contains(last) ? cell_in[last] : nullptr;
        // One number that divides an input that is not centred is a temperature.
        const bool standardises = cell != nullptr && cell->role != CellRole::parameter &&
                                  (node.op == "Sub" || (node.op == "Div" && (centred || cell->value.size() > 1)));
        if (standardises) found.insert(cell->name);
        if (standardises || with_number || keep_input.contains(node.op)) is_centred[output] = centred;
    }
    return found;
}

void set_roles(Graph& graph, const std::vector<std::string>& names, CellRole role, const char* option) {
    for (const std::string& name : names) {
        const auto named = std::find_if(graph.initializers.begin(), graph.initializers.end(),
                                        [&](const Initializer& one) { return one.name == name; });
        if (named == graph.initializers.end() || !is_floating(named->value.dtype())) {
            fail("load_onnx: expected {} to name floating-point initializers, got '{}'", option, name);
        }
        named->role = role;
    }
}

}  // namespace

void sort_initializers(Graph& graph, const OnnxLoadOptions& options) {
    if (graph.producer == "pytorch") untie(graph);
    set_roles(graph, options.parameters, CellRole::parameter, ".parameters");
    set_roles(graph, options.buffers, CellRole::buffer, ".buffers");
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
                use.as_weight = may_learn(node, k, graph.initializers[use.position], graph);
            }
        }
    }

    std::vector<GraphNode> nodes;
    std::vector<Initializer> cells;
    for (Initializer& one : graph.initializers) {
        const Uses& use = uses.at(one.name);
        const bool is_read_as_cell = use.as_statistic || (use.as_weight && !any_true(isinf(one.value)));
        if (is_floating(one.value.dtype()) && one.value.size() != 0 &&
            (is_read_as_cell || one.role == CellRole::parameter)) {
            if (use.as_statistic) one.role = CellRole::buffer;
            one.may_be_unsaved = !is_read_as_cell || (is_numbered(one.name) && !is_made_up(one.name, graph));
            cells.push_back(one);
        } else {
            nodes.push_back({"Constant", {}, {one.name}, {{"value", one.value}}});
        }
    }
    nodes.insert(nodes.end(), std::move_iterator(graph.nodes.begin()), std::move_iterator(graph.nodes.end()));
    graph.nodes = std::move(nodes);
    graph.initializers = std::move(cells);

    const std::set<std::string> buffers = standardising(graph);
    for (Initializer& cell : graph.initializers) {
        if (cell.role == CellRole::unknown)
            cell.role = buffers.contains(cell.name) ? CellRole::buffer : CellRole::parameter;
    }
}

}  // namespace ebb::detail::onnx
