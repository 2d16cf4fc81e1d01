// Resizing and adaptive means are linear, and treat each axis apart. So each is one sparse matrix for an axis, and its
// adjoint is the same with the matrices transposed.

#include "ebb/core/detail/kernels/resample.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/images/pooling.hpp"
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

/// `x` with its axis `along` multiplied by a matrix of `rows` rows.
Tensor mixed(const Tensor& x, int along, Index rows, const PoolVector<Share>& shares) {
    PoolVector<Index> edges(rows + 1);
    for (const Share& share : shares) ++edges[share.to];
    std::partial_sum(edges.begin(), edges.end(), edges.begin());
    PoolVector<Share> by_rows(shares.size());
    for (auto share = shares.rbegin(); share != shares.rend(); ++share) by_rows[--edges[share->to]] = *share;

    Shape shape = x.shape();
    shape[along] = rows;
    Tensor y = uninitialised(shape, x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) {
        tuned<ResampleKernels<T>>().mix_middle({rows, edges.data(), by_rows.data()}, in<T>(x),
                                               split_at(x.shape(), along, along + 1), out<T>(y));
    });
    return y;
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

    Tensor result(const Tensor& x) const {
        const Size3d from = adjoint ? resampling.output : input, to = adjoint ? input : resampling.output;
        if (from == to) return duplicate(x);
        element_count(with_image_size(x, resampling.axes, to));  // throws before a matrix of that size is made
        Tensor y = x;
        for (int turn = 0; turn < most_spatial_axes; ++turn) {
            // The last axis is mixed without vectors, so its turn comes while the image is smallest.
            const int axis = to.width > from.width ? most_spatial_axes - 1 - turn : turn;
            if (from[axis] == to[axis]) continue;
            PoolVector<Share> shares = shares_along(resampling, axis, input[axis]);
            if (adjoint) {
                for (Share& share : shares) std::swap(share.to, share.from);
            }
            y = mixed(y, x.rank() - most_spatial_axes + axis, to[axis], shares);
        }
        return y;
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
