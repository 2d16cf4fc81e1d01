#pragma once

// Softmax and its kin along the middle of [outer, length, inner], for floats and doubles. They may use threads.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

template <class T>
struct SoftmaxKernels {
    /// With `weights`, [outer, inner], each line is multiplied by its own, and an exact zero beats an infinity. That
    /// makes it the adjoint of `logsumexp`.
    void (*softmax)(const T* x, AxisSplit split, const T* weights, T* y);
    void (*log_softmax)(const T* x, AxisSplit split, T* y);
    /// `y` is [outer, inner].
    void (*logsumexp)(const T* x, AxisSplit split, T* y);

    /// From the result `y`. `dx` may be `dy`.
    void (*softmax_adjoint)(const T* y, const T* dy, AxisSplit split, T* dx);
    void (*log_softmax_adjoint)(const T* y, const T* dy, AxisSplit split, T* dx);
};

}  // namespace ebb::detail
