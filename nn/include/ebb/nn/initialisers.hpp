#pragma once

// Initialisers draw a weight of shape [out, in, ...]. Its fan-in is `in`, and its fan-out `out`, each times the size
// of the remaining axes. For another gain, multiply the result. They throw unless the dtype is f32 or f64, and all but
// `truncated_normal` throw for fewer than two axes.

#include "ebb/core/random.hpp"

namespace ebb {

/// What a layer's `.init` option takes: one of the functions below, or a lambda without captures.
using Initialiser = Tensor (*)(const Shape& shape, DType dtype, Rng& rng);

/// Variance 2 / (fan-in + fan-out).
Tensor glorot_uniform(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());
Tensor glorot_normal(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());

/// Variance 2 / fan-in, for relu.
Tensor kaiming_uniform(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());
Tensor kaiming_normal(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());

/// Variance 1 / fan-in, for selu.
Tensor lecun_uniform(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());
Tensor lecun_normal(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());

/// Seen as an [out, fan-in] matrix, it has orthonormal rows, or columns if those are fewer.
Tensor orthogonal(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());

/// Standard normal draws, drawn again until they lie within [-2, 2].
Tensor truncated_normal(const Shape& shape, DType dtype = f32, Rng& rng = default_rng());

/// `build()`, for a model that is about to be loaded: ebb's layers that are made inside it draw a weight only if it is
/// ever read. So those that `load` replaces cost neither time nor memory, and those that it skips are still drawn,
/// though with other numbers than without this.
template <std::invocable F>
auto with_lazy_weights(F&& build) {
    const detail::Scoped lazy(detail::thread_context.lazy_weights, true);
    return std::forward<F>(build)();
}

}  // namespace ebb
