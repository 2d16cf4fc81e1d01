#pragma once

// The routines of LAPACK that ebb uses, under their own names. Matrices are column-major and have no gaps between
// their columns. Each call runs on this thread alone, and throws if OpenBLAS cannot be loaded.

#include "ebb/core/shape.hpp"

namespace ebb::detail::lapack {

/// LU of `a` [n, n]. Step i swapped row i with row `swaps[i]`, counted from 1.
void getrf(double* a, int* swaps, Index n);

/// Overwrites a symmetric `a` [n, n] with its eigenvectors. False if they do not converge.
bool syevd(double* a, double* values, Index n);

/// Overwrites `a` [m, n] with R and, below the diagonal and in `tau` [min(m, n)], the reflections that make Q.
void geqrf(double* a, double* tau, Index m, Index n);
/// Overwrites the first k such reflections, in `a` [m, k], with those columns of Q.
void orgqr(double* a, const double* tau, Index m, Index k);
/// c [m, n] = Q c, for the reflections in `a` [m, n].
void ormqr(double* a, const double* tau, double* c, Index m, Index n);

/// a [m, n] = Q B P^T, where m >= n and B has a `diagonal` and an `upper` one. The reflections stay in `a` and `tau`.
void gebrd(double* a, double* diagonal, double* upper, double* tau_q, double* tau_p, Index m, Index n);
/// u [m, n] = Q u and vt [n, n] = vt P^T, for those reflections.
void ormbr(double* a, const double* tau_q, const double* tau_p, double* u, Index u_stride, double* vt, Index m,
           Index n);

// These overwrite the `diagonal` of B with its singular values, and destroy `upper`. False if they do not converge.

bool bdsqr(double* diagonal, double* upper, Index n);
/// With the vectors, both [n, n].
bool bdsdc(double* diagonal, double* upper, double* u, Index u_stride, double* vt, Index n);

}  // namespace ebb::detail::lapack
