#pragma once

// Linear algebra on f32 and f64 tensors, differentiable to any order. A matrix is [n, n], or a batch of them
// [..., n, n] where the comment says so. Factorisations and solves compute in f64, whatever the dtype.

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// A matrix that is singular, is not positive definite, or otherwise has no answer to what was asked of it.
class MatrixError : public Error {
public:
    using Error::Error;
};

/// The inner product of two vectors of one length.
Real dot(const Tensor& a, const Tensor& b);

/// The [m, n] matrix of a[i] b[j], for vectors of lengths m and n.
Tensor outer(const Tensor& a, const Tensor& b);

/// The diagonal of a matrix, which need not be square; or, given a vector, the matrix with that diagonal.
Tensor diag(const Tensor& x);

/// The sum of the diagonal of a matrix.
Real trace(const Tensor& a);

/// `a` [..., m, n] with zeros above, or below, the diagonal on which column - row = `diagonal`.
Tensor tril(const Tensor& a, Index diagonal = 0);
Tensor triu(const Tensor& a, Index diagonal = 0);

/// The lower triangular L with L L^T = a, for `a` [..., n, n]. The gradient is symmetric.
/// Throws `MatrixError` unless `a` is symmetric, and positive definite to working precision.
Tensor cholesky(const Tensor& a);

struct TriangularOptions {
    /// Which triangle to read, whatever the other holds. Unless it is given, `a` must be lower triangular.
    std::optional<bool> upper = std::nullopt;
    bool transposed = false;  ///< Solve with the transpose of that triangle.
};

/// The x with a x = b, in the shape of `b`: a vector [n], or columns [..., n, k]. Leading axes broadcast.
/// Throws `MatrixError` if `a` [..., n, n] is singular to working precision.
Tensor solve(const Tensor& a, const Tensor& b);

/// The same for one triangle of `a`; the other gets a zero gradient. Throws `MatrixError` for a zero on the diagonal,
/// and for entries in the other triangle if `.upper` is not given or the one that it names is empty.
Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options = {});

/// The inverse of `a` [..., n, n]. Throws `MatrixError` if it is singular to working precision.
Tensor inverse(const Tensor& a);

/// The logarithm of the determinant of one matrix. Throws `MatrixError` if it is singular, or the determinant negative.
Real logdet(const Tensor& a);

/// A determinant as sign exp(log_abs), from `slogdet`.
struct SignedLogdet {
    Tensor sign;     ///< [...]: 1 or -1.
    Tensor log_abs;  ///< [...]: the logarithm of the determinant's magnitude.
};

/// The determinants of `a` [..., n, n], of either sign. Throws `MatrixError` for a singular matrix.
SignedLogdet slogdet(const Tensor& a);

/// The determinant of one matrix; NaN unless it is finite. A singular matrix gives 0, and has its first and second
/// derivatives like any other. A third throws `MatrixError` there.
Real det(const Tensor& a);

/// The same for each matrix of `a` [..., n, n], as [...].
Tensor batch_det(const Tensor& a);

/// The matrix exponential of `a` [..., n, n]. A matrix that is not finite gives NaNs.
Tensor expm(const Tensor& a);

/// a = vectors diag(values) vectors^T, from `eigh`.
struct Eigensystem {
    Tensor values;   ///< [..., n], ascending.
    Tensor vectors;  ///< [..., n, n], as orthonormal columns. The largest entry of each is positive.
};

/// The eigendecomposition of `a` [..., n, n]. Throws `MatrixError` unless `a` is symmetric and finite.
/// An eigenvector of a repeated eigenvalue has no derivative: a gradient that needs one throws `MatrixError`, and so
/// does a second derivative that depends on such a value.
Eigensystem eigh(const Tensor& a);

/// a = q r, from `qr`.
struct QrFactors {
    Tensor q;  ///< [..., m, k], with orthonormal columns.
    Tensor r;  ///< [..., k, n], upper triangular, with no negative entry on its diagonal.
};

/// a = q r, for `a` [..., m, n] and k = min(m, n). Throws `MatrixError` unless `a` is finite.
/// The factors have no derivative unless the first k columns are independent: a gradient then throws `MatrixError`.
QrFactors qr(const Tensor& a);

/// a = u diag(s) vh, from `svd`.
struct SvdFactors {
    Tensor u;   ///< [..., m, k], with orthonormal columns.
    Tensor s;   ///< [..., k], descending, and not negative.
    Tensor vh;  ///< [..., k, n], with orthonormal rows.
};

/// a = u diag(s) vh, for `a` [..., m, n] and k = min(m, n). The largest entry of each row of `vh` is positive; if
/// m < n, that of each column of `u`. Throws `MatrixError` unless `a` is finite, and from a gradient that needs a
/// vector with no derivative: one of a repeated value, or, of a zero value, the one whose sign is not fixed. A second
/// derivative that depends on a repeated value throws too, or on a zero one unless `a` is square.
SvdFactors svd(const Tensor& a);

namespace detail {

/// `solve_triangular` with the lower triangle of `factor`, and no look at the upper.
Tensor solve_lower(const Tensor& factor, const Tensor& b, bool transposed = false);

/// The inverse of L L^T from the lower triangle of `factor` [..., n, n], in a third of the work of two solves.
Tensor inverse_from_cholesky(const Tensor& factor);

}  // namespace detail
}  // namespace ebb
