#pragma once

#include "ebb/core/detail/ops/apply.hpp"

namespace ebb::detail {

/// Adjacent axes, [first, last), and whether a reduction keeps them at length 1.
struct AxisRange {
    int first, last;
    bool keep = false;

    AxisSplit split(const Tensor& x) const { return split_at(x.shape(), first, last); }
    Shape reduced(const Tensor& x) const;
    void list(Attributes& attributes) const { attributes.add("first", first).add("last", last).add("keep", keep); }
};

inline AxisRange all_axes(const Tensor& x) { return {0, x.rank()}; }
inline AxisRange one_axis(const char* op, const Tensor& x, Index axis) {
    const int along = resolve_axis(op, axis, x.shape());
    return {along, along + 1};
}

/// `reduce(input, range)` for any `axes` of `x`, which are moved together first if they are not adjacent.
/// Throws, naming `op`, for an axis that is missing or named twice.
Tensor reduce_over(const char* op, const Tensor& x, const Axes& axes, bool keep_dims,
                   FunctionRef<Tensor(const Tensor&, AxisRange)> reduce);

/// `x` as [outer, length, inner], and a reduction of it as [outer, 1, inner].
inline Tensor as_lines(Tensor x, AxisSplit split) {
    return reshaped(std::move(x), {split.outer, split.length, split.inner});
}
inline Tensor beside_lines(Tensor y, AxisSplit split) { return reshaped(std::move(y), {split.outer, 1, split.inner}); }

/// A bit for each axis.
using AxisSet = unsigned char;

/// The axes of `to` along which an array of shape `from` is repeated to fill it.
AxisSet repeated_axes(const Shape& from, const Shape& to);

/// The adjoint of that: the sums of `x` over `axes`, which it keeps.
Tensor sum_repeats(Tensor x, AxisSet axes);

/// 0, 1, ... rank - 1.
Shape axes_in_order(int rank);

/// `permute`, for an order that is known to be valid.
Tensor reorder(const Tensor& x, const Shape& order);

}  // namespace ebb::detail
