#pragma once

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// Writes the exponential of a finite, row-major `a` [n, n] to `y`.
void matrix_exponential(const double* a, double* y, Index n);

}  // namespace ebb::detail
