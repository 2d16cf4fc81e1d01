#pragma once

// The factorisations that come from Eigen. All matrices are row-major doubles, [n, n].

#include <cstdint>

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// Overwrites `a` with L below the diagonal, whose own is ones, and U: row i of `a` is row `order[i]` of L U.
/// Returns the sign of that permutation, or 0 if `a` is singular to working precision.
int lu_in_place(double* a, std::int64_t* order, Index n);

/// The eigenvalues of (a + a^T) / 2 in ascending order, and its eigenvectors as columns. False if they do not converge.
bool symmetric_eigensystem(const double* a, double* values, double* vectors, Index n);

}  // namespace ebb::detail
