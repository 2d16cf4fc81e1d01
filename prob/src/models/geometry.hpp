#pragma once

// What supports and the distributions on them share.

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// How far an equality may be off: values that have been through f32 must pass.
inline constexpr double equality_tolerance = 1e-4;

inline bool is_one(double x) { return std::abs(x - 1) <= equality_tolerance; }

/// Throws, naming `owner` and `what`, unless `shape` is [n, n] with n > 0.
void require_square(const char* owner, const char* what, const Shape& shape);
/// Throws, naming `owner`, unless the value `x` has this shape.
void require_matrix(const char* owner, const Tensor& x, const Shape& shape);

/// Throws if one of the f64 `factors` [..., n, n] is upper triangular and not diagonal: only its diagonal would be
/// read.
void require_lower(const char* owner, const char* what, const Tensor& factors);

/// These take a square f64 matrix.
bool is_symmetric(const Tensor& matrix);
bool has_unit_diagonal(const Tensor& matrix);

/// The lower Cholesky factor as a constant, if the matrix is symmetric and positive definite.
std::optional<Tensor> factor_of(const Tensor& matrix);

/// The sum of the logarithms of the diagonal: half the log-determinant of what `factor` is the factor of.
Real log_diagonal(const Tensor& factor);

/// factor factor^T.
Tensor gram(const Tensor& factor);

}  // namespace ebb::detail
