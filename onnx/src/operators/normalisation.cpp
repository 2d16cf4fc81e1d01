#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/detail/ops/windows.hpp"
#include "ebb/nn/detail/normalise.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

double epsilon_of(const Run& x) {
    const double epsilon = x.number("epsilon", 1e-5);
    require_not_negative("attribute", "epsilon", epsilon);
    return epsilon;
}

template <bool centred>
Tensor run_layer_norm(const Run& x) {
    const Tensor& input = x.floating(0);
    const int axis = x.axis(-1);
    const Shape row = sub_shape(input.shape(), axis, input.rank());
    const Index length = element_count(row);
    if (length == 0) fail("expected elements to normalise, got the shape {}", input.shape());
    if (x.wants(1) || x.wants(2)) {
        const Shape all = axes_in_order(input.rank());
        const std::vector<Index> axes(all.begin() + axis, all.end());
        x.give(1, mean(input, axes, {.keep_dims = true}));
        x.give(2, 1 / sqrt(variance(input, axes, {.correction = 0, .keep_dims = true}) + epsilon_of(x)));
    }
    const auto fits = [&](std::size_t k) {
        return !x.has(k) || (x[k].shape() == row && x[k].dtype() == input.dtype());
    };
    const auto given = [&](std::size_t k) { return x.has(k) ? &x[k] : nullptr; };
    if (fits(1) && fits(2)) return normalise_rows(input, length, centred, epsilon_of(x), given(1), given(2));
    const Tensor scaled = normalise_rows(input, length, centred, epsilon_of(x), nullptr, nullptr) * x[1];
    return x.has(2) ? scaled + x[2] : scaled;
}

Tensor run_batch_norm(const Run& x) {
    const Shape channels{x.floating(0).shape(1)};
    const Tensor &weight = x.shaped(1, channels), &bias = x.shaped(2, channels);
    const Moments running{x.shaped(3, channels), x.shaped(4, channels)};
    Moments moments = running;
    const bool measures = x.conditions.training && x.flag("training_mode") && x[0].size() != 0;
    Tensor y = x[0].size() == 0 ? x[0] : normalise_channels(x[0], moments, measures, epsilon_of(x), &weight, &bias);
    // Unlike in ebb's own layer, the variance stays biased.
    const double kept = x.number("momentum", 0.9);
    const bool moves = measures && all_true(isfinite(moments.variance));
    x.give(1, moves ? kept * running.mean + (1 - kept) * moments.mean : running.mean);
    x.give(2, moves ? kept * running.variance + (1 - kept) * moments.variance : running.variance);
    return y;
}

Tensor in_groups(const Run& x, Index groups, const Tensor* weight, const Tensor* bias) {
    if (groups < 1 || x.floating(0).shape(1) % groups != 0)
        fail("expected {} groups in the shape {}", groups, x[0].shape());
    return x[0].size() == 0 ? x[0] : normalise_groups("GroupNorm", x[0], groups, nullptr, epsilon_of(x), weight, bias);
}

Tensor by_channel(const Run& x, Index groups) {
    const Shape channels{x[0].shape(1)};
    return in_groups(x, groups, &x.shaped(1, channels), &x.shaped(2, channels));
}

/// The steps into which exporters break a group norm: its weight and bias broadcast.
Tensor run_fused_group_norm(const Run& x) {
    const auto is_by_channel = [&](const Tensor& factor) {
        return factor.rank() != 0 && factor.rank() + 1 == x[0].rank() && factor.shape(0) == x[0].shape(1) &&
               factor.size() == factor.shape(0) && factor.dtype() == x[0].dtype();
    };
    const Index groups = x.whole("num_groups", 0);
    if (is_by_channel(x[1]) && is_by_channel(x[2])) return in_groups(x, groups, &x[1], &x[2]);
    return in_groups(x, groups, nullptr, nullptr) * x[1] + x[2];
}

Tensor run_lp_norm(const Run& x) {
    constexpr ReduceOptions keep{.keep_dims = true};
    const Tensor lengths = x.whole("p", 2) == 2 ? norm(x[0], x.axis(-1), keep) : sum(abs(x[0]), x.axis(-1), keep);
    return x[0] / where(lengths == 0, 1, lengths);
}

