#include "kernels/linalg/factorise.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/linalg/graded.hpp"
#include "kernels/linalg/triangular.hpp"

namespace ebb::detail {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Whether some pivot is no larger than the rounding error of the sum that made it. Unlike a test against the largest
/// pivot, this does not mistake a badly scaled matrix for a singular one.
bool has_vanishing_pivot(const double* lu, Index n) {
    const double tolerance = static_cast<double>(n) * std::numeric_limits<double>::epsilon();
    for (Index k = 0; k < n; ++k) {
        double cancelled = 0;
        for (Index j = 0; j < k; ++j) cancelled += std::abs(lu[k * n + j] * lu[j * n + k]);
        const double pivot = std::abs(lu[k * n + k]);
        if (std::isfinite(pivot) && pivot <= tolerance * cancelled) return true;
    }
    return false;
}

/// The sign of the largest entry, by which a vector is turned so that it does not flip from one matrix to its
/// neighbour. The margin keeps entries that tie, as those of structured matrices do, from being ranked by rounding.
double leading_sign(const double* vector, Index n) {
    constexpr double margin = 1 + 1e-9;
    double largest = 0;
    for (Index i = 0; i < n; ++i) {
        if (std::abs(vector[i]) > margin * std::abs(largest)) largest = vector[i];
    }
    return largest < 0 ? -1 : 1;
}

/// The power of two that brings a size near 1, so that squares stay in range.
double unit_of(double size) { return std::ldexp(1.0, std::ilogb(std::max(size, std::numeric_limits<double>::min()))); }

bool has_graded_sizes(const Eigen::VectorXd& sizes, Index needed) {
    return is_graded({sizes.data(), static_cast<std::size_t>(sizes.size())}, needed);
}

Eigen::VectorXd row_sizes(const Eigen::MatrixXd& a) { return a.cwiseAbs().rowwise().maxCoeff(); }
Eigen::VectorXd column_sizes(const Eigen::MatrixXd& a) { return a.cwiseAbs().colwise().maxCoeff().transpose(); }

/// Overwrites a symmetric matrix with its eigenvectors.
bool eigensystem_by_reflections(Eigen::MatrixXd& symmetric, double* values) {
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(symmetric);
    if (solver.info() != Eigen::Success) return false;
    std::copy_n(solver.eigenvalues().data(), symmetric.rows(), values);
    symmetric = solver.eigenvectors();
    return true;
}

/// The square of the scale of each row and column of a symmetric matrix.
Eigen::VectorXd symmetric_sizes(const Eigen::MatrixXd& a) {
    Eigen::VectorXd sizes = column_sizes(a);
    const double largest = std::max(sizes.maxCoeff(), std::numeric_limits<double>::min());
    for (Index i = 0; i < a.rows(); ++i) {
        const double least = sizes[i] > 0 ? std::numeric_limits<double>::min() : 0;
        sizes[i] = std::max({std::abs(a(i, i)), sizes[i] / largest * sizes[i], least});
    }
    return sizes;
}

/// Overwrites `a` with R, and returns Q.
Eigen::MatrixXd orthogonalise(Eigen::MatrixXd& a) {
    const Index k = std::min(a.rows(), a.cols());
    const Eigen::HouseholderQR<Eigen::MatrixXd> factors(a);
    Eigen::MatrixXd q = Eigen::MatrixXd::Identity(a.rows(), k);
    factors.householderQ().applyThisOnTheLeft(q);
    a = factors.matrixQR().topRows(k).triangularView<Eigen::Upper>();
    return q;
}

auto jacobi_svd(const Eigen::MatrixXd& square) {
    constexpr int vectors = Eigen::ComputeFullU | Eigen::ComputeFullV;
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
    return Eigen::JacobiSVD<Eigen::MatrixXd, vectors | Eigen::NoQRPreconditioner>(square);
#else
    return Eigen::JacobiSVD<Eigen::MatrixXd, Eigen::NoQRPreconditioner>(square, vectors);
#endif
}

/// Fills `q` and `r`, unless the rows of `a` are graded. Scaling a column changes nothing but that column of r.
bool qr_by_reflections(const double* a, double* q, double* r, Index m, Index n) {
    const Index k = std::min(m, n);
    Eigen::MatrixXd triangle = Eigen::Map<const RowMajor>(a, m, n);
    Eigen::VectorXd units = column_sizes(triangle), sizes = Eigen::VectorXd::Zero(m);
    // A reflection takes for zeros the entries whose squares underflow, and then leaves the diagonal tiny too.
    constexpr double tiny = 1e-140;
    bool has_tiny_entry = false;
    for (Index j = 0; j < n; ++j) {
        units[j] = unit_of(units[j]);
        const double shrinking = 1 / units[j];
        for (Index i = 0; i < m; ++i) {
            if (triangle(i, j) == 0) continue;
            const double size = std::abs(triangle(i, j) *= shrinking);
            has_tiny_entry = has_tiny_entry || size < tiny;
            sizes[i] = std::max({sizes[i], size, tiny});
        }
    }
    if (has_graded_sizes(sizes, k)) return false;
    Eigen::Map<RowMajor>(q, m, k) = orthogonalise(triangle);
    if (has_tiny_entry && triangle.diagonal().cwiseAbs().minCoeff() < tiny) return false;
    for (Index j = 0; j < k; ++j) {
        for (Index i = 0; i < n; ++i) r[j * n + i] = units[i] * triangle(j, i);
    }
    return true;
}

// Jacobi's method is accurate and quick to compile, but slow from a cold start. In the basis of the eigenvectors of
// a^T a, the triangle of `a` is nearly diagonal already. That basis need only be orthogonal: its errors are rotated
// out.
bool svd_from_gram(Eigen::MatrixXd matrix, double* u, double* s, double* vh) {
    const Index m = matrix.rows(), n = matrix.cols();
    const double unit = unit_of(matrix.cwiseAbs().maxCoeff());
    matrix /= unit;
    const Eigen::MatrixXd transposed = matrix.transpose();
    Eigen::MatrixXd gram = transposed * matrix;
    if (!eigensystem_by_reflections(gram, s)) return false;
    const Eigen::MatrixXd basis = gram.rowwise().reverse();
    Eigen::MatrixXd triangle = matrix * basis;
    const Eigen::MatrixXd q = orthogonalise(triangle);

    const auto rotations = jacobi_svd(triangle);
    const Eigen::MatrixXd left = q * rotations.matrixU(), right = basis * rotations.matrixV();
    Eigen::Map<RowMajor>(u, m, n) = left;
    std::copy_n(right.data(), n * n, vh);
    for (Index j = 0; j < n; ++j) s[j] = unit * rotations.singularValues()[j];
    return true;
}

}  // namespace

