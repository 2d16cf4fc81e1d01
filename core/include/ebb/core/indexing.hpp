#pragma once

// Reading and writing parts of a tensor. Each costs what it touches, forward and backward, and takes every dtype.
// An index out of range throws an error that names it; negative indices are out of range.

#include "ebb/core/tensor.hpp"

namespace ebb {

/// Positions begin, begin + step, ... below `end` along `axis`. Throws unless 0 <= begin <= end <= length, step > 0.
[[nodiscard]] Tensor slice(const Tensor& x, Index axis, Index begin, Index end, Index step = 1);

/// Position `i` of the first axis, without that axis.
[[nodiscard]] Tensor row(const Tensor& x, Index i);

/// The positions `indices` (i64 or u8) along `axis`, which is replaced by the axes of `indices`.
[[nodiscard]] Tensor gather(const Tensor& x, const Tensor& indices, Index axis = 0);
[[nodiscard]] Tensor gather(const Tensor& x, const std::vector<Index>& indices, Index axis = 0);

/// PyTorch's `gather`: for each of `indices`, the element of `x` at its own place, but at that index along `axis`.
/// The result has the shape of `indices`. Throws unless they have the rank of `x`, and are no longer off `axis`.
[[nodiscard]] Tensor take_along(const Tensor& x, const Tensor& indices, Index axis);

/// The elements of `x` where the `boolean` mask holds, as a vector in row-major order. The two broadcast.
[[nodiscard]] Tensor masked_select(const Tensor& x, const Tensor& mask);

/// The positions along `axis` where the mask holds. Throws unless it is a `boolean` vector as long as that axis.
[[nodiscard]] Tensor masked_select(const Tensor& x, const Tensor& mask, Index axis);

/// Overwrite what `slice` and `row` would read with `values`, which broadcast to that shape.
void set_slice(Tensor& x, Index axis, Index begin, Index end, const Tensor& values);
void set_slice(Tensor& x, Index axis, Index begin, Index end, const Real& fill);
void set_row(Tensor& x, Index i, const Tensor& values);

/// `x` with `values` written, or added, where `gather` would read. Of two writes to one position the last wins.
/// `x = scatter(std::move(x), ...)` works in place.
[[nodiscard]] Tensor scatter(Tensor x, const Tensor& indices, const Tensor& values, Index axis = 0);
[[nodiscard]] Tensor scatter_add(Tensor x, const Tensor& indices, const Tensor& values, Index axis = 0);

/// Likewise where `take_along` would read: PyTorch's `scatter`. `values` broadcast to the shape of `indices`.
[[nodiscard]] Tensor put_along(Tensor x, const Tensor& indices, const Tensor& values, Index axis);
[[nodiscard]] Tensor put_along(Tensor x, const Tensor& indices, const Real& fill, Index axis);

namespace detail {

/// `gather` of the rows of a matrix, with a gradient that is kept as rows where that pays, or if `always_as_rows`.
/// The row `padding` gets none; -1 names no row.
Tensor look_up(const Tensor& table, const Tensor& indices, Index padding, bool always_as_rows);

/// The elements from `offset` on of `x`, in row-major order, as a tensor of `shape`. The caller checks the range.
Tensor segment(const Tensor& x, Index offset, const Shape& shape);

}  // namespace detail
}  // namespace ebb
