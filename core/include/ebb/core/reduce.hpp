#pragma once

// Reductions. Over everything they give a `Real`; over axes, a tensor without those axes. An axis that is missing or
// named twice throws. Sums are accumulated in blocks and in double precision, so they do not drift with length.

#include "ebb/core/tensor.hpp"

namespace ebb {

namespace detail {
/// Leads an options struct that a braced list of axes could otherwise initialise.
enum class ByName {};
}  // namespace detail

struct ReduceOptions {
    bool keep_dims = false;  ///< Keep each reduced axis, with length 1.
};

struct VarianceOptions {
    detail::ByName by_name{};
    double correction = 1;  ///< Divide by the count less this, as PyTorch does; 0 gives the mean square deviation.
    bool keep_dims = false;
};

struct NormalizeOptions {
    Index axis = -1;
    double eps = 1e-12;  ///< A smaller norm counts as this much.
};

struct CosineSimilarityOptions {
    Index axis = -1;
    double eps = 1e-8;  ///< Likewise, for each operand.
};

namespace detail {
Tensor variance_over(const Tensor& x, const Axes& axes, VarianceOptions options);
}

/// Masks and integers count as numbers: their sum over axes is i64, and their mean f64.
Real sum(const Tensor& x);
Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options = {});
Real mean(const Tensor& x);
Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options = {});

/// The product. Its gradient is right where elements are zero, too.
Real prod(const Tensor& x);
Tensor prod(const Tensor& x, const Axes& axes, ReduceOptions options = {});

/// A NaN wins, and ties share the gradient evenly. These throw where there is no element to choose.
Real max(const Tensor& x);
Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options = {});
Real min(const Tensor& x);
Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options = {});

/// The position of the first extreme or NaN: in row-major order, or as an i64 tensor of positions along `axis`.
Index argmax(const Tensor& x);
Tensor argmax(const Tensor& x, Index axis);
Index argmin(const Tensor& x);
Tensor argmin(const Tensor& x, Index axis);

/// The sum of squared deviations from the mean, over the count less `correction`.
Real variance(const Tensor& x);
Real variance(const Tensor& x, VarianceOptions options);
template <class = void>  // loses ties, since GCC 12 would take {.correction = 0} for a list of axes
Tensor variance(const Tensor& x, const Axes& axes, VarianceOptions options = {}) {
    return detail::variance_over(x, axes, options);
}

/// The Euclidean norm, safe from overflow. Its gradient at the origin is zero.
Real norm(const Tensor& x);
Tensor norm(const Tensor& x, const Axes& axes, ReduceOptions options = {});

/// `x` over its Euclidean norm along the axis. The shape stays. Throws for a negative `eps`.
[[nodiscard]] Tensor normalize(const Tensor& x, NormalizeOptions options = {});

/// The cosine of the angle between `a` and `b`, which broadcast, along the axis. That axis is dropped.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, CosineSimilarityOptions options = {});

/// log(sum(exp(x))), safe from overflow. Of nothing but -inf it is -inf, with a zero gradient.
Real logsumexp(const Tensor& x);
Tensor logsumexp(const Tensor& x, const Axes& axes, ReduceOptions options = {});

/// Along the last axis, or the one given. The shape stays.
Tensor softmax(const Tensor& x);
Tensor softmax(const Tensor& x, Index axis);
Tensor log_softmax(const Tensor& x);
Tensor log_softmax(const Tensor& x, Index axis);

/// Running sums and products along `axis`. The shape stays.
Tensor cumsum(const Tensor& x, Index axis = 0);
Tensor cumprod(const Tensor& x, Index axis = 0);

/// Whether some, or every, element is not zero.
bool any_true(const Tensor& x);
bool all_true(const Tensor& x);

}  // namespace ebb
