#include "ebb/core/detail/ops/axes.hpp"
#include "operators/integers.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor&, const Axes&, ReduceOptions);

template <Reducer reduce>
Tensor run_reduction(const Run& x) {
    Ints axes = x.ints(1, "axes").value_or(Ints{});
    if (axes.empty() && !x.flag("noop_with_empty_axes")) axes = ints_of(axes_in_order(x[0].rank()));
    const ReduceOptions options{.keep_dims = x.flag("keepdims", true)};
    return wrapped_like(
        axes.empty() ? reduce(unsqueeze(x[0], 0), 0, {}) : reduce(x[0], std::vector(axes.begin(), axes.end()), options),
        x[0]);
}

/// For a reduction whose result is not whole for integers.
template <Reducer reduce>
Tensor inexact(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return through_floats(x, [&](const Tensor& y) { return reduce(y, axes, options); });
}

/// Of no elements, ONNX's maximum is the lowest value of the type, and its minimum the highest.
template <Reducer reduce, bool highest>
Tensor extreme(const Tensor& x, const Axes& axes, ReduceOptions options) {
    if (x.size() != 0) return reduce(x, axes, options);
    return with_type(x.dtype(), [&]<class T>(T) {
        using Limits = std::numeric_limits<T>;
        const T end = Limits::has_infinity ? static_cast<T>(Limits::infinity() * (highest ? 1 : -1))
                      : highest            ? Limits::max()
                                           : Limits::lowest();
        return broadcast_to(tensor({end}, {}, x.dtype()), sum(x, axes, options).shape());
    });
}

Tensor mean_of_any(const Tensor& x, const Axes& axes, ReduceOptions options) {
    if (is_floating(x.dtype())) return mean(x, axes, options);
    const Tensor total = sum(x, axes, options);
    return integer_quotient(total, tensor({x.size() / std::max<Index>(total.size(), 1)}, {}, i64));
}

Tensor product_of_any(const Tensor& x, const Axes& axes, ReduceOptions options) {
    if (is_floating(x.dtype())) return prod(x, axes, options);
    return reduce_over("prod", cast(x, i64), axes, options.keep_dims, [](const Tensor& input, AxisRange range) {
        const Tensor lines = as_lines(input, range.split(input));
        const auto last_of_running = [&] {
            const Tensor running = cumprod(pad(lines, {{1, 0}, {0, 0}}, {.value = 1}), 1);
            return slice(running, 1, lines.shape(1), lines.shape(1) + 1);
        };
        return reshaped(as_one_op("prod", no_attributes, last_of_running, lines), range.reduced(input));
    });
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

Tensor hardmax(const Tensor& x, Index axis) {
    return put_along(zeros_like(x), unsqueeze(argmax(x, axis), axis), 1, axis);
}

/// Before opset 13 these take all the axes from `axis` on as one.
template <Tensor (*along)(const Tensor&, Index)>
Tensor run_softmax(const Run& x) {
    const int axis = x.axis(-1), rank = x[0].rank();
    if (x.opset >= 13 || axis == rank - 1) return along(x[0], axis);
    const AxisSplit parts = split_at(x[0].shape(), axis, rank);
    return reshape(along(reshape(x[0], {parts.outer, parts.length}), 1), x[0].shape());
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

// These two are ops on [outer, length, inner], along the middle.
Wire along_lines(const char* op, const Wire& x) { return node(op, {x}, {{"axes", Ints{1}}}); }

/// Each line is scaled by its largest element, since runtimes let the squares overflow and underflow.
Wire write_norm(const Applied& x) {
    const Wire largest = along_lines("ReduceMax", node("Abs", {x[0]}));
    const Wire is_usable = node("And", {0 < largest, largest < std::numeric_limits<double>::infinity()});
    const Wire scale = chosen(is_usable, largest, constant(1, x.dtype));
    return along_lines("ReduceL2", x[0] / scale) * scale;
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
             {"ReduceMean", 1, over_axes, run_reduction<mean_of_any>},
             {"ReduceProd", 1, over_axes, run_reduction<product_of_any>},
             {"ReduceMax", 1, over_axes, run_reduction<extreme<max, false>>},
             {"ReduceMin", 1, over_axes, run_reduction<extreme<min, true>>},
             {"ReduceL1", 1, over_axes, run_reduction<sum_of_sizes>},
             {"ReduceL2", 1, over_axes, run_reduction<inexact<norm>>},
             {"ReduceSumSquare", 1, over_axes, run_reduction<sum_of_squares>},
             {"ReduceLogSum", 1, over_axes, run_reduction<inexact<log_of_sum>>},
             {"ReduceLogSumExp", 1, over_axes, run_reduction<inexact<logsumexp>>},
             {"ArgMax", 1, along_axis, run_position<argmax>, from_input(0)},
             {"ArgMin", 1, along_axis, run_position<argmin>, from_input(0)},
             {"CumSum", 11, "exclusive reverse", run_running<cumsum, 0>},
             {"CumProd", 26, "exclusive reverse", run_running<cumprod, 1>},
             {"Softmax", 1, "axis", run_softmax<softmax>},
             {"LogSoftmax", 1, "axis", run_softmax<log_softmax>},
             {"Hardmax", 1, "axis", run_softmax<hardmax>, from_input(0)}},
            {reduction("sum", "ReduceSum"),
             reduction("mean", "ReduceMean"),
             reduction("max", "ReduceMax"),
             reduction("min", "ReduceMin"),
             reduction("logsumexp", "ReduceLogSumExp"),
             {"prod", [](const Applied& x) { return along_lines("ReduceProd", x[0]); }},
             {"norm", write_norm},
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
