#include "kernels/pooling.hpp"

#include "ebb/core/detail/track.hpp"
#include "ebb/core/detail/windows.hpp"

namespace ebb::detail {
namespace {

Pooling pooling_of(const Tensor& x, const Window& window) {
    const Size2d input(x.shape(-2), x.shape(-1));
    return {window, input, window.places(input), x.size() / input.area()};
}

/// A tensor like `x` whose planes have the size `plane`.
Tensor resized(const Tensor& x, Size2d plane) {
    Shape shape = x.shape();
    shape[-2] = plane.height;
    shape[-1] = plane.width;
    return uninitialised(shape, x.dtype());
}

/// The elements of `from` at the winners' positions, or the adjoint of that.
Tensor by_winners(const Pooling& pooling, const Tensor& winners, bool adjoint, const Tensor& from) {
    Tensor to = resized(from, adjoint ? pooling.input : pooling.output);
    with_float_type(from.dtype(), [&]<class T>(T) {
        const auto& kernels = tuned<PoolingKernels<T>>();
        (adjoint ? kernels.place : kernels.pick)(pooling, in<T>(winners), in<T>(from), out<T>(to));
    });
    if (auto node = track("max_pool's adjoint", to, from)) {
        node.rule([=](Backward& back, const Tensor& dy) { back.add(0, by_winners(pooling, winners, !adjoint, dy)); });
    }
    return to;
}

Tensor by_means(const Pooling& pooling, bool adjoint, const Tensor& from) {
    Tensor to = resized(from, adjoint ? pooling.input : pooling.output);
    with_float_type(from.dtype(), [&]<class T>(T) {
        const auto& kernels = tuned<PoolingKernels<T>>();
        (adjoint ? kernels.share_out : kernels.average)(pooling, in<T>(from), out<T>(to));
    });
    if (auto node = track(adjoint ? "mean_pool's adjoint" : "mean_pool", to, from)) {
        node.rule([=](Backward& back, const Tensor& dy) { back.add(0, by_means(pooling, !adjoint, dy)); });
    }
    return to;
}

}  // namespace

Tensor max_pool(const Tensor& x, const Window& window) {
    const Pooling pooling = pooling_of(x, window);
    // A window may reach into padding as large as the image, and its positions must still fit a winner.
    if (pooling.input.area() > Index{1} << 28)
        fail("max_pool: expected at most 2^28 pixels, got the shape {}", x.shape());
    Tensor y = resized(x, pooling.output);
    const bool tracked = is_tracked(x);
    Tensor winners = tracked ? resized(x, pooling.output) : Tensor{};
    with_float_type(x.dtype(), [&]<class T>(T) {
        tuned<PoolingKernels<T>>().find_maxima(pooling, in<T>(x), out<T>(y), tracked ? out<T>(winners) : nullptr);
    });
    if (auto node = track("max_pool", y, x)) {
        node.rule([=](Backward& back, const Tensor& dy) { back.add(0, by_winners(pooling, winners, true, dy)); });
    }
    return y;
}

Tensor mean_pool(const Tensor& x, const Window& window) { return by_means(pooling_of(x, window), false, x); }

}  // namespace ebb::detail
