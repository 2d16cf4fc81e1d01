#include "kernels/linalg/factorise.hpp"

#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/linalg/graded.hpp"
#include "kernels/linalg/lapack.hpp"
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
double leading_sign(const double* vector, Index n, Index stride = 1) {
    constexpr double margin = 1 + 1e-9;
    double largest = 0;
    for (Index i = 0; i < n * stride; i += stride) {
        if (std::abs(vector[i]) > margin * std::abs(largest)) largest = vector[i];
    }
    return largest < 0 ? -1 : 1;
}

/// The power of two that brings a size near 1, so that squares stay in range.
double unit_of(double size) { return std::ldexp(1.0, std::ilogb(std::max(size, std::numeric_limits<double>::min()))); }

bool has_graded_sizes(const Eigen::VectorXd& sizes, Index needed) {
    return is_graded({sizes.data(), static_cast<std::size_t>(sizes.size())}, needed);
}

using Columns = Eigen::Map<Eigen::MatrixXd>;

Eigen::VectorXd row_sizes(const Columns& a) {
    Eigen::VectorXd sizes = Eigen::VectorXd::Zero(a.rows());
    for (Index j = 0; j < a.cols(); ++j) sizes = sizes.cwiseMax(a.col(j).cwiseAbs());
    return sizes;
}
Eigen::VectorXd column_sizes(const Columns& a) { return a.cwiseAbs().colwise().maxCoeff().transpose(); }

/// From row-major [m, n] to column-major, or from column-major [n, m] to row-major.
void switch_order(const double* from, double* to, Index m, Index n) {
    constexpr Index band = 8;  // The doubles of a cache line.
    for (Index top = 0; top < m; top += band) {
        for (Index j = 0; j < n; ++j) {
            for (Index i = top; i < std::min(m, top + band); ++i) to[j * m + i] = from[i * n + j];
        }
    }
}

void scale_columns(double* a, const double* factors, Index m, Index n) {
    Columns(a, n, m).array().colwise() *= Eigen::Map<const Eigen::ArrayXd>(factors, n);
}

/// As `lu_in_place`, but it leaves `a` alone and returns 0 unless every pivot is a normal number: OpenBLAS skips the
/// step of a subnormal one.
int lu_by_lapack(double* a, std::int64_t* order, Index n) {
    const Scratch<double> factors(n * n);
    const Scratch<int> swaps(n);
    switch_order(a, factors.data(), n, n);
    lapack::getrf(factors.data(), swaps.data(), n);
    int sign = 1;
    std::iota(order, order + n, 0);
    for (Index i = 0; i < n; ++i) {
        if (!std::isnormal(factors[i * n + i])) return 0;
        if (swaps[i] - 1 != i) sign = -sign;
    }
    for (Index i = n; i-- > 0;) std::swap(order[i], order[swaps[i] - 1]);
    switch_order(factors.data(), a, n, n);
    return sign;
}

int lu_by_eigen(double* a, std::int64_t* order, Index n) {
    Eigen::Map<RowMajor> matrix(a, n, n);
    const Eigen::PartialPivLU<Eigen::Ref<RowMajor>> lu(matrix);
    std::copy_n(lu.permutationP().indices().data(), n, order);
    return static_cast<int>(lu.permutationP().determinant());
}

/// The square of the scale of each row and column of a symmetric matrix.
Eigen::VectorXd symmetric_sizes(const Columns& a) {
    Eigen::VectorXd sizes = column_sizes(a);
    const double largest = std::max(sizes.maxCoeff(), std::numeric_limits<double>::min());
    for (Index i = 0; i < a.rows(); ++i) {
        const double least = sizes[i] > 0 ? std::numeric_limits<double>::min() : 0;
        sizes[i] = std::max({std::abs(a(i, i)), sizes[i] / largest * sizes[i], least});
    }
    return sizes;
}

/// Fills `q` and `r`, unless the rows of `a` are graded. Scaling a column changes nothing but that column of r.
bool qr_by_reflections(const double* a, double* q, double* r, Index m, Index n) {
    const Index k = std::min(m, n);
    const Scratch<double> room(m * n), tau(k);
    switch_order(a, room.data(), m, n);
    Columns triangle(room.data(), m, n);
    Eigen::VectorXd units = column_sizes(triangle), sizes = Eigen::VectorXd::Zero(m);
    // Scaling or a reflection may flush an entry that is tiny beside its column, and then leaves the diagonal tiny too.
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
    lapack::geqrf(room.data(), tau.data(), m, n);
    if (has_tiny_entry && triangle.diagonal().cwiseAbs().minCoeff() < tiny) return false;
    for (Index i = 0; i < k; ++i) {
        std::fill_n(r + i * n, i, 0);
        for (Index j = i; j < n; ++j) r[i * n + j] = units[j] * triangle(i, j);
    }
    lapack::orgqr(room.data(), tau.data(), m, k);
    switch_order(room.data(), q, k, m);
    return true;
}

}  // namespace

