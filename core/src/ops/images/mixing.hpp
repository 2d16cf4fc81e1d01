#pragma once

// Resizing and mean pooling are linear, and treat each axis apart. So each is one sparse matrix for an axis, and its
// adjoint is the same with the matrices transposed.

#include "ebb/core/detail/kernels/window.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// An element of a sparse matrix: position `to` gets `weight` times position `from`.
struct Share {
    Index to, from;
    double weight;
};

/// A linear map between the planes of two images.
struct AxisMixing {
    Size3d input, output;
    std::array<PoolVector<Share>, most_spatial_axes> shares{};  ///< An axis without any stays as it is.
    double divisor = 1;                                         ///< Of each sum, so that a mean of equals is exact.

    AxisMixing transposed() &&;

    /// Fills `y` from `x`, which are both f32, f64 or u8. Bytes are mixed in f32, and rounded.
    void run(const Tensor& x, Tensor& y) const;
};

}  // namespace ebb::detail
