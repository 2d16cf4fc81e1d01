#include "ebb/core/detail/kernels/resample.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/detail/ops/windows.hpp"
#include "operators/lengths.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

/// Whether f32 holds the scale as it was meant, as it holds 1.5 but not 0.7.
bool is_short_fraction(double scale) { return std::fmod(8 * scale, 1) == 0; }

/// One axis of a `Resize`.
struct Stretching {
    Index from, to;
    double scale = 0;  ///< With 0, the lengths say.

    bool changes() const { return scale != 0 || to != from; }
    /// Runtimes round what they compute from such a scale to f32, which makes 10 times 0.7 whole again.
    bool rounds() const { return !is_short_fraction(scale); }
};

PoolVector<Stretching> stretchings_of(const Run& x) {
    PoolVector<Stretching> all;
    for (const Index length : x[0].shape()) all.push_back({length, length});
    const Ints axes = x.node.get("axes", ints_of(axes_in_order(x[0].rank())));
    const bool by_size = x.has(3) && x[3].size() != 0;
    const Tensor wanted = cast(x[by_size ? 3 : 2], f64);
    if (wanted.shape() != Shape{axes.size()}) fail("expected {} sizes or scales, got {}", axes.size(), wanted.shape());
    for (std::size_t k = 0; k < axes.size(); ++k) {
        Stretching& axis = all[resolve_axis("axes", axes[k], x[0].shape())];
        const double given = value(wanted[k]), old = static_cast<double>(axis.from);
        if (given == (by_size ? old : 1)) continue;
        axis.scale = by_size ? 0 : given;
        const double length =
            by_size ? given : std::floor(axis.rounds() ? static_cast<float>(old * given) : old * given);
        if (!(length >= 1 && length <= 1 << 24) || axis.from == 0)
            fail("cannot resize a length of {} to {}", old, length);
        axis.to = static_cast<Index>(length);
    }
    return all;
}

std::string_view frame_of(const Run& x) { return x.text("coordinate_transformation_mode", "half_pixel"); }
std::string_view interpolation_of(const Run& x) { return x.choice("mode", {"nearest", "linear", "cubic"}); }

