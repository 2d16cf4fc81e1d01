#pragma once

// Factorisations, by LAPACK and Eigen. Matrices are row-major doubles, [n, n] unless said.

#include <cstdint>
#include <vector>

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

/// a [m, n] = u [m, n] diag(s) v^T, where m >= n > 0, with s descending. The values take under half of the time, so
/// the vectors are a second step. Each is false if it does not converge.
class ThinSvd {
public:
    ThinSvd(Index m, Index n);
    bool find_values(const double* a, double* s);
    bool find_vectors(double* u, double* v);

private:
    enum Numbers { diagonal, upper, tau, tau_q, tau_p };
    double* numbers(Numbers which) { return &numbers_[which * n_]; }
    /// Then it is quicker to work on the triangle of a QR factorisation.
    bool is_tall() const { return m_ >= 2 * n_; }

    Index m_, n_;
    bool is_graded_ = false;
    /// LAPACK's reflections: [m, n], and [n, n] if it is tall. For a graded matrix, u and v^T themselves.
    std::vector<double> matrix_, square_;
    std::vector<double> numbers_;
};

}  // namespace ebb::detail
