#pragma once

// Triangular solves, and the factorisation and inverse that are made of them. All matrices are row-major doubles.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// One triangle of an [n, n] matrix, or the transpose of that triangle.
struct Triangle {
    const double* data;
    Index n;
    bool upper = false;
    bool transposed = false;
    bool unit_diagonal = false;  ///< The diagonal is taken to be ones, and is not read.
};

struct TriangularKernels {
    /// Solves triangle x = b, where `b` and `x` are [n, columns] and may be the same array.
    void (*solve)(const Triangle& triangle, const double* b, double* x, Index columns);

    /// Writes the lower Cholesky factor of (a + a^T) / 2, with zeros above it. Returns how many leading rows and
    /// columns of that matrix are positive definite to working precision: n on success. Clears `symmetric` if two
    /// mirrored entries of `a` differ in their first three digits, and perhaps if they differ less.
    Index (*cholesky)(const double* a, double* factor, Index n, bool& symmetric);

    /// Writes the inverse of L L^T, where L is the lower triangle of `factor`.
    void (*inverse_from_cholesky)(const double* factor, double* inverse, Index n);
};

}  // namespace ebb::detail
