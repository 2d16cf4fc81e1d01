// Reductions made of other ops, which gives them their derivatives of every order.

#include <limits>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ops/reduction.hpp"
#include "storage.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr ReduceOptions keep{.keep_dims = true};

/// Runs `reduce` on the input as [outer, length, inner], for a result of outer times inner elements.
template <class Reduce>
Tensor along_middle(const char* op, const AxisReduction& reduction, Reduce reduce) {
    require_floating(op, reduction.input);
    const auto [outer, length, inner] = reduction.split;
    return with_shape(reduce(with_shape(reduction.input, {outer, length, inner})), reduction.result_shape);
}

/// Multiplies halves together. Nothing is divided, so zeros need no special case.
Tensor product_of(Tensor x) {
    if (x.shape(1) == 0) return ones({x.shape(0), x.shape(2)}, x.dtype());
    while (x.shape(1) > 1) {
        const Index length = x.shape(1), half = length / 2;
        Tensor pairs = slice(x, 1, 0, half) * slice(x, 1, half, 2 * half);
        x = length % 2 == 0 ? std::move(pairs) : concat({pairs, slice(x, 1, length - 1, length)}, 1);
    }
    return x;
}

/// The largest element as a constant, or `otherwise` where that is not finite.
Tensor finite_max(const Tensor& x, Index axis, double otherwise) {
    if (x.shape(axis) == 0) return sum(stop_gradient(x), axis, keep) + otherwise;
    Tensor largest = max(stop_gradient(x), axis, keep);
    with_float_type(x.dtype(), [&]<class T>(T) {
        for (T& element : largest.mutable_data<T>())
            element = std::isfinite(element) ? element : static_cast<T>(otherwise);
    });
    return largest;
}

Tensor norm_of(const Tensor& x) {
    // Squares may overflow or lose their low bits; only then is the scaling worth its passes.
    const bool narrow = x.dtype() == f32;
    Tensor squares;
    if (!nan_check_on.load(std::memory_order_relaxed)) {
        squares = sum(square(x), 1);
        if (all_true((squares > (narrow ? 1e-25 : 1e-280)) & isfinite(squares))) return sqrt(squares);
    }
    const Tensor largest = finite_max(abs(stop_gradient(x)), 1, 1), scale = where(largest == 0, 1, largest);
    return sqrt(sum(square(x / scale), 1, keep)) * scale;
}

Tensor variance_of(const AxisReduction& reduction, double correction) {
    const double freedom = std::max(0.0, static_cast<double>(reduction.split.length) - correction);
    return along_middle("variance", reduction,
                        [&](const Tensor& x) { return sum(square(x - mean(x, 1, keep)), 1) / freedom; });
}

}  // namespace

Real prod(const Tensor& x) { return along_middle("prod", AxisReduction(x), product_of)(); }
Tensor prod(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return along_middle("prod", {"prod", x, axes, options.keep_dims}, product_of);
}

Real norm(const Tensor& x) { return along_middle("norm", AxisReduction(x), norm_of)(); }
Tensor norm(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return along_middle("norm", {"norm", x, axes, options.keep_dims}, norm_of);
}

Real variance(const Tensor& x) { return variance(x, VarianceOptions{}); }
Real variance(const Tensor& x, VarianceOptions options) { return variance_of(AxisReduction(x), options.correction)(); }
Tensor detail::variance_over(const Tensor& x, const Axes& axes, VarianceOptions options) {
    return variance_of({"variance", x, axes, options.keep_dims}, options.correction);
}

}  // namespace ebb
