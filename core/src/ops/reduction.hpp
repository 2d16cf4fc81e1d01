#pragma once

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// Any reduction as one over the middle of [outer, length, inner].
struct AxisReduction {
    /// Over everything.
    explicit AxisReduction(Tensor x);
    /// Throws, naming `op`, for an axis that is missing or named twice.
    AxisReduction(const char* op, Tensor x, const Axes& axes, bool keep_dims);

    Tensor input;  ///< Transposed, if the axes were not adjacent.
    AxisSplit split;
    Shape result_shape;
};

/// `permute`, for an order that is known to be valid.
Tensor reorder(const Tensor& x, const Shape& order);

}  // namespace ebb::detail
