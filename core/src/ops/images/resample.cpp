// Resizing and adaptive means, as a sparse matrix for each axis.

#include "ebb/core/detail/kernels/resample.hpp"

#include <algorithm>

#include "kernels/images/pooling.hpp"
#include "ops/images/mixing.hpp"
#include "ops/images/windows.hpp"

namespace ebb::detail {
namespace {

/// Adds the weights of a triangle that peaks at `centre`, cut off at the ends of the axis, and scaled to sum to 1.
void add_triangle(PoolVector<Share>& shares, Index to, double centre, double reach, Index length) {
    const Index begin = std::max<Index>(static_cast<Index>(std::floor(centre - reach)) + 1, 0);
    const Index end = std::min(static_cast<Index>(std::ceil(centre + reach)), length);
    const auto height = [&](Index k) { return reach - std::abs(static_cast<double>(k) - centre); };
    double total = 0;
    for (Index k = begin; k < end; ++k) total += height(k);
    for (Index k = begin; k < end; ++k) shares.push_back({to, k, height(k) / total});
}

/// The matrix that takes `length` elements along one of the three axes to their new number.
PoolVector<Share> shares_along(const Resampling& resampling, int axis, Index length) {
    using enum Resampling::Kind;
    const Index count = resampling.output[axis];
    const auto ratio = [](Index a, Index b) { return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b); };
    const double step = resampling.kind == linear_aligned ? ratio(length - 1, count - 1)
                        : resampling.scales[axis] != 0    ? 1 / resampling.scales[axis]
                                                          : ratio(length, count);
    PoolVector<Share> shares;
    for (Index i = 0; i < count; ++i) {
        const auto place = static_cast<double>(i);
        if (resampling.kind == mean) {
            const Bin bin = even_bin(i, count, length);
            for (Index k = bin.begin; k < bin.end; ++k) shares.push_back({i, k, ratio(1, bin.end - bin.begin)});
        } else if (resampling.kind == nearest) {
            const double scale = resampling.scales[axis];
            const Index from = scale == 0 ? i * length / count : static_cast<Index>(place * nearest_step(scale));
            shares.push_back({i, std::min(from, length - 1), 1});
        } else if (resampling.kind == antialiased) {
            add_triangle(shares, i, (place + 0.5) * step - 0.5, std::max(step, 1.0), length);
        } else {
            const double at = std::clamp(resampling.kind == linear ? (place + 0.5) * step - 0.5 : place * step, 0.0,
                                         static_cast<double>(length - 1));
            const double below = std::floor(at), beyond = at - below;
            shares.push_back({i, static_cast<Index>(below), 1 - beyond});
            if (beyond != 0) shares.push_back({i, static_cast<Index>(below) + 1, beyond});
        }
    }
    return shares;
}

struct Resample {
    const char* name;
    Resampling resampling;
    Size3d input;
    bool adjoint = false;

    void list(Attributes& attributes) const {
        attributes.add("adjoint", adjoint).add("size", resampling.output.after({}, resampling.axes));
        attributes.add("align_corners", resampling.kind == Resampling::Kind::linear_aligned);
        constexpr std::array names{"depth_scale", "height_scale", "width_scale"};
        for (int axis = 0; axis < most_spatial_axes; ++axis) {
            if (resampling.scales[axis] != 0) attributes.add_number(names[axis], resampling.scales[axis]);
        }
    }

    Shape shape(const Tensor& x) const {
        return with_image_size(x, resampling.axes, adjoint ? input : resampling.output);
    }
    void compute(Tensor& y, const Tensor& x) const {
        if (y.size() == 0) return;
        AxisMixing mixing{input, resampling.output};
        for (int axis = 0; axis < most_spatial_axes; ++axis) {
            if (input[axis] != resampling.output[axis])
                mixing.shares[axis] = shares_along(resampling, axis, input[axis]);
        }
        (adjoint ? std::move(mixing).transposed() : std::move(mixing)).run(x, y);
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, adjoint_of(*this, dy)); }
};

}  // namespace

Tensor resample(const Tensor& x, const Resampling& resampling) {
    const char* name = resampling.kind == Resampling::Kind::mean          ? "adaptive_mean_pool"
                       : resampling.kind == Resampling::Kind::nearest     ? "resize_nearest"
                       : resampling.kind == Resampling::Kind::antialiased ? "resize_antialiased"
                                                                          : "resize_linear";
    return apply(Resample{name, resampling, Size3d::from(x.shape(), resampling.axes)}, x);
}

}  // namespace ebb::detail
