#pragma once

// Recurrences along the middle of f32 or f64 arrays, carried in double precision. They may use threads.

#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// y[i] = x[i] y[i - 1].
void running_product(DType dtype, const void* x, AxisSplit lines, void* y);

/// h[i] = b[i] + a[i] h[i - 1]; or reversed, h[i] = b[i] + a[i + 1] h[i + 1]. A zero beats an infinity or a NaN.
void linear_scan(DType dtype, const void* a, const void* b, AxisSplit lines, bool reversed, void* h);

}  // namespace ebb::detail
