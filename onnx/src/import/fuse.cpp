// A fusion replaces only the last node of what it finds. Pruning then drops those before it that nothing else reads.

#include <numbers>

#include "import/pattern.hpp"
#include "import/program.hpp"

namespace ebb::detail::onnx {
namespace {

using Fused = std::optional<GraphNode>;

/// The three ways to bracket a product.
std::vector<Pattern> products(const Pattern& a, const Pattern& b, const Pattern& c) {
    return {a * b * c, a * c * b, b * c * a};
}

Fused fuse_activation(const Values& values, const std::string& name) {
    static const auto formulas = [] {
        using std::numbers::sqrt2;
        const Pattern x = "x";
        std::vector<std::pair<Pattern, GraphNode>> all{{x * Pattern{"Sigmoid", {x}}, {"Swish"}},
                                                       {x * Pattern{"Tanh", {{"Softplus", {x}}}}, {"Mish"}}};
        for (const Pattern& scaled : {x / sqrt2, x * (1 / sqrt2)}) {
            for (const Pattern& form : products(x, Pattern{"Erf", {scaled}} + 1., 0.5)) all.push_back({form, {"Gelu"}});
        }
        for (const Pattern& cube : {x * x * x, Pattern{"Pow", {x, 3.}}}) {
            const Pattern gate{"Tanh", {(x + cube * 0.044715) * (sqrt2 * std::numbers::inv_sqrtpi)}};
            for (const Pattern& form : products(x, gate + 1., 0.5))
                all.push_back({form, {"Gelu", {}, {}, {{"approximate", "tanh"}}}});
        }
        return all;
    }();
    for (const auto& [pattern, node] : formulas) {
        if (Found found; values.match(pattern, name, found))
            return GraphNode{node.op, {found["x"]}, {}, node.attributes};
    }
    Found found;
    if (!values.match(Pattern{"HardSigmoid", {"x"}, "gate"} * "x", name, found)) return std::nullopt;
    const GraphNode& gate = *values.producer(found["gate"]);
    if (std::abs(6 * gate.get("alpha", 0.2) - 1) > 1e-6 || gate.get("beta", 0.5) != 0.5) return std::nullopt;
    return GraphNode{"HardSwish", {found["x"]}};
}

/// Whether a product or a convolution can apply it in its own pass.
bool is_activation(const GraphNode& node) {
    return node.op == "Relu" || node.op == "Tanh" || node.op == "Sigmoid" || node.op == "Softplus";
}

Fused fuse_convolution(const Values& values, const std::string& name) {
    const GraphNode& node = *values.producer(name);
    if (!is_activation(node) || node.inputs.size() != 1 || !values.is_read_once(node.inputs[0])) return std::nullopt;
    const GraphNode* before = values.producer(node.inputs[0]);
    if (before == nullptr || before->op != "Conv" || before->attributes.contains("activation")) return std::nullopt;
    GraphNode both = *before;
    both.attributes["activation"] = node.op;
    return both;
}

Fused fuse_dense(const Values& values, const std::string& name) {
    const GraphNode& node = *values.producer(name);
    if (node.op == "Gemm" && node.get("alpha", 1.) == 1 && node.get("beta", 1.) == 1 &&
        node.get<Index>("transA", 0) == 0) {
        return GraphNode{"ebb.Dense", node.inputs, {}, node.attributes};
    }
    Found found;
    if (values.match({"MatMul", {"x", {"Transpose", {"w"}, "turned"}}}, name, found) &&
        values.producer(found["turned"])->get("perm", Ints{}) == Ints{1, 0}) {
        return GraphNode{"ebb.Dense", {found["x"], found["w"]}, {}, {{"transB", 1}}};
    }
    const bool activates = is_activation(node);
    if (!activates && (node.op != "Add" || node.inputs.size() != 2)) return std::nullopt;
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
        const GraphNode* product = values.producer(node.inputs[k]);
        if (product == nullptr || (product->op != "MatMul" && product->op != "ebb.Dense") ||
            product->inputs.size() < 2 || !values.is_read_once(node.inputs[k]) ||
            product->attributes.contains("activation")) {
            continue;
        }
        GraphNode dense{"ebb.Dense", product->inputs, {}, product->attributes};
        if (activates) {
            dense.attributes["activation"] = node.op;
            return dense;
        }
        // Only a weight is taken for a bias, so that the scores and the mask of an attention stay apart.
        if (dense.inputs.size() != 2 || values.producer(node.inputs[1 - k]) != nullptr) continue;
        dense.inputs.push_back(node.inputs[1 - k]);
        return dense;
    }
    return std::nullopt;
}

bool is_mean_of_rows(const Values& values, const std::string& name) {
    const GraphNode& node = *values.producer(name);
    const Tensor* axes = node.inputs.size() > 1 ? values.constant(node.inputs[1]) : nullptr;
    return node.get<Index>("keepdims", 1) == 1 &&
           (axes != nullptr ? identical(*axes, tensor({-1}, i64)) : node.get("axes", Ints{}) == Ints{-1});
}

Fused fuse_row_norm(const Values& values, const std::string& name) {
    static const auto forms = [] {
        std::vector<Pattern> all;
        for (const Pattern& square : {Pattern{"Pow", {"x", 2.}}, Pattern("x") * "x"}) {
            const Pattern root{"Sqrt", {Pattern{"ReduceMean", {square}, "mean"} + "epsilon"}};
            for (const Pattern& unit : {"x" / root, 1. / root * "x", Pattern{"Reciprocal", {root}} * "x"})
                all.push_back(unit * "weight");
        }
        return all;
    }();
    for (const Pattern& form : forms) {
        Found found;
        if (!values.match(form, name, found) || !is_mean_of_rows(values, found["mean"])) continue;
        const Tensor* epsilon = values.constant(found["epsilon"]);
        if (epsilon == nullptr || epsilon->rank() != 0) continue;
        Found centring;
        const bool centred = values.match({"Sub", {"x", {"ReduceMean", {"x"}, "mean"}}}, found["x"], centring) &&
                             is_mean_of_rows(values, centring["mean"]);
        return GraphNode{centred ? "LayerNormalization" : "RMSNormalization",
                         {centred ? centring["x"] : found["x"], found["weight"]},
                         {},
                         {{"epsilon", value(*epsilon)}}};
    }
    Found found;
    if (!values.match(Pattern{"LayerNormalization", {}, "norm"} + "bias", name, found)) return std::nullopt;
    GraphNode norm = *values.producer(found["norm"]);
    if (norm.inputs.size() != 2 || !values.is_read_once(found["norm"]) || values.producer(found["bias"]) != nullptr)
        return std::nullopt;
    norm.inputs.push_back(found["bias"]);
    return norm;
}

Fused fuse_group_norm(const Values& values, const std::string& name) {
    static const Pattern groups{"InstanceNormalization", {{"Reshape", {"x", "groups"}}, "ones", "zeros"}, "norm"};
    static const Pattern form = Pattern{"Reshape", {groups, {"Shape", {"x"}, "shape"}}} * "weight" + "bias";
    Found found;
    if (!values.match(form, name, found) || values.producer(found["shape"])->attributes.contains("end") ||
        values.producer(found["shape"])->get<Index>("start", 0) != 0) {
        return std::nullopt;
    }
    const Tensor *gain = values.constant(found["ones"]), *shift = values.constant(found["zeros"]),
                 *shape = values.constant(found["groups"]);
    if (gain == nullptr || shift == nullptr || shape == nullptr || any_true(*gain != 1) || any_true(*shift) ||
        !identical(*shape, tensor({0, gain->size(), -1}, i64))) {
        return std::nullopt;
    }
    GraphNode norm{
        "ebb.GroupNorm", {found["x"], found["weight"], found["bias"]}, {}, values.producer(found["norm"])->attributes};
    norm.attributes["num_groups"] = gain->size();
    return norm;
}

Fused fuse_moves(const Values& values, const std::string& name) {
    const GraphNode& node = *values.producer(name);
    if (Found found;
        values.match({"Reshape", {{"Transpose", {{"Reshape", {"x", "first"}, "stacked"}}, "moved"}, "last"}}, name,
                     found) &&
        values.producer(found["moved"])->get("perm", Ints{}) == Ints{0, 2, 1} &&
        values.producer(found["stacked"])->get<Index>("allowzero", 0) == node.get<Index>("allowzero", 0)) {
        return GraphNode{"ebb.Swap", {found["x"], found["first"], found["last"]}, {}, node.attributes};
    }
    Found found;
    if (!values.match({"Gather", {{"Squeeze", {{"Transpose", {"x"}, "moved"}, "axes"}}, "row"}}, name, found))
        return std::nullopt;
    const Tensor *row = values.constant(found["row"]), *axes = values.constant(found["axes"]);
    const GraphNode& moved = *values.producer(found["moved"]);
    const auto rank = std::ssize(moved.get("perm", Ints{}));
    if (node.get<Index>("axis", 0) != 0 || row == nullptr || row->rank() != 0 || value(*row) < 0 || axes == nullptr ||
        rank == 0 || any_true((*axes == 0) | (*axes == -rank))) {
        return std::nullopt;
    }
    return GraphNode{"ebb.Pick", {found["x"], found["axes"], found["row"]}, {}, moved.attributes};
}

Fused fuse_attention(const Values& values, const std::string& name) {
    Found found;
    // Takes the first of `forms` that the value under `label` has. Each names what is left to look at by a new label.
    const auto peel = [&](const char* label, std::initializer_list<Pattern> forms) {
        const std::string outer = found[label];
        return std::any_of(forms.begin(), forms.end(),
                           [&](const Pattern& form) { return values.match(form, outer, found); });
    };
    const Pattern softmax{"Softmax", {"masked"}, "softmax"}, product{"MatMul", {"scaled q", "scaled k"}};
    if (!values.match({"MatMul", {"weights", "v"}}, name, found) || !values.is_read_once(found["weights"]) ||
        !peel("weights", {softmax, {"Where", {{"IsNaN", {softmax}, "nan"}, 0., softmax}}}) ||
        values.producer(found["softmax"])->get<Index>("axis", -1) != -1) {
        return std::nullopt;
    }
    for (const Pattern& scores : {product * "factor", product / "divisor", product}) {
        if (!peel("masked",
                  {scores + "added", {"Where", {"hiding", -std::numeric_limits<double>::infinity(), scores}}, scores}))
            continue;
        // A factor comes second, and is a constant or the root of one that was worked out from a shape.
        const auto split = [&](const std::string& scaled) {
            const GraphNode* node = values.producer(scaled);
            const GraphNode* factor = node != nullptr && node->op == "Mul" && node->inputs.size() == 2
                                          ? values.producer(node->inputs[1])
                                          : nullptr;
            const bool is_number = factor != nullptr && (factor->op == "Constant" || factor->op == "Sqrt");
            return is_number ? node->inputs : std::vector<std::string>{scaled, ""};
        };
        const std::vector<std::string> q = split(found["scaled q"]), k = split(found["scaled k"]);
        return GraphNode{
            "ebb.Attention",
            {q[0], k[0], found["v"], found["added"], found["hiding"], q[1], k[1], found["factor"], found["divisor"]},
            {},
            {{"clears_nan", found.contains("nan") ? 1 : 0}}};
    }
    return std::nullopt;
}

}  // namespace

void fuse(Graph& graph) {
    const Values values(graph);
    for (GraphNode& node : graph.nodes) {
        if (node.outputs.size() != 1 || node.op == "Constant") continue;
        for (const auto fusion : {fuse_attention, fuse_activation, fuse_row_norm, fuse_group_norm, fuse_dense,
                                  fuse_convolution, fuse_moves}) {
            const Fused fused = fusion(values, node.outputs[0]);
            if (!fused) continue;
            node = {fused->op, fused->inputs, node.outputs, fused->attributes, node.guard};
            break;
        }
    }
}

}  // namespace ebb::detail::onnx
