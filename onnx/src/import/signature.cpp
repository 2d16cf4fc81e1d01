#include "import/signature.hpp"

namespace ebb::detail::onnx {
namespace {

using Known = std::optional<Signature>;

constexpr char mixed = Signature::mixed;

/// An axis has the same letter in all operands that broadcast together.
std::string letters(int rank = Shape::max_rank) { return std::string("hgfedcba").substr(Shape::max_rank - rank); }

/// The first input's letters, but for these axes.
std::string letters_but(const Run& x, const Ints& axes) {
    std::string all = letters(x[0].rank());
    for (const Index axis : axes) all[resolve_axis("axes", axis, x[0].shape())] = mixed;
    return all;
}

/// Likewise, but for the axes from `first` on.
std::string letters_before(const Run& x, int first) {
    std::string all = letters(x[0].rank());
    std::fill(all.begin() + std::min(first, x[0].rank()), all.end(), mixed);
    return all;
}

std::string without_mixed(std::string all) {
    std::erase(all, mixed);
    return all;
}

Signature of_first(const std::string& kept) { return {{kept}, {kept}}; }
Signature of_all(const Run& x, const std::string& kept, bool broadcasts) {
    return {std::vector(x.count(), kept), {kept}, broadcasts};
}

Known elementwise_signature(const Run& x) { return of_all(x, letters(), true); }
Known image_signature(const Run& x) { return of_first(letters_before(x, 1)); }

template <int usual>
Known axis_signature(const Run& x) {
    return of_first(letters_but(x, {x.axis(usual)}));
}

Signature reduced_along(const Run& x, const Ints& axes) {
    const std::string kept = letters_but(x, axes);
    return {{kept}, {x.flag("keepdims", true) ? kept : without_mixed(kept)}};
}

Known reduction_signature(const Run& x) {
    const Ints axes = x.ints(1, "axes").value_or(Ints{});
    return axes.empty() && !x.flag("noop_with_empty_axes") ? Known{} : reduced_along(x, axes);
}

Known softmax_signature(const Run& x) {
    return x.opset < 13 ? of_first(letters_before(x, x.axis(1))) : axis_signature<-1>(x);
}

Known product_signature(const Run& x) {
    std::string left = "hgfedcb-", right = "hgfedc-a", result = letters();
    if (x.flag("transA")) std::swap(left[6], left[7]);
    if (x.flag("transB")) std::swap(right[6], right[7]);
    if (x[0].rank() == 1) {
        left.clear();
        std::erase(result, 'b');
    }
    if (x[1].rank() == 1) {
        right.clear();
        std::erase(result, 'a');
    }
    return Signature{{left, right, result}, {result}, true};
}

Known einsum_signature(const Run& x) {
    std::string equation(x.text("equation", ""));
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    if (arrow == std::string::npos) return std::nullopt;
    // Only an ellipsis at the front has axes that can be counted from the end.
    const auto spelled = [](std::string term) {
        return term.starts_with("...") ? term.replace(0, 3, "76543210") : term;
    };
    Signature signature{{}, {spelled(equation.substr(arrow + 2))}};
    for (std::size_t begin = 0, end = 0; end != arrow; begin = end + 1) {
        end = std::min(equation.find(',', begin), arrow);
        signature.inputs.push_back(spelled(equation.substr(begin, end - begin)));
    }
    // This rules out diagonals too.
    const auto is_plain = [](const std::string& term) {
        return std::set(term.begin(), term.end()).size() == term.size();
    };
    const bool known =
        is_plain(signature.outputs[0]) && std::all_of(signature.inputs.begin(), signature.inputs.end(), is_plain);
    return known ? Known{signature} : std::nullopt;
}

std::string transposed_letters(const Run& x) {
    const std::string own = letters(x[0].rank());
    const Ints* order = x.node.find<Ints>("perm");
    if (order == nullptr) return {own.rbegin(), own.rend()};
    std::string moved;
    for (const Index axis : *order) moved += own[resolve_axis("perm", axis, x[0].shape())];
    return moved;
}

/// `all` without the axes that input 1 lists. A `Squeeze` that lists none goes by lengths, and has no signature.
std::string squeezed_letters(const Run& x, std::string all) {
    const std::optional<Ints> axes = x.ints(1, "axes");
    if (!axes || std::ssize(all) != x[0].rank()) return "";
    for (const Index axis : *axes) all[resolve_axis("axes", axis, x[0].shape())] = mixed;
    return without_mixed(all);
}

Known pick_signature(const Run& x) {
    std::string rest = squeezed_letters(x, transposed_letters(x));
    return Signature{{letters()}, {rest.erase(0, 1)}};
}

Known unsqueeze_signature(const Run& x) {
    Ints axes = x.ints(1, "axes").value_or(Ints{});
    for (Index& axis : axes) axis += axis < 0 ? x[0].rank() + std::ssize(axes) : 0;
    std::sort(axes.begin(), axes.end());
    std::string grown = letters(x[0].rank());
    for (const Index axis : axes) {
        if (axis < 0 || axis > std::ssize(grown)) return std::nullopt;
        grown.insert(axis, 1, mixed);
    }
    return Signature{{letters()}, {grown}};
}

Known slice_signature(const Run& x) {
    const Ints starts = x.ints(1, "starts").value_or(Ints{}), ends = x.ints(2, "ends").value_or(Ints{});
    const Ints steps = x.has(4) ? x.ints(4) : Ints(starts.size(), 1);
    const std::optional<Ints> axes = x.ints(3, "axes");
    if (ends.size() != starts.size() || steps.size() != starts.size() || (axes && axes->size() < starts.size())) {
        return std::nullopt;
    }
    Ints cut;
    for (std::size_t k = 0; k < starts.size(); ++k) {
        const bool takes_all = starts[k] == 0 && ends[k] >= INT32_MAX && steps[k] == 1;
        if (!takes_all) cut.push_back(axes ? (*axes)[k] : static_cast<Index>(k));
    }
    return of_first(letters_but(x, cut));
}

Known pad_signature(const Run& x) {
    const Ints pads = x.ints(1, "pads").value_or(Ints{}), axes = x.has(3) ? x.ints(3) : Ints{};
    const std::size_t count = x.has(3) ? axes.size() : x[0].shape().size();
    if (pads.size() != 2 * count) return std::nullopt;
    Ints padded;
    for (std::size_t k = 0; k < count; ++k) {
        if (pads[k] != 0 || pads[k + count] != 0) padded.push_back(x.has(3) ? axes[k] : static_cast<Index>(k));
    }
    return of_first(letters_but(x, padded));
}

Known tile_signature(const Run& x) {
    const Ints repeats = x.ints(1);
    if (std::ssize(repeats) != x[0].rank()) return std::nullopt;
    Ints repeated;
    for (Index axis = 0; axis < std::ssize(repeats); ++axis) {
        if (repeats[axis] != 1) repeated.push_back(axis);
    }
    return of_first(letters_but(x, repeated));
}

Known gather_signature(const Run& x) {
    const int axis = x.axis(0);
    const std::string table = letters_but(x, {axis}), indices = std::string("HGFEDCBA").substr(0, x[1].rank());
    return Signature{{table, indices}, {std::string(table).replace(axis, 1, indices)}};
}

Known one_hot_signature(const Run& x) {
    const Index given = x.whole("axis", -1), axis = given < 0 ? given + x[0].rank() + 1 : given;
    if (axis < 0 || axis > x[0].rank()) return std::nullopt;
    return Signature{{letters()}, {letters(x[0].rank()).insert(axis, 1, mixed)}};
}

Known recurrent_signature(const Run& x) {
    const bool batch_first = x.flag("layout");
    const std::string steps = batch_first ? "b--" : "-b-";
    return Signature{{steps, "", "", "", "b", steps, steps}, {batch_first ? "b---" : "--b-", steps}};
}

Known attention_signature(const Run& x) {
    const auto own = [&](std::size_t k) { return x[k].rank() == 4 ? "b---" : "b--"; };
    // The mask alone may broadcast. Another input of length 1 is refused when the operator runs.
    return Signature{{own(0), own(1), own(2), "b---", "b---", "b---"}, {own(0), "b---"}, true};
}

Known fused_attention_signature(const Run& x) {
    if (std::min({x[0].rank(), x[1].rank(), x[2].rank()}) < 2) return std::nullopt;
    const std::string queries = "hgfedcb-", keys = "hgfedc--";
    return Signature{{queries, keys, keys, queries, queries, queries, keys, queries, queries}, {queries}, true};
}

Known rotary_signature(const Run& x) {
    const std::string own = x[0].rank() == 4 ? "b---" : "b--", table = x.has(3) ? "" : "b--";
    return Signature{{own, table, table, "b-"}, {own}, true};
}

using Rule = Known (*)(const Run&);

/// The operators of each rule, with spaces between.
constexpr std::pair<std::string_view, Rule> signature_rules[] = {
    {"Abs Acos Acosh Add And Asin Asinh Atan Atanh Bernoulli Cast Ceil Celu Clip Cos Cosh Div Dropout Elu Equal Erf "
     "Exp "
     "Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max "
     "Mean Min Mish Mod Mul Neg Not Or PRelu Pow RandomNormalLike RandomUniformLike Reciprocal Relu Round Selu Shrink "
     "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor",
     elementwise_signature},
    {"AveragePool Conv ConvTranspose DepthToSpace GlobalAveragePool GlobalMaxPool GroupNormalization "
     "InstanceNormalization LRN MaxPool SpaceToDepth",
     image_signature},
    // In training it measures whatever batch it is given, as the layer that was exported did.
    {"BatchNormalization",
     [](const Run& x) {
         return Known{Signature{{letters_before(x, 1)}, {letters_before(x, 1), ""}}};
     }},
    {"ebb.GroupNorm", [](const Run& x) { return Known{of_all(x, letters_before(x, 1), true)}; }},
    {"LayerNormalization RMSNormalization",
     [](const Run& x) { return Known{of_all(x, letters_before(x, x.axis(-1)), true)}; }},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare",
     reduction_signature},
    {"ArgMax ArgMin", [](const Run& x) { return Known{reduced_along(x, {x.axis(0)})}; }},
    {"CumProd CumSum", [](const Run& x) { return Known{of_first(letters_but(x, {x.whole(1)}))}; }},
    {"Hardmax LogSoftmax Softmax", softmax_signature},
    {"LpNormalization TopK", axis_signature<-1>},
    {"Split", axis_signature<0>},
    {"Concat GatherElements ScatterElements",
     [](const Run& x) { return Known{of_all(x, letters_but(x, {x.axis(0)}), false)}; }},
    {"Trilu", [](const Run&) { return Known{of_first("hgfedc--")}; }},
    {"Gemm MatMul ebb.Dense", product_signature},
    {"Einsum", einsum_signature},
    {"Transpose",
     [](const Run& x) {
         return Known{Signature{{letters()}, {transposed_letters(x)}}};
     }},
    {"Squeeze",
     [](const Run& x) {
         return Known{Signature{{letters()}, {squeezed_letters(x, letters(x[0].rank()))}}};
     }},
    {"ebb.Pick", pick_signature},
    {"Unsqueeze", unsqueeze_signature},
    {"Slice", slice_signature},
    {"Pad", pad_signature},
    {"Tile", tile_signature},
    {"Gather", gather_signature},
    {"OneHot", one_hot_signature},
    {"GRU LSTM RNN", recurrent_signature},
    {"Attention", attention_signature},
    {"ebb.Attention", fused_attention_signature},
    {"RotaryEmbedding", rotary_signature}};

}  // namespace

std::optional<Signature> signature_of(const Run& x) {
    static const auto by_name = [] {
        std::map<std::string_view, Rule> all;
        for (const auto& [names, rule] : signature_rules) {
            for (std::size_t begin = 0, end = 0; end != names.size(); begin = end + 1) {
                end = std::min(names.find(' ', begin), names.size());
                all[names.substr(begin, end - begin)] = rule;
            }
        }
        return all;
    }();
    const auto found = by_name.find(x.node.op);
    return found != by_name.end() ? found->second(x) : std::nullopt;
}

}  // namespace ebb::detail::onnx
