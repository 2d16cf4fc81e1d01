#pragma once

// Ops that move or convert elements. They take every dtype.

#include <span>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// The same elements in another shape, in constant time. One length may be -1. Throws if the sizes differ.
[[nodiscard]] Tensor reshape(Tensor x, const Shape& shape);

/// Adds an axis of length 1 at `axis`, or removes one. `squeeze` throws if its length is not 1.
[[nodiscard]] Tensor unsqueeze(Tensor x, Index axis);
[[nodiscard]] Tensor squeeze(Tensor x, Index axis);

/// Swaps the last two axes, or the two given. With fewer than two axes the first form returns `x`.
/// A swap of the last two that only `matmul` or `einsum` reads costs no copy, forward or backward.
[[nodiscard]] Tensor transpose(const Tensor& x);
[[nodiscard]] Tensor transpose(const Tensor& x, Index axis_a, Index axis_b);

/// Axis i of the result is axis `order[i]` of `x`. Throws unless `order` names each axis once.
[[nodiscard]] Tensor permute(const Tensor& x, const Axes& order);

/// Repeats `x` to fill `shape`. Throws unless it broadcasts to exactly that.
[[nodiscard]] Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// Joins tensors along an axis that they have. Throws for none, or unless the dtypes and other axes agree.
[[nodiscard]] Tensor concat(std::span<const Tensor> parts, Index axis = 0);
[[nodiscard]] inline Tensor concat(std::initializer_list<Tensor> parts, Index axis = 0) {
    return concat(std::span(parts), axis);
}

/// Joins tensors of one shape along a new axis.
[[nodiscard]] Tensor stack(std::span<const Tensor> parts, Index axis = 0);
[[nodiscard]] inline Tensor stack(std::initializer_list<Tensor> parts, Index axis = 0) {
    return stack(std::span(parts), axis);
}

/// A vector of `Real`s. It is f64 unless told, since they are doubles.
[[nodiscard]] Tensor stack(std::span<const Real> elements, DType dtype = f64);
[[nodiscard]] inline Tensor stack(std::initializer_list<Real> elements, DType dtype = f64) {
    return stack(std::span(elements), dtype);
}

/// Undoes `concat`: cuts `x` along `axis` into `count` equal parts, or into parts of the given lengths.
/// Throws unless the count divides the length of that axis, or the lengths add up to it.
[[nodiscard]] std::vector<Tensor> split(const Tensor& x, Index count, Index axis = 0);
[[nodiscard]] std::vector<Tensor> split(const Tensor& x, std::span<const Index> lengths, Index axis = 0);
[[nodiscard]] inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<Index> lengths, Index axis = 0) {
    return split(x, std::span(lengths), axis);
}

/// `x` in another dtype; differentiable between f32 and f64. To an integer it rounds towards zero, and throws for a
/// NaN or a value that does not fit. To `boolean`, whatever is not zero is true. To `bf16` it rounds to the nearest,
/// and throws for a tensor that is being differentiated, whose gradient would be lost.
[[nodiscard]] Tensor cast(const Tensor& x, DType dtype);

namespace detail {

/// `x` in the dtype that arithmetic on it is done in.
inline Tensor computable(const Tensor& x) { return cast(x, computed_as(x.dtype())); }

/// The adjoint of broadcasting: sums `x` down to `shape`.
Tensor sum_to(Tensor x, const Shape& shape);

}  // namespace detail
}  // namespace ebb
