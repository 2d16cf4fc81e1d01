#include "operators/rewrite.hpp"

#include <unordered_map>
#include <unordered_set>

#include "import/pattern.hpp"
#include "operators/integers.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
    return std::find(ops.begin(), ops.end(), op) != ops.end();
}

/// Null if it is missing or has another type, which is reported when the node runs.
template <class T>
const T* attribute_if(const GraphNode& node, std::string_view name) {
    const auto found = node.attributes.find(name);
    return found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
}

template <class T>
T attribute_or(const GraphNode& node, std::string_view name, T otherwise) {
    const T* given = attribute_if<T>(node, name);
    return given != nullptr ? *given : otherwise;
}

/// Makes a graph's list of nodes anew.
class Rewriter {
public:
    /// Calls `change(node, rewriter)` on a copy of each, which follows the nodes that the call adds.
    static void run(Graph& graph, FunctionRef<void(GraphNode&, Rewriter&)> change) {
        Rewriter rewriter;
        for (const OnnxValue& input : graph.inputs) rewriter.names_.insert(input.name);
        for (const Initializer& one : graph.initializers) rewriter.names_.insert(one.name);
        for (const GraphNode& node : graph.nodes) rewriter.names_.insert(node.outputs.begin(), node.outputs.end());
        for (GraphNode node : graph.nodes) {
            rewriter.guard_ = node.guard;
            change(node, rewriter);
            rewriter.nodes_.push_back(std::move(node));
        }
        graph.nodes = std::move(rewriter.nodes_);
    }

    /// These give the name of the new value.
    std::string add(std::string op, std::vector<std::string> inputs, NodeAttributes attributes = {}) {
        std::string name;
        while (name.empty() || !names_.insert(name).second) name = fmt::format("({} {})", op, ++tried_);
        nodes_.push_back({std::move(op), std::move(inputs), {name}, std::move(attributes), guard_});
        return name;
    }
    std::string constant(const Tensor& x) { return add("Constant", {}, {{"value", x}}); }

private:
    std::vector<GraphNode> nodes_;
    std::unordered_set<std::string> names_;
    std::string guard_;
    Index tried_ = 0;
};

/// Moves attributes to the inputs after the first. One that is missing is left out.
void move_to_inputs(GraphNode& node, Rewriter& rewriter, std::initializer_list<const char*> names) {
    node.inputs.resize(1);
    for (const char* name : names) {
        std::optional<Tensor> given;
        if (const auto* whole = attribute_if<Index>(node, name)) given = tensor({*whole}, i64);
        if (const auto* number = attribute_if<double>(node, name)) given = full({}, *number);
        if (const auto* list = attribute_if<Ints>(node, name)) given = tensor(*list, i64);
        if (const auto* numbers = attribute_if<Tensor>(node, name)) given = *numbers;
        node.inputs.push_back(given ? rewriter.constant(*given) : "");
        if (given) node.attributes.erase(name);
    }
}