/// Before opset 11 an axis that shrinks rounds up.
std::string_view rounding_of(const Run& x, const Stretching& axis) {
    if (x.opset < 11 && axis.to < axis.from) return "ceil";
    return x.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

/// Where each new element lies among the old ones. Each takes one division, so a tie comes out as exactly that.
Tensor places_of(const Run& x, const Stretching& axis) {
    const std::string_view frame = frame_of(x);
    const auto from = static_cast<double>(axis.from), to = static_cast<double>(axis.to);
    const auto unscaled = [&](const Tensor& place) {
        if (axis.scale == 0) return place * from / to;
        const Tensor quotient = place / axis.scale;
        return axis.rounds() && interpolation_of(x) == "nearest" ? cast(cast(quotient, f32), f64) : quotient;
    };
    Tensor i = arange(axis.to, f64);
    if (frame == "asymmetric") return unscaled(i);
    if (frame == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
    if (axis.to == 1 && (frame == "align_corners" || frame == "pytorch_half_pixel")) return i;
    if (frame == "align_corners") return i * (from - 1) / (to - 1);
    const Tensor centred = unscaled(i + 0.5) - 0.5;
    return frame == "half_pixel_symmetric" ? centred + (from - unscaled(full({}, to, f64))) / 2 : centred;
}

Tensor resized_along(const Run& x, const Tensor& y, int along, const Stretching& axis) {
    const Tensor places = places_of(x, axis);
    const auto at = [&](const Tensor& whole) { return gather(y, cast(clamp(whole, 0, axis.from - 1), i64), along); };
    const std::string_view mode = interpolation_of(x), rounding = rounding_of(x, axis);
    if (mode == "nearest") {
        const double half = rounding.starts_with("round") ? 0.5 : 0;
        return at(rounding == "floor" || rounding == "round_prefer_ceil" ? floor(places + half) : ceil(places - half));
    }
    const double a = x.number("cubic_coeff_a", -0.75);
    const int reach = mode == "linear" ? 1 : 2;
    Tensor total = zeros({}, y.dtype());
    for (int tap = 1 - reach; tap <= reach; ++tap) {
        const Tensor neighbours = floor(places) + tap, d = abs(places - neighbours);
        Tensor weights = reach == 1             ? 1 - d
                         : tap == 0 || tap == 1 ? ((a + 2) * d - (a + 3)) * d * d + 1
                                                : a * (((d - 5) * d + 8) * d - 4);
        while (weights.rank() < y.rank() - along) weights = unsqueeze(weights, -1);
        total = total + at(neighbours) * cast(weights, y.dtype());
    }
    return total;
}

/// The same as one of ebb's own, if it is one.
std::optional<Resampling> as_resampling(const Run& x, const PoolVector<Stretching>& all) {
    using enum Resampling::Kind;
    const int axes = x[0].rank() - 2;
    if (axes < 1 || axes > most_spatial_axes || !is_floating(x[0].dtype()) || x[0].size() == 0) return std::nullopt;
    const std::string_view mode = interpolation_of(x), frame = frame_of(x);
    const bool floors = mode == "nearest" && frame == "asymmetric";
    const bool blends =
        mode == "linear" && (frame == "half_pixel" || frame == "pytorch_half_pixel" || frame == "align_corners");
    if (!floors && !blends) return std::nullopt;
    Resampling resampling{floors ? nearest : frame == "align_corners" ? linear_aligned : linear, axes, 1};
    for (int axis = 0; axis < x[0].rank(); ++axis) {
        const Stretching& one = all[axis];
        if (one.changes() && (axis < 2 || one.to == one.from || one.to == 1)) return std::nullopt;
        if (floors && rounding_of(x, one) != "floor") return std::nullopt;
        // ebb's own ops, and their exports, take a scale as exact.
        if (one.rounds() && (floors || is_tracing())) return std::nullopt;
        if (axis < 2) continue;
        const int own = most_spatial_axes - x[0].rank() + axis;
        resampling.output[own] = one.to;
        if (!x.has(3) || x[3].size() == 0) resampling.scales[own] = one.changes() ? one.scale : 1;
    }
    return resampling;
}

Tensor run_resize(const Run& x) {
    const PoolVector<Stretching> all = stretchings_of(x);
    for (const auto& [from, to, scale] : all) {
        if (frame_of(x) != "align_corners" || scale == 0) continue;
        if (std::abs(static_cast<double>(from) * scale / static_cast<double>(to) - 1) < 2e-7) continue;
        fail("runtimes disagree on align_corners where a length of {} times {} is not whole", from, scale);
    }
    if (const std::optional<Resampling> resampling = as_resampling(x, all)) return resample(x[0], *resampling);

    const DType dtype = x[0].dtype();
    const bool blends_integers = !is_floating(dtype) && interpolation_of(x) != "nearest";
    Tensor y = blends_integers ? cast(x[0], f64) : x[0];
    if (blends_integers && dtype == i64 && any_true(abs(y) >= 0x1p53)) {
        fail("expected integers below 2^53 to interpolate between; cast them to a floating type");
    }
    for (int axis = 0; axis < y.rank(); ++axis) {
        if (all[axis].changes()) y = resized_along(x, y, axis, all[axis]);
    }
    return blends_integers ? cast(round_even(dtype == u8 ? clamp(y, 0, 255) : y), dtype) : y;
}

/// One for each spatial axis, or none if the op was given the new lengths.
std::vector<double> scales_of(const Applied& x) {
    std::vector<double> scales;
    for (const char* name : {"depth_scale", "height_scale", "width_scale"}) {
        if (x.has(name)) scales.push_back(x.number(name));
    }
    return scales;
}

/// Whether `Resize` does at every length what ebb does. A scale such as 1.25 keeps a short length, which ebb copies.
bool runtimes_agree(const std::vector<double>& scales) {
    const auto is_safe = [](double scale) { return is_short_fraction(scale) && (scale <= 1 || scale >= 1.5); };
    return !scales.empty() && std::all_of(scales.begin(), scales.end(), is_safe);
}

Wire scaled_by(const Wire& x, std::vector<double> scales, NodeAttributes attributes) {
    scales.insert(scales.begin(), {1, 1});
    return node("Resize", {x, {}, tensor(scales, f32)}, std::move(attributes));
}

Wire scaled_length(const Wire& length, double scale) { return converted(converted(length, f64) * scale, i64); }

/// Runtimes find the nearest element in f32, and may miss it by one. So the graph mostly finds it for them.
Wire write_nearest(const Applied& x) {
    const std::vector<double> scales = scales_of(x);
    if (runtimes_agree(scales)) {
        return scaled_by(x[0], scales, {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
    }
    Wire y = x[0];
    for (int axis = x.result.rank() - 1; axis >= 2; --axis) {
        const Wire from = length_along(x[0], axis);
        const Wire to = scales.empty() ? constant(x.result[axis]) : scaled_length(from, scales[axis - 2]);
        const Wire i = counting(to);
        Wire places = i * from / to;
        if (!scales.empty()) {
            const Wire spaced = node("Min", {scaled_length(i, nearest_step(scales[axis - 2])), from - 1});
            places = chosen(node(boolean, "Equal", {from, to}), i, spaced);
        }
        y = node("Gather", {y, places}, {{"axis", axis}});
    }
    return y;
}

/// Linear interpolation along one axis of `x`, which has `rank`.
Wire blended(const Wire& x, int rank, int axis, double scale) {
    const Wire from = length_along(x, axis), to = scaled_length(from, scale), i = converted(counting(to), f64);
    const Wire spaced = node("Max", {(i + 0.5) * (1 / scale) - 0.5, constant(0, f64)});
    const Wire places = chosen(node(boolean, "Equal", {from, to}), i, spaced), below = converted(places, i64);
    const Wire beyond = before_axes(converted(places - converted(below, f64), x->dtype), rank - 1 - axis);
    const auto at = [&](const Wire& whole) {
        return node("Gather", {x, node("Min", {whole, from - 1})}, {{"axis", axis}});
    };
    const Wire first = at(below);
    return chosen(0 < beyond, first * (1 - beyond) + at(below + 1) * beyond, first);
}

Wire write_linear(const Applied& x) {
    const std::vector<double> scales = scales_of(x);
    const bool aligned = x.flag("align_corners");
    const NodeAttributes attributes{{"mode", "linear"},
                                    {"coordinate_transformation_mode", aligned ? "align_corners" : "half_pixel"}};
    if (scales.empty()) return node("Resize", {x[0], {}, {}, x.result}, attributes);
    const int rank = x.result.rank();
    if (aligned) {
        std::vector<Wire> sizes;
        for (int axis = 0; axis < rank; ++axis) {
            const Wire length = length_along(x[0], axis);
            sizes.push_back(before_axes(axis < 2 ? length : scaled_length(length, scales[axis - 2]), 1));
        }
        return node("Resize", {x[0], {}, {}, joined(std::move(sizes), 0)}, attributes);
    }
    if (runtimes_agree(scales)) return scaled_by(x[0], scales, attributes);
    Wire y = x[0];
    for (int axis = rank - 1; axis >= 2; --axis) y = blended(y, rank, axis, scales[axis - 2]);
    return y;
}

}  // namespace

Family resize_family() {
    return {"resizing",
            {{"Resize", 7,
              "antialias=0 axes cubic_coeff_a exclude_outside=0 extrapolation_value keep_aspect_ratio_policy=stretch "
              "mode nearest_mode coordinate_transformation_mode="
              "half_pixel|half_pixel_symmetric|pytorch_half_pixel|tf_half_pixel_for_nn|align_corners|asymmetric",
              run_resize, from_input(1)}},
            {{"resize_nearest", write_nearest}, {"resize_linear", write_linear}}};
}

}  // namespace ebb::detail::onnx
