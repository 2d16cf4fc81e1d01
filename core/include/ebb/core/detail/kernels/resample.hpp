#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// 1 / scale, raised past the rounding of the scale and of a product. So where i / scale is whole on paper, as 41 / 41
/// and 33 / 1.1 are, i times this rounds down to it.
constexpr double nearest_step(double scale) { return (1 + 0x1p-50) / scale; }

/// An element of a sparse matrix: position `to` gets `weight` times position `from`.
struct Share {
    Index to, from;
    double weight;
};

/// A sparse matrix by rows: those of position i are the shares from `edges[i]` to `edges[i + 1]`.
struct MixingMatrix {
    Index rows;
    const Index* edges;
    const Share* shares;
};

template <class T>
struct ResampleKernels {
    /// Multiplies the middle axis of `x` by the matrix, which gives [outer, rows, inner]. It may use threads.
    void (*mix_middle)(const MixingMatrix& mixing, const T* x, AxisSplit split, T* y);
};

}  // namespace ebb::detail
