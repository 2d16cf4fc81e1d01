#include "kernels/pooling.hpp"

#include <optional>

#include "ops/windows.hpp"

namespace ebb::detail {
namespace {

/// A linear map from the planes of the input to those of the output, or its adjoint.
struct Pool {
    const char* name;
    Pooling pooling;
    bool adjoint = false;

    Pool(const char* op, const Tensor& x, const Window& window)
        : name(op), pooling{window, {x.shape(-2), x.shape(-1)}, 0, 0} {
        pooling.output = window.places(pooling.input);
        pooling.planes = x.size() / pooling.input.area();
    }

    void list(Attributes& attributes) const { list_window(pooling.window, attributes.add("adjoint", adjoint)); }
    Shape shape(const Tensor& x) const {
        const Size2d plane = adjoint ? pooling.input : pooling.output;
        Shape result = x.shape();
        result[-2] = plane.height;
        result[-1] = plane.width;
        return result;
    }
};

template <class Op>
Tensor adjoint_of(Op op, const Tensor& dy) {
    op.adjoint = !op.adjoint;
    return apply(std::move(op), dy);
}

/// It finds its winners when it first runs on a tracked tensor. From then on it is linear.
struct MaxPool : Pool {
    using Pool::Pool;
    std::optional<Tensor> winners;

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
    using Pool::Pool;

    void compute(Tensor& y, const Tensor& x) const {
        with_float_type(x.dtype(), [&]<class T>(T) {
            const auto& kernels = tuned<PoolingKernels<T>>();
            (adjoint ? kernels.share_out : kernels.average)(pooling, in<T>(x), out<T>(y));
        });
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, adjoint_of(*this, dy)); }
};

}  // namespace

Tensor max_pool(const Tensor& x, const Window& window) {
    // A window may reach into padding as large as the image, and its positions must still fit a winner.
    if (x.shape(-2) * x.shape(-1) > Index{1} << 28) {
        fail("max_pool: expected at most 2^28 pixels, got the shape {}", x.shape());
    }
    return apply(MaxPool("max_pool", x, window), x);
}

Tensor mean_pool(const Tensor& x, const Window& window) { return apply(MeanPool("mean_pool", x, window), x); }

}  // namespace ebb::detail
