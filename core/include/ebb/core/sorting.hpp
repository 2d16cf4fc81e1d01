#pragma once

// Ordering the elements of a tensor of any dtype. Equal elements keep their order, and a NaN is the greatest.
// Values are differentiable; positions are i64. An axis that is missing throws.

#include "ebb/core/tensor.hpp"

namespace ebb {

struct SortOptions {
    Index axis = -1;
    bool descending = false;
};

struct TopkOptions {
    Index axis = -1;
    bool largest = true;
};

/// `values` is `take_along(x, indices, axis)`.
struct Sorted {
    Tensor values, indices;
};

/// Each line along the axis in order, or only the positions that put it in order. The shape stays.
[[nodiscard]] Sorted sort(const Tensor& x, SortOptions options = {});
[[nodiscard]] Tensor argsort(const Tensor& x, SortOptions options = {});

/// The `k` largest or smallest of each line along the axis, the best first. Throws unless 0 <= k <= its length.
[[nodiscard]] Sorted topk(const Tensor& x, Index k, TopkOptions options = {});

/// What `unique_all` finds.
struct Unique {
    Tensor values;   ///< [distinct], ascending.
    Tensor inverse;  ///< In the shape of `x`: where each of its elements is among `values`.
    Tensor counts;   ///< [distinct]
};

/// The distinct elements of `x`, as an ascending vector. No NaN equals another. A value's gradient goes to the first
/// element that has it.
[[nodiscard]] Tensor unique(const Tensor& x);
[[nodiscard]] Unique unique_all(const Tensor& x);

}  // namespace ebb
