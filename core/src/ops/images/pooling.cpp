#include "kernels/images/pooling.hpp"

#include <algorithm>
#include <optional>

#include "ops/images/mixing.hpp"
#include "ops/images/windows.hpp"

namespace ebb::detail {
namespace {

/// A linear map from the planes of the input to those of the output, or its adjoint.
struct Pool {
    const char* name;
    Pooling pooling;
    bool adjoint = false;

    void list(Attributes& attributes) const {
        attributes.add("adjoint", adjoint);
        if (pooling.adaptive) {
            attributes.add("bins", pooling.output.after({}, pooling.window.axes));
        } else {
            list_window(pooling.window, attributes);
        }
    }
    Shape shape(const Tensor& x) const {
        return with_image_size(x, pooling.window.axes, adjoint ? pooling.input : pooling.output);
    }
};

/// It finds its winners when it first runs on a tracked tensor. From then on it is linear.
struct MaxPool : Pool {
    std::optional<Tensor> winners = {};

    void compute(Tensor& y, const Tensor& x) {
        with_float_type(x.dtype(), [&]<class T>(T) {
            const auto& kernels = tuned<PoolingKernels<T>>();
            if (winners) return (adjoint ? kernels.place : kernels.pick)(pooling, in<T>(*winners), in<T>(x), out<T>(y));
            if (is_tracked(x)) winners = uninitialised_like(y, y.dtype());
            kernels.find_maxima(pooling, in<T>(x), out<T>(y), winners ? out<T>(*winners) : nullptr);
        });
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, adjoint_of(*this, dy)); }
};

struct MeanPool : Pool {
    /// The matrix that sums the windows along an axis.
    PoolVector<Share> sums_along(int axis) const {
        const Window& window = pooling.window;
        PoolVector<Share> shares;
        if (window.size[axis] == 1 && pooling.input[axis] == pooling.output[axis]) return shares;
        for (Index i = 0; i < pooling.output[axis]; ++i) {
            const Index first = i * window.stride[axis] - window.before[axis];
            const Index end = std::min(first + window.size[axis], pooling.input[axis]);
            for (Index k = std::max<Index>(first, 0); k < end; ++k) shares.push_back({i, k, 1});
        }
        return shares;
    }
    void compute(Tensor& y, const Tensor& x) const {
        AxisMixing mixing{pooling.input, pooling.output, {sums_along(0), sums_along(1), sums_along(2)}};
        const auto count = static_cast<double>(pooling.window.size.volume());
        if (!adjoint) {
            mixing.divisor = count;
            return mixing.run(x, y);
        }
        // The adjoint has the larger result, so it spares that the division.
        const auto matrix =
            std::find_if(mixing.shares.begin(), mixing.shares.end(), [](auto& m) { return !m.empty(); });
        if (matrix != mixing.shares.end()) {
            for (Share& share : *matrix) share.weight /= count;
        }
        std::move(mixing).transposed().run(x, y);
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, adjoint_of(*this, dy)); }
};

Pooling pooling_of(const Tensor& x, const Window& window) {
    const Size3d input = Size3d::from(x.shape(), window.axes);
    return {window, input, window.places(input), x.size() / input.volume()};
}

Tensor largest(const char* name, const Tensor& x, const Pooling& pooling) {
    // A window may reach into padding as large as the image, and its positions must still fit a winner.
    if (pooling.input.volume() > Index{1} << 28) {
        fail("{}: expected at most 2^28 pixels, got the shape {}", name, x.shape());
    }
    return apply(MaxPool{{name, pooling}}, x);
}

}  // namespace

Tensor max_pool(const Tensor& x, const Window& window) { return largest("max_pool", x, pooling_of(x, window)); }

Tensor mean_pool(const Tensor& x, const Window& window) {
    return apply(MeanPool{{"mean_pool", pooling_of(x, window)}}, x);
}

Tensor adaptive_max_pool(const Tensor& x, int axes, Size3d bins) {
    Pooling pooling = pooling_of(x, {axes, 1, 1, 0, 0});
    pooling.output = bins;
    pooling.adaptive = true;
    return largest("adaptive_max_pool", x, pooling);
}

}  // namespace ebb::detail
