#include "ebb/nn/resize.hpp"

#include "ebb/core/detail/base/require.hpp"
#include "images/sliding.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

Resampling::Kind resampling_kind(const char* layer, const ResizeOptions& options) {
    if (options.mode == Interpolation::linear) {
        return options.align_corners ? Resampling::Kind::linear_aligned : Resampling::Kind::linear;
    }
    if (options.align_corners) fail("{}: expected linear interpolation with align_corners, got nearest", layer);
    return Resampling::Kind::nearest;
}

}  // namespace

Tensor resize(const Tensor& x, const Lengths& size, const ResizeOptions& options) {
    checked_lengths("resize", size);
    const int axes = spatial_axes([] { return std::string("resize"); }, x, size.rank());
    return resample(x, {resampling_kind("resize", options), axes, size_from(size, axes)});
}

Upsample::Upsample(std::initializer_list<double> scales, const ResizeOptions& options)
    : scales_(scales), options_(options) {
    if (scales_.empty() || std::ssize(scales_) > most_spatial_axes) {
        fail("Upsample: expected one to three scales, got {}", scales_.size());
    }
    for (const double scale : scales) require_positive("Upsample", "scale", scale);
    resampling_kind("Upsample", options);
}

Tensor Upsample::operator()(const Tensor& x) const {
    const int count = static_cast<int>(scales_.size()), axes = spatial_axes([&] { return label(); }, x, count);
    Resampling resampling{resampling_kind("Upsample", options_), axes, Size3d::from(x.shape(), axes)};
    for (int i = 0; i < axes; ++i) {
        const int axis = most_spatial_axes - axes + i;
        const double scale = resampling.scales[axis] = scales_[i % count];
        const double length = std::floor(static_cast<double>(resampling.output[axis]) * scale);
        if (length < 1 || length > size_limit) {
            layer_failed(label(), nullptr,
                         fmt::format("expected new lengths from 1 to {}, got {} from an input of shape {}", size_limit,
                                     length, x.shape()));
        }
        resampling.output[axis] = static_cast<Index>(length);
    }
    return resample(x, resampling);
}

std::string Upsample::label() const {
    std::string scales;
    for (const double scale : scales_) scales += fmt::format("{}{}", scales.empty() ? "" : ", ", scale);
    return fmt::format("Upsample{{{}{}{}}}", scales_.size() == 1 ? scales : "{" + scales + "}",
                       options_.mode == Interpolation::linear ? ", linear" : "",
                       options_.align_corners ? ", align corners" : "");
}

}  // namespace ebb
