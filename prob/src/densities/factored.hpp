#pragma once

// Functions of a positive definite f64 `matrix` whose constant Cholesky `factor` is at hand. They are differentiable to
// any order, and far cheaper than differentiating the factorisation.

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

Tensor factored_inverse(const Tensor& matrix, const Tensor& factor);

/// `log_root`, which is half the log-determinant, as a function of the matrix.
Real factored_log_root(const Tensor& matrix, const Tensor& factor, double log_root);

Tensor symmetrised(const Tensor& matrix);

}  // namespace ebb::detail
