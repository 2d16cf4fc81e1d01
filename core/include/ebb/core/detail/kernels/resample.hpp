#pragma once

#include <cstdint>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// 1 / scale, raised past the rounding of the scale and of a product. So where i / scale is whole on paper, as 41 / 41
/// and 33 / 1.1 are, i times this rounds down to it.
constexpr double nearest_step(double scale) { return (1 + 0x1p-50) / scale; }

template <class T>
struct MixingTerm {
    Index from;
    T weight;
};

/// A sparse matrix by rows: position i gets the sum of the terms from `edges[i]` to `edges[i + 1]`, over `divisor`.
template <class T>
struct MixingMatrix {
    Index rows;
    const Index* edges;
    const MixingTerm<T>* terms;
    Index longest_row;
    T divisor;
};

template <class T>
struct ResampleKernels {
    /// Multiplies the middle axis of `x` by the matrix, which gives [outer, rows, inner].
    void (*mix_middle)(const MixingMatrix<T>& matrix, const T* x, AxisSplit split, T* y);

    /// Each element must round to a byte. Halves go to the even neighbour.
    void (*round_to_bytes)(const T* x, Index count, std::uint8_t* y);
};

}  // namespace ebb::detail
