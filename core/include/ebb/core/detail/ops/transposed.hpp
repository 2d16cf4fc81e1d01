#pragma once

// A large transpose is put off, since a product can read the matrices as they lie.

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// `permute`, for an order that is known to be valid, which is put off where it only swaps the last two axes.
Tensor reorder_lazily(const Tensor& x, const Shape& order);

/// An operand of a product: `tensor`, with its last two axes swapped if `transposed`.
struct Laid {
    Tensor tensor;
    bool transposed;
};

/// `x` in the layout that costs no copy, forward or backward.
Laid as_laid(const Tensor& x);

}  // namespace ebb::detail
