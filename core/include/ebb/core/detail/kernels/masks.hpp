#pragma once

// Kernels that make or read masks, and integer arithmetic, on contiguous arrays of one length.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

enum class Comparison : unsigned char { equal, unequal, less, less_or_equal };

struct MaskKernels {
    void (*compare)(Comparison comparison, DType dtype, Index count, void* mask, const void* a, const void* b);

    void (*choose)(DType dtype, Index count, void* y, const void* mask, const void* a, const void* b);

    /// +, -, *, `maximum` or `minimum` of i64 elements, wrapping on overflow.
    void (*map_integers)(Function f, Index count, void* y, const void* a, const void* b);

    /// In f32 or f64: `x` held within the bounds; and `dy` wherever that left `x` as it was, and else zero.
    void (*clamp)(DType dtype, Index count, void* y, const void* x, const void* low, const void* high);
    void (*clamp_adjoint)(DType dtype, Index count, void* dx, const void* dy, const void* x, const void* y);
};

}  // namespace ebb::detail
