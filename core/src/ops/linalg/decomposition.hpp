#pragma once

// What the ops that take a matrix apart share.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ops/linalg/matrix.hpp"

namespace ebb::detail {

/// Throws, naming `op`, unless `a` is f32 or f64 and has two axes or more.
inline void require_matrices(const char* op, const Tensor& a) {
    require_floating(op, a);
    if (a.rank() < 2) fail("{}: expected a matrix, got shape {}", op, a.shape());
}

/// The leading axes of `a` [..., m, n], and then `last`.
inline Shape batch_of(const Tensor& a, const Shape& last) {
    Shape shape = batch_shape(a);
    for (const Index length : last) shape.push_back(length);
    return shape;
}

/// Of matrix `which` of an f64 batch.
inline bool is_finite_matrix(const Tensor& a, Index which) {
    const Index size = a.shape(-2) * a.shape(-1);
    const double* matrix = in<double>(a) + which * size;
    return std::all_of(matrix, matrix + size, [](double x) { return std::isfinite(x); });
}

inline void require_finite_matrix(const char* op, const Tensor& a, Index which) {
    if (!is_finite_matrix(a, which)) bad_matrix(op, a, which, "holds a NaN or an infinity");
}

/// [..., n] as [..., 1, n].
inline Tensor as_rows(const Tensor& values) { return unsqueeze(values, values.rank() - 1); }

/// The share of a matrix's size that its rounding to `dtype`, and a solver's work on `n` rows, leave in doubt.
inline double relative_resolution(DType dtype, Index n) {
    const double solver_error = 8 * static_cast<double>(n) * std::numeric_limits<double>::epsilon();
    return solver_error + (dtype == f32 ? std::numeric_limits<float>::epsilon() : 0);
}

/// Whether a gradient depends on the columns that a mask [..., 1, n] marks. A tracked adjoint that is zero here need
/// not be zero nearby.
inline bool reaches_columns(const Tensor& adjoint, const Tensor& marked) {
    return any_true(is_tracked(adjoint) ? marked : marked & (adjoint != 0));
}

/// `adjoint`, which is that of the sorted eigenvalues or singular `values` [..., n] of `a`, for their rule to use.
///
/// Their second derivative divides differences of the adjoint by those of the values. Where two values tie, that is a
/// limit which the tape cannot take, so a second derivative that depends on such a value throws `MatrixError`.
Tensor checked_at_ties(const char* op, const Tensor& adjoint, const Tensor& a, const Tensor& values, double resolution,
                       bool zero_ties);

}  // namespace ebb::detail
