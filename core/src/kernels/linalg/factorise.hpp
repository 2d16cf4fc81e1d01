#pragma once

// What comes from Eigen, in one file so that it is compiled once. Matrices are row-major doubles, [n, n] unless said.

#include <cstdint>

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// Overwrites `a` with L below the diagonal, whose own is ones, and U: row i of `a` is row `order[i]` of L U.
/// Returns the sign of that permutation, or 0 if `a` is singular to working precision.
int lu_in_place(double* a, std::int64_t* order, Index n);

/// The eigenvalues of (a + a^T) / 2 in ascending order, and its eigenvectors as columns. False if they do not converge.
bool symmetric_eigensystem(const double* a, double* values, double* vectors, Index n);

/// Finds `left` and `right` with left a right = diag(pivots), whatever the rank of `a`. Returns the product of their
/// determinants, which is 1 or -1.
int diagonalise(const double* a, double* left, double* pivots, double* right, Index n);

/// a [m, n] = q [m, k] r [k, n], where k = min(m, n) > 0. The diagonal of r is not negative.
void thin_qr(const double* a, double* q, double* r, Index m, Index n);

/// a [m, n] = u [m, n] diag(s) v^T, where m >= n > 0, with s descending. False if it does not converge.
bool thin_svd(const double* a, double* u, double* s, double* v, Index m, Index n);

}  // namespace ebb::detail