/// Divides by a power of the mean square of the neighbouring channels.
Tensor run_response_norm(const Run& x) {
    const Index size = x.whole("size", 0);
    if (x.floating(0).rank() < 2 || size < 1 || size > 1 << 20) {
        fail("expected [batch, channels, ...] and a size from 1 to {}, got {} and {}", 1 << 20, x[0].shape(), size);
    }
    if (x[0].size() == 0) return x[0];
    const auto [batch, channels, pixels] = split_at(x[0].shape(), 1, 2);
    const Window window{2, {1, size, 1}, 1, {0, (size - 1) / 2, 0}, {0, size / 2, 0}};
    const Tensor means = reshape(mean_pool(reshape(square(x[0]), {batch, 1, channels, pixels}), window), x[0].shape());
    return x[0] * pow(x.number("bias", 1) + x.number("alpha", 1e-4) * means, -x.number("beta", 0.75));
}

Tensor run_mean_variance_norm(const Run& x) {
    const Ints listed = x.node.get("axes", Ints{0, 2, 3});
    const std::vector<Index> axes(listed.begin(), listed.end());
    const Tensor centred = x.floating(0) - mean(x[0], axes, {.keep_dims = true});
    return centred / (sqrt(mean(square(centred), axes, {.keep_dims = true})) + 1e-9);
}

Wire or_filled(const Wire& given, const Shape& shape, double fill, DType dtype) {
    return given ? given : full(shape, fill, dtype);
}

/// The first of the axes that are normalised together.
Index first_of_row(const Applied& x) {
    int axis = -std::max(x[1] ? x.shape(1).rank() : 1, 1);
    while (split_at(x.result, x.result.rank() + axis, x.result.rank()).length < x.whole("length")) --axis;
    return axis;
}

Wire write_layer_norm(const Applied& x) {
    const Index axis = first_of_row(x);
    const Shape row = sub_shape(x.result, static_cast<int>(x.result.rank() + axis), x.result.rank());
    return node("LayerNormalization", {x[0], or_filled(x[1], row, 1, x.dtype), x[2]},
                {{"axis", axis}, {"epsilon", x.number("epsilon")}});
}

Wire write_rms_norm(const Applied& x) {
    Ints axes;
    for (Index axis = first_of_row(x); axis < 0; ++axis) axes.push_back(axis);
    const Wire unit = x[0] / node("Sqrt", {node("ReduceMean", {x[0] * x[0]}, {{"axes", axes}}) + x.number("epsilon")});
    return x[1] ? unit * x[1] : unit;
}

Wire write_batch_norm(const Applied& x) {
    if (!x.has("mean")) return {};
    const Shape channels{x.result[1]};
    return node("BatchNormalization",
                {x[0], or_filled(x[1], channels, 1, x.dtype), or_filled(x[2], channels, 0, x.dtype), x.wire("mean"),
                 x.wire("variance")},
                {{"epsilon", x.number("epsilon")}});
}

Wire write_group_norm(const Applied& x) {
    const Shape groups{x.whole("groups")};
    const auto by_instance = [&](const Wire& input, const Wire& weight, const Wire& bias) {
        return node("InstanceNormalization",
                    {input, or_filled(weight, groups, 1, x.dtype), or_filled(bias, groups, 0, x.dtype)},
                    {{"epsilon", x.number("epsilon")}});
    };
    if (groups[0] == x.result[1] && x.result.rank() > 2) return by_instance(x[0], x[1], x[2]);
    Wire y = node("Reshape", {by_instance(with_shape(x[0], {0, groups[0], -1}), {}, {}), node(i64, "Shape", {x[0]})});
    Shape channels{x.result[1]};
    while (channels.rank() + 1 < x.result.rank()) channels.push_back(1);
    if (x[1]) y = y * with_shape(x[1], channels);
    return x[2] ? y + with_shape(x[2], channels) : y;
}

}  // namespace

Family normalisation_family() {
    return {"normalisation",
            {{"BatchNormalization", 7, "epsilon momentum spatial=1 training_mode", run_batch_norm},
             {"InstanceNormalization", 6, "epsilon", [](const Run& x) { return by_channel(x, x[0].shape(1)); }},
             {"GroupNormalization", 21, "epsilon num_groups stash_type",
              [](const Run& x) { return by_channel(x, x.whole("num_groups", 0)); }},
             {"LayerNormalization", 17, "axis epsilon stash_type", run_layer_norm<true>},
             {"RMSNormalization", 23, "axis epsilon stash_type", run_layer_norm<false>},
             {"LpNormalization", 1, "axis p=1|2", run_lp_norm},
             {"LRN", 1, "alpha beta bias size", run_response_norm},
             {"MeanVarianceNormalization", 9, "axes", run_mean_variance_norm},
             {"ebb.GroupNorm", 1, "", run_fused_group_norm}},
            {{"LayerNorm", write_layer_norm},
             {"RmsNorm", write_rms_norm},
             {"BatchNorm", write_batch_norm},
             {"GroupNorm", write_group_norm},
             {"InstanceNorm", write_group_norm}}};
}

}  // namespace ebb::detail::onnx
