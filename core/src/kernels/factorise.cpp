#include "kernels/factorise.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <limits>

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
    // The sign is fixed so that it does not flip from one matrix to its neighbour. The margin keeps entries that tie,
    // as those of structured matrices do, from being ranked by their rounding errors.
    constexpr double margin = 1 + 1e-9;
    for (Index j = 0; j < n; ++j) {
        const double* column = solver.eigenvectors().data() + j * n;
        double largest = 0;
        for (Index i = 0; i < n; ++i) {
            if (std::abs(column[i]) > margin * std::abs(largest)) largest = column[i];
        }
        for (Index i = 0; i < n; ++i) vectors[i * n + j] = largest < 0 ? -column[i] : column[i];
    }
    return true;
}

}  // namespace ebb::detail