void upgrade(GraphNode& node, Index opset, Rewriter& rewriter) {
    const auto is = [&](std::string_view op, Index first, Index last) {
        return node.op == op && opset >= first && opset <= last;
    };
    if (is("Slice", 1, 9)) move_to_inputs(node, rewriter, {"starts", "ends", "axes"});
    if (is("TopK", 1, 9)) move_to_inputs(node, rewriter, {"k"});
    if (is("Pad", 2, 10)) move_to_inputs(node, rewriter, {"pads", "value"});
    if (is("Clip", 6, 10)) {
        constexpr double largest = std::numeric_limits<float>::max();
        node.attributes.insert({{"min", -largest}, {"max", largest}});
        move_to_inputs(node, rewriter, {"min", "max"});
    }
    if (is("Scatter", 9, 10)) node.op = "ScatterElements";
    if (is("Upsample", 7, 8)) move_to_inputs(node, rewriter, {"scales"});
    if ((is("Upsample", 7, 9) || is("Resize", 10, 10)) && node.inputs.size() == 2) {
        node.op = "Resize";
        node.inputs.insert(node.inputs.begin() + 1, "");
        node.attributes.insert({{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
    }
    if (opset < 13 && is_among(node.op, {"Softmax", "LogSoftmax", "Hardmax"})) node.attributes.try_emplace("axis", 1);
}

/// The input whose element type the first output has, if any.
std::optional<std::size_t> typed_like(std::string_view op) {
    if (is_among(op, {"ArgMax", "ArgMin", "Cast", "ConstantOfShape", "Equal", "EyeLike", "Greater", "GreaterOrEqual",
                      "If", "IsInf", "IsNaN", "Less", "LessOrEqual", "NonZero", "Shape", "Size", "Bernoulli",
                      "RandomNormalLike", "RandomUniformLike"})) {
        return std::nullopt;
    }
    return op == "OneHot" ? 2 : is_among(op, {"CastLike", "Where", "ebb.Either"}) ? 1 : 0;
}

bool may_overflow(std::string_view op) {
    return is_among(op, {"Abs",
                         "Add",
                         "CumProd",
                         "CumSum",
                         "Div",
                         "Einsum",
                         "Gemm",
                         "MatMul",
                         "Mul",
                         "Neg",
                         "Pow",
                         "PRelu",
                         "ReduceL1",
                         "ReduceProd",
                         "ReduceSum",
                         "ReduceSumSquare",
                         "ScatterElements",
                         "ScatterND",
                         "Shrink",
                         "Sub"});
}

bool is_draw(const GraphNode& node) { return node.op.starts_with("Random") || node.op == "Bernoulli"; }

/// What is known of a graph's values, with its initializers taken for constants.
class KnownValues : public Values {
public:
    explicit KnownValues(const Graph& graph) : Values(graph) {
        for (const Initializer& one : graph.initializers) stored_[one.name] = &one.value;
    }

    /// Null unless it is a constant with no axes.
    const Tensor* scalar(const std::string& name) const {
        const Tensor* x = stored_.contains(name) ? stored_.at(name) : constant(name);
        return x != nullptr && x->rank() == 0 ? x : nullptr;
    }

private:
    std::unordered_map<std::string, const Tensor*> stored_;
};

void settle_batch_norm(GraphNode& node, Index opset) {
    const auto is_given = [](const std::string& name) { return !name.empty(); };
    const bool has_statistics = std::any_of(node.outputs.begin() + 1, node.outputs.end(), is_given);
    if (opset < 14) node.attributes["training_mode"] = has_statistics ? 1 : 0;
    if (attribute_or<Index>(node, "training_mode", 0) != 0) {
        node.outputs.resize(std::max<std::size_t>(node.outputs.size(), 3));
    } else if (!has_statistics) {
        node.outputs.resize(1);
    }
}

/// (uniform < p) / p is how exporters spell the mask of stochastic depth.
void settle_mask(GraphNode& node, const KnownValues& values, Rewriter& rewriter) {
    static const Pattern mask = Pattern{"Cast", {{"Less", {"draws", "kept"}, "below"}}, "mask"} / "mean";
    Found found;
    if (node.outputs.size() != 1 || !values.match(mask, node.outputs[0], found)) return;
    const GraphNode* draws = values.producer(found["draws"]);
    const Tensor *kept = values.scalar(found["kept"]), *mean = values.scalar(found["mean"]);
    if (draws == nullptr || !draws->op.starts_with("RandomUniform") || attribute_or(*draws, "low", 0.) != 0 ||
        attribute_or(*draws, "high", 1.) != 1 || kept == nullptr || mean == nullptr || !is_floating(mean->dtype()) ||
        !(value(*mean) > 0 && value(*mean) <= 1) ||
        static_cast<float>(value(*kept)) != static_cast<float>(value(*mean))) {
        return;
    }
    for (const char* step : {"draws", "below", "mask"}) {
        if (!values.is_read_once(found[step])) return;
    }
    const std::string shape = draws->inputs.empty()
                                  ? rewriter.constant(tensor(attribute_or(*draws, "shape", Ints{}), i64))
                                  : rewriter.add("Shape", {draws->inputs[0]});
    node.op = "Dropout";
    node.inputs = {rewriter.add("ConstantOfShape", {shape}, {{"value", ones({1}, mean->dtype())}}),
                   rewriter.constant(full({}, 1 - value(*mean), f64)), rewriter.constant(ones({}, boolean))};
}

bool is_for_training(const Graph& graph) {
    const KnownValues values(graph);
    return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const GraphNode& node) {
        if (node.op == "BatchNormalization") return attribute_or<Index>(node, "training_mode", 0) != 0;
        const Tensor* trains = node.op == "Dropout" && node.inputs.size() > 2 ? values.scalar(node.inputs[2]) : nullptr;
        return trains != nullptr && any_true(*trains);
    });
}

}  // namespace

void upgrade_operators(Graph& graph) {
    if (graph.opset >= 13) return;
    Rewriter::run(graph, [&](GraphNode& node, Rewriter& rewriter) { upgrade(node, graph.opset, rewriter); });
}

void keep_narrow_types(Graph& graph) {
    std::map<std::string, Index> types = graph.element_types;
    const auto type_of = [&](const std::string& name) { return types.contains(name) ? types.at(name) : 0; };
    Rewriter::run(graph, [&](GraphNode& node, Rewriter& rewriter) {
        const std::optional<std::size_t> like = typed_like(node.op);
        Index type = like && *like < node.inputs.size() ? type_of(node.inputs[*like]) : 0;
        if (type == 0 && node.inputs.size() == 2 && is_among(node.op, {"Add", "Sub", "Mul", "Div", "MatMul"})) {
            type = type_of(node.inputs[1]);
        }
        if (node.op == "Cast") type = attribute_or<Index>(node, "to", 0);
        const bool wraps = type != element::uint8 && range_of(type);
        if (!wraps && type != element::float16 && type != element::bfloat16) return;
        for (std::size_t k = 0; k < (node.op == "Split" ? node.outputs.size() : 1); ++k) types[node.outputs[k]] = type;
        types.erase("");

        if (node.op == "CastLike") {
            node = {"Cast", {node.inputs[0]}, node.outputs, {{"to", type}}, node.guard};
        } else if (wraps && may_overflow(node.op)) {
            const std::string wide = rewriter.add(node.op, node.inputs, node.attributes);
            node = {"Cast", {wide}, node.outputs, {{"to", type}}, node.guard};
        }
    });
}

void settle_modes(Graph& graph) {
    for (GraphNode& node : graph.nodes) {
        if (node.op == "BatchNormalization") settle_batch_norm(node, graph.opset);
    }
    if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_draw)) return;
    const KnownValues values(graph);
    Rewriter::run(graph, [&](GraphNode& node, Rewriter& rewriter) { settle_mask(node, values, rewriter); });
    prune(graph);
    if (!is_for_training(graph)) return;
    for (GraphNode& node : graph.nodes) {
        if (is_draw(node)) node.attributes[only_in_training] = 1;
    }
}

}  // namespace ebb::detail::onnx
