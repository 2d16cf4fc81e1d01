// Taylor's series of a / 2^k, squared k times. Sums and products alone give each entry its own digits, however the rows
// and columns are scaled. The solve in a Pade approximation would not.

#include "kernels/linalg/matrix_exponential.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail {
namespace {

using Entries = PoolVector<double>;

/// The series is summed in blocks of four terms. These are the largest norms for which 2, 3, 4 and 5 blocks are exact.
constexpr std::array<double, 4> series_reach{0.015, 0.2, 0.6, 1.2};

constexpr auto inverse_factorials = [] {
    std::array<double, 20> all{1};
    double factorial = 1;
    for (std::size_t k = 1; k < all.size(); ++k) all[k] = 1 / (factorial *= static_cast<double>(k));
    return all;
}();

Entries square_product(const Entries& a, const Entries& b, Index n) {
    Entries c(a.size());
    gemm(Product<double>{n, n, n, {a.data(), n, 1}, {b.data(), n, 1}, c.data(), n});
    return c;
}

/// The sum of the sizes of `count` entries, in a type in which it cannot overflow.
long double total_size(const double* entries, Index count, Index stride) {
    long double total = 0;
    for (Index i = 0; i < count; ++i) total += std::abs(entries[i * stride]);
    return total;
}

long double largest_row_sum(const Entries& a, Index n) {
    long double largest = 0;
    for (Index i = 0; i < n; ++i) largest = std::max(largest, total_size(&a[i * n], n, 1));
    return largest;
}

/// Multiplies entry (i, j) by 2^(e[j] - e[i]), so that each row is about as large as its column. Returns e.
PoolVector<Index> balance(Entries& a, Index n) {
    PoolVector<Index> exponents(n);
    for (bool changed = true; std::exchange(changed, false);) {
        for (Index i = 0; i < n; ++i) {
            // With the diagonal in both, an entry that is small beside it is left alone.
            const long double row = total_size(&a[i * n], n, 1), column = total_size(&a[i], n, n);
            if (row == 0 || column == 0) continue;
            const int shift = (std::ilogb(row) - std::ilogb(column)) / 3;
            if (shift == 0) continue;
            for (Index j = 0; j < n; ++j) {
                if (j == i) continue;
                a[i * n + j] = std::ldexp(a[i * n + j], -shift);
                a[j * n + i] = std::ldexp(a[j * n + i], shift);
            }
            exponents[i] += shift;
            changed = true;
        }
    }
    return exponents;
}

/// exp(a) - 1, by Horner's rule in the fourth power.
Entries series_less_one(const Entries& a, Index n, double norm) {
    const Index blocks =
        2 + (std::lower_bound(series_reach.begin(), series_reach.end() - 1, norm) - series_reach.begin());
    const Entries second = square_product(a, a, n), third = square_product(second, a, n);
    const Entries fourth = square_product(second, second, n);
    Entries total(a.size());
    for (Index block = blocks; block-- > 0;) {
        const double* weights = &inverse_factorials[4 * block];
        for (Index i = 0; i < n * n; ++i)
            total[i] += weights[3] * third[i] + weights[2] * second[i] + weights[1] * a[i];
        if (block == 0) break;
        for (Index i = 0; i < n; ++i) total[i * n + i] += weights[0];
        total = square_product(total, fourth, n);
    }
    return total;
}

/// (1 + x)^(2^count). A diagonal entry is kept both whole and less one, since either may hold digits that the other
/// lacks: a slow rate is lost beside 1, and so is what a fast one leaves.
Entries squared_repeatedly(Entries x, Index n, int count) {
    Entries whole(n), less_one(n);
    for (Index i = 0; i < n; ++i) {
        less_one[i] = std::exchange(x[i * n + i], 0);
        whole[i] = 1 + less_one[i];
    }
    for (; count > 0; --count) {
        Entries next = square_product(x, x, n);
        for (Index i = 0; i < n; ++i) {
            for (Index j = 0; j < n; ++j)
                next[i * n + j] += x[i * n + j] == 0 ? 0 : (whole[i] + whole[j]) * x[i * n + j];
        }
        for (Index i = 0; i < n; ++i) {
            const double round_trips = std::exchange(next[i * n + i], 0);
            less_one[i] = less_one[i] * (2 + less_one[i]) + round_trips;
            whole[i] = std::abs(less_one[i]) < 0.5 ? 1 + less_one[i] : whole[i] * whole[i] + round_trips;
            if (std::abs(less_one[i]) >= 0.5) less_one[i] = whole[i] - 1;
        }
        x = std::move(next);
    }
    for (Index i = 0; i < n; ++i) x[i * n + i] = whole[i];
    return x;
}

}  // namespace

void matrix_exponential(const double* a, double* y, Index n) {
    if (n == 0) return;
    Entries matrix(a, a + n * n);
    long double norm = largest_row_sum(matrix, n);
    PoolVector<Index> exponents;
    if (norm > 1000) {
        exponents = balance(matrix, n);
        norm = largest_row_sum(matrix, n);
    }
    const int squarings = norm <= series_reach.back() ? 0 : 1 + std::ilogb(norm / series_reach.back());
    const double shrinking = std::ldexp(1.0, -squarings);
    for (double& entry : matrix) entry *= shrinking;
    matrix = squared_repeatedly(series_less_one(matrix, n, static_cast<double>(norm * shrinking)), n, squarings);
    std::copy(matrix.begin(), matrix.end(), y);
    if (exponents.empty()) return;
    for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j < n; ++j) y[i * n + j] = std::scalbln(y[i * n + j], exponents[i] - exponents[j]);
    }
}

}  // namespace ebb::detail
