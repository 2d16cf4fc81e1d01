#include "kernels/reductions/softmax.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {

using namespace detail;

namespace {

struct Softmax : AxisRange {
    const char* name = "softmax";
    bool logarithmic = false;
    /// A line without a finite largest element gives zeros, and not NaNs, as the derivatives of `logsumexp` do.
    bool as_slopes = false;
    Tensor y = {};

    void compute(Tensor& result, const Tensor& x) const {
        require_floating(name, x);
        const AxisSplit lines = split(x);
        with_float_type(x.dtype(), [&]<class T>(T) {
            const auto& kernels = tuned<SoftmaxKernels<T>>();
            if (logarithmic) return kernels.log_softmax(in<T>(x), lines, out<T>(result));
            const PoolVector<T> units(as_slopes ? lines.outer * lines.inner : 0, 1);
            kernels.softmax(in<T>(x), lines, units.empty() ? nullptr : units.data(), out<T>(result));
        });
    }
    void save(Needs, const Tensor& result, const Tensor&) { y = result; }

    void backward(Backward& back, const Tensor& dy) const {
        Tensor dx = is_unique(dy) ? stop_gradient(dy) : uninitialised_like(y, y.dtype());
        with_float_type(y.dtype(), [&]<class T>(T) {
            const auto& kernels = tuned<SoftmaxKernels<T>>();
            (logarithmic ? kernels.log_softmax_adjoint : kernels.softmax_adjoint)(in<T>(y), in<T>(dy), split(y),
                                                                                  out<T>(dx));
        });
        back.add(0, std::move(dx));
    }
    void backward_in_ops(Backward& back, const Tensor& adjoint) const {
        const Tensor p = as_lines(logarithmic ? exp(y) : y, split(y)), dy = as_lines(adjoint, split(y));
        const Tensor own = logarithmic ? dy : strong_product(dy, p);
        back.add(0, own - strong_product(p, sum(own, 1, {.keep_dims = true})));
    }
};

struct LogSumExp : AxisRange {
    static constexpr const char* name = "logsumexp";
    AxisSplit lines = {};
    Tensor x = {};

    Shape shape(const Tensor& input) const {
        require_floating(name, input);
        return reduced(input);
    }
    void compute(Tensor& y, const Tensor& input) {
        lines = split(input);
        with_float_type(y.dtype(),
                        [&]<class T>(T) { tuned<SoftmaxKernels<T>>().logsumexp(in<T>(input), lines, out<T>(y)); });
    }
    // Not the result, which at a large magnitude has rounded away what the derivatives depend on.
    void save(Needs, const Tensor&, const Tensor& input) { x = input; }

    void backward(Backward& back, const Tensor& dy) const {
        Tensor dx = uninitialised_like(x, x.dtype());
        with_float_type(
            x.dtype(), [&]<class T>(T) { tuned<SoftmaxKernels<T>>().softmax(in<T>(x), lines, in<T>(dy), out<T>(dx)); });
        back.add(0, std::move(dx));
    }
    void backward_in_ops(Backward& back, const Tensor& dy) const {
        const Tensor partials = apply(Softmax{{first, last}, "softmax", false, true}, x);
        back.add(0, strong_product(beside_lines(dy, lines), as_lines(partials, lines)));
    }
};

Tensor logsumexp_along(const Tensor& x, AxisRange axes) { return apply(LogSumExp{axes}, x); }

}  // namespace

Real logsumexp(const Tensor& x) { return logsumexp_along(x, all_axes(x))(); }
Tensor logsumexp(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return reduce_over("logsumexp", x, axes, options.keep_dims, &logsumexp_along);
}

Tensor softmax(const Tensor& x) { return softmax(x, -1); }
Tensor softmax(const Tensor& x, Index axis) { return apply(Softmax{one_axis("softmax", x, axis)}, x); }

Tensor log_softmax(const Tensor& x) { return log_softmax(x, -1); }
Tensor log_softmax(const Tensor& x, Index axis) {
    return apply(Softmax{one_axis("log_softmax", x, axis), "log_softmax", true}, x);
}

}  // namespace ebb
