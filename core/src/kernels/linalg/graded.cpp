#include "kernels/linalg/graded.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

namespace ebb::detail {
namespace {

/// Its range holds the square of any double.
using Extended = long double;
using ExtendedMatrix = std::vector<Extended>;

constexpr int most_sweeps = 100;

struct PlaneRotation {
    /// The smaller of the turns that make [[pp, pq], [pq, qq]] diagonal.
    static PlaneRotation diagonalising(Extended pp, Extended pq, Extended qq) {
        const Extended gap = pp - qq, tangent = 2 * pq / (gap + std::copysign(std::hypot(gap, 2 * pq), gap));
        const Extended c = 1 / std::sqrt(1 + tangent * tangent);
        return {c, c * tangent};
    }

    void turn(Extended* p, Extended* q, Index count, Index stride = 1) const {
        for (Index at = 0; at < count * stride; at += stride) {
            const Extended first = p[at];
            p[at] = cosine * first + sine * q[at];
            q[at] = cosine * q[at] - sine * first;
        }
    }

    Extended cosine = 1, sine = 0;
};

/// Against its own row and column, and not against the whole matrix.
bool is_negligible_beside(Extended pq, Extended pp, Extended qq) {
    return std::abs(pq) <= std::numeric_limits<double>::epsilon() * std::sqrt(std::abs(pp)) * std::sqrt(std::abs(qq));
}

ExtendedMatrix extended_identity(Index m, Index n) {
    ExtendedMatrix identity(m * n);
    for (Index i = 0; i < std::min(m, n); ++i) identity[i * n + i] = 1;
    return identity;
}

/// Calls `rotate(p, q)` on all pairs, until it returns false for each.
bool sweep_pairs(Index n, const auto& rotate) {
    for (int sweep = 0; sweep < most_sweeps; ++sweep) {
        bool changed = false;
        for (Index p = 0; p < n; ++p) {
            for (Index q = p + 1; q < n; ++q) changed = rotate(p, q) || changed;
        }
        if (!changed) return true;
    }
    return false;
}

std::vector<Index> order_by(Index n, const auto& key) {
    std::vector<Index> order(n);
    std::iota(order.begin(), order.end(), Index{0});
    std::stable_sort(order.begin(), order.end(), [&](Index i, Index j) { return key(i) < key(j); });
    return order;
}

}  // namespace

bool is_graded(std::span<const double> sizes, Index needed) {
    // Rotations cost little on a small matrix. A large one gets them only where it would keep hardly a digit.
    const double least = *std::max_element(sizes.begin(), sizes.end()) * (needed <= 32 ? 1e-6 : 1e-12);
    const auto large = std::count_if(sizes.begin(), sizes.end(), [=](double size) { return size > least; });
    return large < needed && large < std::count_if(
                                         sizes.begin(), sizes.end(), [](double size) { return size > 0; });
}

bool equilibrate(double* a, std::int64_t* exponents, Index n) {
    const auto row_size = [=](Index i) {
        double size = 0;
        for (Index j = 0; j < n; ++j) size = std::max(size, std::abs(a[i * n + j]));
        return size;
    };
    std::fill_n(exponents, 2 * n, 0);
    double least = std::numeric_limits<double>::infinity(), most = 0;
    for (Index i = 0; i < n; ++i) {
        const double size = row_size(i);
        least = std::min(least, size);
        most = std::max(most, size);
    }
    if (least == 0 || most <= 1e6 * least) return false;
    if (!std::all_of(a, a + n * n, [](double x) { return std::isfinite(x); })) return false;

    for (Index i = 0; i < n; ++i) exponents[i] = std::ilogb(row_size(i));
    for (Index j = 0; j < n; ++j) {
        std::optional<std::int64_t> largest;
        for (Index i = 0; i < n; ++i) {
            if (a[i * n + j] == 0) continue;
            const std::int64_t exponent = std::ilogb(a[i * n + j]) - exponents[i];
            largest = std::max(largest.value_or(exponent), exponent);
        }
        const std::int64_t column = exponents[n + j] = largest.value_or(0);
        for (Index i = 0; i < n; ++i) a[i * n + j] = std::scalbln(a[i * n + j], -exponents[i] - column);
    }
    return true;
}

void qr_by_rotations(const double* a, double* q, double* r, Index m, Index n) {
    const Index k = std::min(m, n);
    ExtendedMatrix triangle(a, a + m * n), basis = extended_identity(m, k);
    std::vector<PlaneRotation> rotations(k * m);
    for (Index j = 0; j < k; ++j) {
        for (Index i = j + 1; i < m; ++i) {
            Extended *pivot = &triangle[j * n + j], *below = &triangle[i * n + j];
            if (*below == 0) continue;
            const Extended length = std::hypot(*pivot, *below);
            rotations[j * m + i] = {*pivot / length, *below / length};
            rotations[j * m + i].turn(pivot, below, n - j);
            *below = 0;
        }
    }
    for (Index j = k; j-- > 0;) {
        for (Index i = m; --i > j;) rotations[j * m + i].turn(&basis[i * k + j], &basis[j * k + j], k - j);
    }
    std::copy_n(basis.begin(), m * k, q);
    std::copy_n(triangle.begin(), k * n, r);
}

// Jacobi's method.
bool eigensystem_by_rotations(double* a, double* values, Index n) {
    ExtendedMatrix matrix(a, a + n * n), vectors = extended_identity(n, n);
    const auto at = [&](Index i, Index j) -> Extended& { return matrix[i * n + j]; };
    const bool converged = sweep_pairs(n, [&](Index p, Index q) {
        if (is_negligible_beside(at(p, q), at(p, p), at(q, q))) return false;
        const PlaneRotation rotation = PlaneRotation::diagonalising(at(p, p), at(p, q), at(q, q));
        rotation.turn(&at(p, 0), &at(q, 0), n);
        rotation.turn(&at(0, p), &at(0, q), n, n);
        rotation.turn(&vectors[p * n], &vectors[q * n], n);
        at(p, q) = at(q, p) = 0;
        return true;
    });
    const std::vector<Index> order = order_by(n, [&](Index i) { return at(i, i); });
    for (Index j = 0; j < n; ++j) {
        values[j] = static_cast<double>(at(order[j], order[j]));
        std::copy_n(&vectors[order[j] * n], n, a + j * n);
    }
    return converged;
}

// The same on a^T a, which is never formed: the columns of `a` are turned until they are orthogonal.
bool svd_by_rotations(const double* a, double* u, double* s, double* vh, Index m, Index n) {
    ExtendedMatrix columns(n * m), vectors = extended_identity(n, n);
    for (Index i = 0; i < m; ++i) {
        for (Index j = 0; j < n; ++j) columns[j * m + i] = a[i * n + j];
    }
    const auto inner = [&](Index p, Index q) {
        return std::inner_product(&columns[p * m], &columns[p * m] + m, &columns[q * m], Extended{0});
    };
    const bool converged = sweep_pairs(n, [&](Index p, Index q) {
        const Extended pp = inner(p, p), pq = inner(p, q), qq = inner(q, q);
        if (is_negligible_beside(pq, pp, qq) || static_cast<double>(std::sqrt(std::min(pp, qq))) == 0) return false;
        const PlaneRotation rotation = PlaneRotation::diagonalising(pp, pq, qq);
        rotation.turn(&columns[p * m], &columns[q * m], m);
        rotation.turn(&vectors[p * n], &vectors[q * n], n);
        return true;
    });
    ExtendedMatrix lengths(n);
    for (Index j = 0; j < n; ++j) lengths[j] = std::sqrt(inner(j, j));
    const std::vector<Index> order = order_by(n, [&](Index j) { return -lengths[j]; });
    for (Index j = 0; j < n; ++j) {
        const Index from = order[j];
        s[j] = static_cast<double>(lengths[from]);
        for (Index i = 0; i < m; ++i) {
            u[i * n + j] = s[j] == 0 ? 0 : static_cast<double>(columns[from * m + i] / lengths[from]);
        }
        std::copy_n(&vectors[from * n], n, vh + j * n);
    }
    return converged;
}

}  // namespace ebb::detail
