#include "ebb/core/detail/ops/windows.hpp"
#include "operators/operators.hpp"
#include "ops/reduction.hpp"

namespace ebb::detail::onnx {
namespace {

/// One axis of a `Resize`.
struct Stretching {
    Index from, to;
    double scale;
};

PoolVector<Stretching> stretchings_of(const Run& x) {
    PoolVector<Stretching> all;
    for (const Index length : x[0].shape()) all.push_back({length, length, 1});
    const Ints axes = x.node.get("axes", ints_of(axes_in_order(x[0].rank())));
    const bool by_size = x.has(3) && x[3].size() != 0;
    const Tensor wanted = cast(x[by_size ? 3 : 2], f64);
    if (wanted.shape() != Shape{axes.size()}) fail("expected {} sizes or scales, got {}", axes.size(), wanted.shape());
    for (std::size_t k = 0; k < axes.size(); ++k) {
        Stretching& axis = all[resolve_axis("axes", axes[k], x[0].shape())];
        const double given = value(wanted[k]), old = static_cast<double>(axis.from);
        const double length = by_size ? given : std::floor(old * given);
        if (length == old && (by_size || given == 1)) continue;
        if (!(length >= 1 && length <= 1 << 24) || axis.from == 0)
            fail("cannot resize a length of {} to {}", old, length);
        axis = {axis.from, static_cast<Index>(length), by_size ? given / old : given};
    }
    return all;
}

/// Where each new element lies among the old ones.
Tensor places_of(std::string_view frame, const Stretching& axis) {
    Tensor i = arange(axis.to, f64);
    const auto from = static_cast<double>(axis.from), to = static_cast<double>(axis.to);
    if (frame == "asymmetric") return i / axis.scale;
    if (axis.to == 1 && (frame == "align_corners" || frame == "pytorch_half_pixel")) return i;
    if (frame == "align_corners") return i * (from - 1) / (to - 1);
    return (i + 0.5) / axis.scale - 0.5 + (frame == "half_pixel_symmetric" ? (from - to / axis.scale) / 2 : 0);
}

Tensor resized_along(const Run& x, const Tensor& y, int along, const Stretching& axis) {
    const Tensor places = places_of(x.text("coordinate_transformation_mode", "half_pixel"), axis);
    const auto at = [&](const Tensor& whole) { return gather(y, cast(clamp(whole, 0, axis.from - 1), i64), along); };
    const std::string_view mode = x.text("mode", "nearest"), rounding = x.text("nearest_mode", "round_prefer_floor");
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
    const std::string_view mode = x.text("mode", "nearest"),
                           frame = x.text("coordinate_transformation_mode", "half_pixel");
    const bool floors = mode == "nearest" && frame == "asymmetric" && x.text("nearest_mode", "") == "floor";
    if (!floors && (mode != "linear" || frame == "asymmetric" || frame == "half_pixel_symmetric")) return std::nullopt;
    Resampling resampling{floors ? nearest : frame == "align_corners" ? linear_aligned : linear, axes, 1};
    for (int axis = 0; axis < x[0].rank(); ++axis) {
        const auto& [from, to, scale] = all[axis];
        if (scale != 1 && (axis < 2 || to == from || to == 1)) return std::nullopt;
        if (axis < 2) continue;
        resampling.output[most_spatial_axes - x[0].rank() + axis] = to;
        if (!x.has(3) || x[3].size() == 0) resampling.scales[most_spatial_axes - x[0].rank() + axis] = scale;
    }
    return resampling;
}

Tensor run_resize(const Run& x) {
    const PoolVector<Stretching> all = stretchings_of(x);
    for (const auto& [from, to, scale] : all) {
        if (x.text("coordinate_transformation_mode", "") != "align_corners") break;
        if (std::abs(static_cast<double>(from) * scale - static_cast<double>(to)) < 1e-4) continue;
        fail("runtimes disagree on align_corners where a length of {} times {} is not whole", from, scale);
    }
    if (const std::optional<Resampling> resampling = as_resampling(x, all)) return resample(x[0], *resampling);
    Tensor y = x[0];
    for (int axis = 0; axis < y.rank(); ++axis) {
        if (all[axis].scale != 1) y = resized_along(x, y, axis, all[axis]);
    }
    return y;
}

Wire write_resize(const Applied& x, NodeAttributes attributes) {
    if (!x.has("width_scale") || x.flag("align_corners"))
        return node("Resize", {x[0], {}, {}, x.result}, std::move(attributes));
    std::vector<double> scales{1, 1};
    for (const char* name : {"depth_scale", "height_scale", "width_scale"}) {
        if (x.has(name)) scales.push_back(x.number(name));
    }
    return node("Resize", {x[0], {}, tensor(scales)}, std::move(attributes));
}

}  // namespace

Family resize_family() {
    static constexpr const char* frame = "coordinate_transformation_mode";
    return {"resizing",
            {{"Resize", 11,
              "antialias=0 axes cubic_coeff_a exclude_outside=0 extrapolation_value keep_aspect_ratio_policy=stretch "
              "mode nearest_mode coordinate_transformation_mode="
              "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric",
              run_resize, from_input(1)}},
            {{"resize_nearest",
              [](const Applied& x) {
                  return write_resize(x, {{frame, "asymmetric"}, {"nearest_mode", "floor"}});
              }},
             {"resize_linear", [](const Applied& x) {
                  return write_resize(
                      x, {{"mode", "linear"}, {frame, x.flag("align_corners") ? "align_corners" : "half_pixel"}});
              }}}};
}

}  // namespace ebb::detail::onnx
