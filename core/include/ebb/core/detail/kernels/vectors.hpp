#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// Loops on arrays of `count` doubles, for the modules' numerical methods.
struct VectorKernels {
    double (*dot)(const double* a, const double* b, Index count);

    /// y = keep y + take x.
    void (*mix)(double keep, double* y, double take, const double* x, Index count);
};

}  // namespace ebb::detail
