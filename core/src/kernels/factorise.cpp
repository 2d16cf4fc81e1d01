#include "kernels/factorise.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <limits>
#include <unsupported/Eigen/MatrixFunctions>

#include "kernels/triangular.hpp"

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

/// A matrix over a power of two that brings its largest entry near 1, so that its squares stay in range.
struct Normalised {
    Normalised(const double* a, Index m, Index n) : matrix(Eigen::Map<const RowMajor>(a, m, n)) {
        unit = std::ldexp(1.0, std::ilogb(std::max(matrix.cwiseAbs().maxCoeff(), std::numeric_limits<double>::min())));
        matrix /= unit;
    }

    Eigen::MatrixXd matrix;
    double unit;
};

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
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(symmetric);
    if (solver.info() != Eigen::Success) return false;

    std::copy_n(solver.eigenvalues().data(), n, values);
    for (Index j = 0; j < n; ++j) {
        const double* column = solver.eigenvectors().data() + j * n;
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
    auto [triangle, unit] = Normalised(a, m, n);
    const Eigen::MatrixXd basis = orthogonalise(triangle);
    for (Index j = 0, k = basis.cols(); j < k; ++j) {
        const double sign = triangle(j, j) < 0 ? -1 : 1;
        for (Index i = 0; i < m; ++i) q[i * k + j] = sign * basis(i, j);
        for (Index i = 0; i < n; ++i) r[j * n + i] = i < j ? 0 : sign * unit * triangle(j, i);
    }
}

// Jacobi's method is accurate and quick to compile, but slow from a cold start. In the basis of the eigenvectors of
// a^T a, the triangle of `a` is nearly diagonal already. That basis need only be orthogonal: its errors are rotated
// out.
bool thin_svd(const double* a, double* u, double* s, double* v, Index m, Index n) {
    const auto [matrix, unit] = Normalised(a, m, n);
    const Eigen::MatrixXd transposed = matrix.transpose(), gram = transposed * matrix;
    if (!symmetric_eigensystem(gram.data(), s, v, n)) return false;
    const Eigen::MatrixXd basis = Eigen::Map<RowMajor>(v, n, n).rowwise().reverse();
    Eigen::MatrixXd triangle = matrix * basis;
    const Eigen::MatrixXd q = orthogonalise(triangle);

    const auto rotations = jacobi_svd(triangle);
    const Eigen::MatrixXd left = q * rotations.matrixU(), right = basis * rotations.matrixV();
    for (Index j = 0; j < n; ++j) {
        const double sign = leading_sign(right.data() + j * n, n);
        s[j] = unit * rotations.singularValues()[j];
        for (Index i = 0; i < m; ++i) u[i * n + j] = sign * left(i, j);
        for (Index i = 0; i < n; ++i) v[i * n + j] = sign * right(i, j);
    }
    return true;
}

// Eigen reads `a` as its transpose, whose exponential is the transposed one.
void matrix_exponential(const double* a, double* y, Index n) {
    if (n == 0) return;
    const Eigen::MatrixXd matrix = Eigen::Map<const Eigen::MatrixXd>(a, n, n), exponential = matrix.exp();
    std::copy_n(exponential.data(), n * n, y);
}

}  // namespace ebb::detail
