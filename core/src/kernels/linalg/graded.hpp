#pragma once

// For a graded matrix: one whose rows or columns differ in size by many digits. The usual factorisations make errors
// that are small against its largest entry, and so lose whatever its small rows decide. Matrices are row-major.

#include <cstdint>
#include <span>

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// Whether fewer than `needed` of these sizes are anywhere near the largest, although more are above zero.
bool is_graded(std::span<const double> sizes, Index needed);

/// If the rows of `a` [n, n] differ much, divides entry (i, j) by 2^(exponents[i] + exponents[n + j]) so that they and
/// the columns do not, and returns true. Otherwise the exponents are zeros.
bool equilibrate(double* a, std::int64_t* exponents, Index n);

// These work by plane rotations in extended precision, which keep each row's digits. They are several times slower.

/// a [m, n] = q [m, k] r [k, n], where k = min(m, n). The diagonal of r has either sign.
void qr_by_rotations(const double* a, double* q, double* r, Index m, Index n);

/// Overwrites a symmetric `a` [n, n] with its eigenvectors as rows, in the ascending order of `values`. False if they
/// do not converge.
bool eigensystem_by_rotations(double* a, double* values, Index n);

/// a [m, n] = u [m, n] diag(s) vh [n, n], where m >= n, with s descending. A column of `u` whose value is zero is left
/// zero. False if it does not converge.
bool svd_by_rotations(const double* a, double* u, double* s, double* vh, Index m, Index n);

}  // namespace ebb::detail
