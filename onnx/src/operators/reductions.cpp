#include "operators/operators.hpp"
#include "ops/reduction.hpp"

namespace ebb::detail::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor&, const Axes&, ReduceOptions);

template <Reducer reduce>
Tensor run_reduction(const Run& x) {
    Ints axes = x.ints(1, "axes").value_or(Ints{});
    if (axes.empty() && !x.flag("noop_with_empty_axes")) axes = ints_of(axes_in_order(x[0].rank()));
    const ReduceOptions options{.keep_dims = x.flag("keepdims", true)};
    return through_floats(x[0], [&](const Tensor& y) {
        return axes.empty() ? reduce(unsqueeze(y, 0), 0, {})
                            : reduce(y, std::vector(axes.begin(), axes.end()), options);
    });
}

/// Of no elements, ONNX's maximum is -inf and its minimum inf.
template <Reducer reduce, int sign>
Tensor extreme(const Tensor& x, const Axes& axes, ReduceOptions options) {
    if (x.size() != 0) return reduce(x, axes, options);
    return sum(x, axes, options) + sign * std::numeric_limits<double>::infinity();
}

Tensor sum_of_sizes(const Tensor& x, const Axes& axes, ReduceOptions options) { return sum(abs(x), axes, options); }
Tensor sum_of_squares(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return sum(square(x), axes, options);
}
Tensor log_of_sum(const Tensor& x, const Axes& axes, ReduceOptions options) { return log(sum(x, axes, options)); }

template <Tensor (*find)(const Tensor&, Index)>
Tensor run_position(const Run& x) {
    const int axis = x.axis(0);
    const Tensor found =
        x.flag("select_last_index") ? x[0].shape(axis) - 1 - find(flip(x[0], axis), axis) : find(x[0], axis);
    return x.flag("keepdims", true) ? unsqueeze(found, axis) : found;
}

template <Tensor (*accumulate)(const Tensor&, Index), int start>
Tensor run_running(const Run& x) {
    const int axis = resolve_axis("axis", x.whole(1), x[0].shape());
    Tensor y = x.flag("reverse") ? flip(x[0], axis) : x[0];
    if (x.flag("exclusive")) {
        std::vector<std::pair<Index, Index>> amounts(y.rank() - axis);
        amounts[0].first = 1;
        y = slice(pad(y, amounts, {.value = start}), axis, 0, y.shape(axis));
    }
    y = accumulate(y, axis);
    return x.flag("reverse") ? flip(y, axis) : y;
}

Tensor run_hardmax(const Run& x) {
    const int axis = x.axis(-1);
    return put_along(zeros_like(x[0]), unsqueeze(argmax(x[0], axis), axis), 1, axis);
}

Export reduction(const char* name, const char* op) {
    return {name, [=](const Applied& x) {
                Ints axes;
                for (Index axis = x.whole("first"); axis < x.whole("last"); ++axis) axes.push_back(axis);
                if (axes.empty()) return x[0];
                if (std::string_view(op) == "ReduceSum") return node(op, {x[0], axes}, {{"keepdims", x.whole("keep")}});
                return node(op, {x[0]}, {{"axes", axes}, {"keepdims", x.whole("keep")}});
            }};
}

/// For an op on [outer, length, inner], along the middle.
Export along_lines(const char* name, const char* op) {
    return {name, [=](const Applied& x) { return node(op, {x[0]}, {{"axes", Ints{1}}}); }};
}

Export position(const char* name, const char* op) {
    return {name, [=](const Applied& x) {
                if (x.whole("last") - x.whole("first") != 1)
                    return node(i64, op, {with_shape(x[0], {-1})}, {{"keepdims", 0}});
                return node(i64, op, {x[0]}, {{"axis", x.whole("first")}, {"keepdims", 0}});
            }};
}

}  // namespace

Family reduction_family() {
    constexpr std::string_view over_axes = "axes keepdims noop_with_empty_axes",
                               along_axis = "axis keepdims select_last_index";
    return {"reductions",
            {{"ReduceSum", 1, over_axes, run_reduction<sum>},
             {"ReduceMean", 1, over_axes, run_reduction<mean>},
             {"ReduceProd", 1, over_axes, run_reduction<prod>},
             {"ReduceMax", 1, over_axes, run_reduction<extreme<max, -1>>},
             {"ReduceMin", 1, over_axes, run_reduction<extreme<min, 1>>},
             {"ReduceL1", 1, over_axes, run_reduction<sum_of_sizes>},
             {"ReduceL2", 1, over_axes, run_reduction<norm>},
             {"ReduceSumSquare", 1, over_axes, run_reduction<sum_of_squares>},
             {"ReduceLogSum", 1, over_axes, run_reduction<log_of_sum>},
             {"ReduceLogSumExp", 1, over_axes, run_reduction<logsumexp>},
             {"ArgMax", 1, along_axis, run_position<argmax>, from_input(0)},
             {"ArgMin", 1, along_axis, run_position<argmin>, from_input(0)},
             {"CumSum", 11, "exclusive reverse", run_running<cumsum, 0>},
             {"CumProd", 26, "exclusive reverse", run_running<cumprod, 1>},
             {"Softmax", 13, "axis", [](const Run& x) { return softmax(x[0], x.axis(-1)); }},
             {"LogSoftmax", 13, "axis", [](const Run& x) { return log_softmax(x[0], x.axis(-1)); }},
             {"Hardmax", 13, "axis", run_hardmax, from_input(0)}},
            {reduction("sum", "ReduceSum"),
             reduction("mean", "ReduceMean"),
             reduction("max", "ReduceMax"),
             reduction("min", "ReduceMin"),
             reduction("logsumexp", "ReduceLogSumExp"),
             along_lines("prod", "ReduceProd"),
             along_lines("norm", "ReduceL2"),
             position("argmax", "ArgMax"),
             position("argmin", "ArgMin"),
             {"cumsum",
              [](const Applied& x) {
                  return node("CumSum", {x[0], constant(x.whole("axis"))});
              }},
             {"softmax",
              [](const Applied& x) {
                  return node("Softmax", {x[0]}, {{"axis", x.whole("first")}});
              }},
             {"log_softmax", [](const Applied& x) {
                  return node("LogSoftmax", {x[0]}, {{"axis", x.whole("first")}});
              }}}};
}

}  // namespace ebb::detail::onnx