int lu_in_place(double* a, std::int64_t* order, Index n) {
    if (n == 0) return 1;
    int sign = n >= thresholds.lapack_lu_rows ? lu_by_lapack(a, order, n) : 0;
    if (sign == 0) sign = lu_by_eigen(a, order, n);
    return has_vanishing_pivot(a, n) ? 0 : sign;
}

bool symmetric_eigensystem(const double* a, double* values, double* vectors, Index n) {
    if (n == 0) return true;
    const Scratch<double> room(n * n);
    switch_order(a, room.data(), n, n);
    for (Index i = 0; i < n * n; ++i) room[i] = 0.5 * room[i] + 0.5 * a[i];
    Columns symmetric(room.data(), n, n);
    const bool converged = has_graded_sizes(symmetric_sizes(symmetric), n)
                               ? eigensystem_by_rotations(room.data(), values, n)
                               : lapack::syevd(room.data(), values, n);
    if (!converged) return false;
    for (Index j = 0; j < n; ++j) symmetric.col(j) *= leading_sign(&room[j * n], n);
    switch_order(room.data(), vectors, n, n);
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
    const Index k = std::min(m, n);
    const Scratch<double> signs(k);
    for (Index j = 0; j < k; ++j) {
        signs[j] = r[j * n + j] < 0 ? -1 : 1;
        for (Index i = j; i < n; ++i) r[j * n + i] *= signs[j];
    }
    scale_columns(q, signs.data(), m, k);
}

ThinSvd::ThinSvd(Index m, Index n) : m_(m), n_(n), matrix_(m * n), numbers_(5 * n) {}

bool ThinSvd::find_values(const double* a, double* s) {
    const Index m = m_, n = n_;
    switch_order(a, matrix_.data(), m, n);
    Columns matrix(matrix_.data(), m, n);
    const Eigen::VectorXd sizes = column_sizes(matrix);
    is_graded_ = has_graded_sizes(sizes, n) || has_graded_sizes(row_sizes(matrix), n);
    if (is_graded_) {
        square_.resize(n * n);
        return svd_by_rotations(a, matrix_.data(), s, square_.data(), m, n);
    }

    const double unit = unit_of(sizes.maxCoeff());
    matrix *= 1 / unit;
    if (is_tall()) {
        lapack::geqrf(matrix_.data(), numbers(tau), m, n);
        square_.resize(n * n);
        for (Index j = 0; j < n; ++j) std::copy_n(&matrix_[j * m], j + 1, &square_[j * n]);
    }
    lapack::gebrd((is_tall() ? square_ : matrix_).data(), numbers(diagonal), numbers(upper), numbers(tau_q),
                  numbers(tau_p), is_tall() ? n : m, n);
    const Scratch<double> spent(n);
    std::copy_n(numbers(diagonal), n, s);
    std::copy_n(numbers(upper), n, spent.data());
    if (!lapack::bdsqr(s, spent.data(), n)) return false;
    for (Index j = 0; j < n; ++j) s[j] *= unit;
    return true;
}

bool ThinSvd::find_vectors(double* u, double* v) {
    const Index m = m_, n = n_;
    if (is_graded_) {
        thin_qr(matrix_.data(), u, v, m, n);  // to fill in the columns whose values are zero
        switch_order(square_.data(), v, n, n);
    } else {
        // LAPACK's column-major v^T is the row-major v.
        const Scratch<double> left(m * n), spent(2 * n);
        std::fill_n(left.data(), m * n, 0);
        std::copy_n(numbers(diagonal), 2 * n, spent.data());
        if (!lapack::bdsdc(spent.data(), &spent[n], left.data(), m, v, n)) return false;
        lapack::ormbr((is_tall() ? square_ : matrix_).data(), numbers(tau_q), numbers(tau_p), left.data(), m, v,
                      is_tall() ? n : m, n);
        if (is_tall()) lapack::ormqr(matrix_.data(), numbers(tau), left.data(), m, n);
        switch_order(left.data(), u, n, m);
    }
    const Scratch<double> signs(n);
    for (Index j = 0; j < n; ++j) signs[j] = leading_sign(v + j, n, n);
    scale_columns(u, signs.data(), m, n);
    scale_columns(v, signs.data(), n, n);
    return true;
}

}  // namespace ebb::detail
