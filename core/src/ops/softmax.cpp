#include "kernels/softmax.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ops/reduction.hpp"
#include "storage.hpp"

namespace ebb {

using namespace detail;

namespace {

AxisSplit lines_along(const char* op, const Tensor& x, Index axis) {
    require_floating(op, x);
    const int along = resolve_axis(op, axis, x.shape());
    return split_at(x.shape(), along, along + 1);
}

Tensor as_lines(const Tensor& x, AxisSplit split) { return with_shape(x, {split.outer, split.length, split.inner}); }

Tensor normalised(const Tensor& x, AxisSplit split, bool logarithmic, const Tensor* weights = nullptr) {
    Tensor y = uninitialised(x.shape(), x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) {
        const auto& kernels = tuned<SoftmaxKernels<T>>();
        logarithmic ? kernels.log_softmax(in<T>(x), split, out<T>(y))
                    : kernels.softmax(in<T>(x), split, weights != nullptr ? in<T>(*weights) : nullptr, out<T>(y));
    });
    if (auto node = track(logarithmic ? "log_softmax" : "softmax", y, x)) {
        node.rule([=](Backward& back, const Tensor& adjoint) {
            if (Backward::recording()) {
                const Tensor p = as_lines(logarithmic ? exp(y) : y, split), dy = as_lines(adjoint, split);
                const Tensor own = logarithmic ? dy : strong_product(dy, p);
                return back.add(0, own - strong_product(p, sum(own, 1, {.keep_dims = true})));
            }
            Tensor dx = uninitialised(y.shape(), y.dtype());
            with_float_type(y.dtype(), [&]<class T>(T) {
                const auto& kernels = tuned<SoftmaxKernels<T>>();
                (logarithmic ? kernels.log_softmax_adjoint : kernels.softmax_adjoint)(in<T>(y), in<T>(adjoint), split,
                                                                                      out<T>(dx));
            });
            back.add(0, std::move(dx));
        });
    }
    return y;
}

Tensor logsumexp_of(const AxisReduction& reduction) {
    const Tensor& x = reduction.input;
    const AxisSplit split = reduction.split;
    require_floating("logsumexp", x);
    Tensor y = uninitialised(reduction.result_shape, x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) { tuned<SoftmaxKernels<T>>().logsumexp(in<T>(x), split, out<T>(y)); });
    if (auto node = track("logsumexp", y, x)) {
        node.rule([=](Backward& back, const Tensor& dy) {
            if (!Backward::recording()) return back.add(0, normalised(x, split, false, &dy));
            const Tensor unit = ones(dy.shape(), dy.dtype()), p = as_lines(normalised(x, split, false, &unit), split);
            back.add(0, strong_product(with_shape(dy, {split.outer, 1, split.inner}), p));
        });
    }
    return y;
}

}  // namespace

Real logsumexp(const Tensor& x) { return logsumexp_of(AxisReduction(x))(); }
Tensor logsumexp(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return logsumexp_of({"logsumexp", x, axes, options.keep_dims});
}

Tensor softmax(const Tensor& x) { return softmax(x, -1); }
Tensor softmax(const Tensor& x, Index axis) { return normalised(x, lines_along("softmax", x, axis), false); }

Tensor log_softmax(const Tensor& x) { return log_softmax(x, -1); }
Tensor log_softmax(const Tensor& x, Index axis) { return normalised(x, lines_along("log_softmax", x, axis), true); }

}  // namespace ebb