int lu_in_place(double* a, std::int64_t* order, Index n) {
    if (n == 0) return 1;
    Eigen::Map<RowMajor> matrix(a, n, n);
    const Eigen::PartialPivLU<Eigen::Ref<RowMajor>> lu(matrix);
    if (has_vanishing_pivot(a, n)) return 0;
    std::copy_n(lu.permutationP().indices().data(), n, order);
    return static_cast<int>(lu.permutationP().determinant());
}

bool symmetric_eigensystem(const double* a, double* values, double* vectors, Index n) {
    if (n == 0) return true;
    Eigen::MatrixXd symmetric(n, n);
    for (Index j = 0; j < n; ++j) {
        for (Index i = 0; i < n; ++i) symmetric(i, j) = 0.5 * a[i * n + j] + 0.5 * a[j * n + i];
    }
    const bool converged = has_graded_sizes(symmetric_sizes(symmetric), n)
                               ? eigensystem_by_rotations(symmetric.data(), values, n)
                               : eigensystem_by_reflections(symmetric, values);
    if (!converged) return false;
    for (Index j = 0; j < n; ++j) {
        const double* column = symmetric.data() + j * n;
        const double sign = leading_sign(column, n);
        for (Index i = 0; i < n; ++i) vectors[i * n + j] = sign * column[i];
    }
    return true;
}

// Complete pivoting gives P a Q = L D U with no entry of L or U above 1, so all that is singular about `a` is in D.
int diagonalise(const double* a, double* left, double* pivots, double* right, Index n) {
    if (n == 0) return 1;
    const Eigen::FullPivLU<Eigen::MatrixXd> lu(Eigen::MatrixXd(Eigen::Map<const RowMajor>(a, n, n)));
    RowMajor factors = lu.matrixLU();
    std::fill_n(left, n * n, 0);
    std::fill_n(right, n * n, 0);
    for (Index i = 0; i < n; ++i) {
        pivots[i] = factors(i, i);
        for (Index j = i + 1; j < n && pivots[i] != 0; ++j) factors(i, j) /= pivots[i];
        left[lu.permutationP().indices()[i] * n + i] = 1;
        right[i * n + lu.permutationQ().indices()[i]] = 1;
    }
    const auto solve = tuned<TriangularKernels>().solve;
    solve({.data = factors.data(), .n = n, .unit_diagonal = true}, left, left, n);
    solve({.data = factors.data(), .n = n, .upper = true, .transposed = true, .unit_diagonal = true}, right, right, n);
    for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j < i; ++j) std::swap(right[i * n + j], right[j * n + i]);
    }
    return static_cast<int>(lu.permutationP().determinant() * lu.permutationQ().determinant());
}

void thin_qr(const double* a, double* q, double* r, Index m, Index n) {
    if (!qr_by_reflections(a, q, r, m, n)) qr_by_rotations(a, q, r, m, n);
    for (Index j = 0, k = std::min(m, n); j < k; ++j) {
        if (r[j * n + j] >= 0) continue;
        for (Index i = 0; i < m; ++i) q[i * k + j] = -q[i * k + j];
        for (Index i = j; i < n; ++i) r[j * n + i] = -r[j * n + i];
    }
}

bool thin_svd(const double* a, double* u, double* s, double* v, Index m, Index n) {
    Eigen::MatrixXd matrix = Eigen::Map<const RowMajor>(a, m, n);
    RowMajor vh(n, n);
    if (has_graded_sizes(row_sizes(matrix), n) || has_graded_sizes(column_sizes(matrix), n)) {
        RowMajor left(m, n);
        if (!svd_by_rotations(a, left.data(), s, vh.data(), m, n)) return false;
        thin_qr(left.data(), u, v, m, n);  // to fill in the columns whose values are zero
    } else if (!svd_from_gram(std::move(matrix), u, s, vh.data())) {
        return false;
    }
    for (Index j = 0; j < n; ++j) {
        const double sign = leading_sign(vh.data() + j * n, n);
        for (Index i = 0; i < m; ++i) u[i * n + j] *= sign;
        for (Index i = 0; i < n; ++i) v[i * n + j] = sign * vh(j, i);
    }
    return true;
}

}  // namespace ebb::detail
