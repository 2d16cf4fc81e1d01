#include "kernels/reductions/weighted_sum.hpp"

#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

/// A small state is written and read an element at a time, and a vector between those would stall on both.
constexpr Index most_taken_singly = 4;

template <class T>
void sum_weighted(const double* weights, const T* const* terms, Index term_count, Index count, T* y) {
    // The first term comes last: it is the state, to which the others are small changes.
    if (count <= most_taken_singly) {
        for (Index i = 0; i < count; ++i) {
            T total = 0;
            for (Index k = term_count; k-- > 0;) total += static_cast<T>(weights[k]) * terms[k][i];
            y[i] = total;
        }
        return;
    }
    simd::for_each_part<T>(0, count, [=](auto part) {
        simd::Vec<T> total = 0;
        for (Index k = term_count; k-- > 0;) total += weights[k] * part.load(terms[k]);
        part.store(y, total);
    });
}

template <class T>
void spread_weighted(const double* weights, const T* x, Index count, T* const* totals, Index total_count) {
    for (Index k = 0; k < total_count; ++k) {
        T* const total = totals[k];
        const auto weight = static_cast<T>(weights[k]);
        if (total == nullptr) continue;
        if (count <= most_taken_singly) {
            for (Index i = 0; i < count; ++i) total[i] += weight * x[i];
        } else {
            simd::for_each_part<T>(0, count,
                                   [=](auto part) { part.store(total, part.load(total) + weight * part.load(x)); });
        }
    }
}

template <class T>
T largest_ratio(const T* error, const T* a, const T* b, Index count, T absolute, T relative) {
    simd::Vec<T> largest = 0, poison = 0;
    simd::for_each_part<T>(0, count, [&](auto part) {
        const auto miss = abs(part.load(error)), before = abs(part.load(a)), after = abs(part.load(b));
        const auto ratio = miss / (absolute + relative * where(before > after, before, after));
        largest = where(ratio > largest, ratio, largest);
        poison += 0 * miss + 0 * after;
    });
    return largest_lane(largest) + sum_lanes(poison);
}

template <class T>
constexpr WeightedSumKernels<T> weighted_sum_kernels{sum_weighted, spread_weighted, largest_ratio};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(weighted_sum_kernels<float>)
EBB_PROVIDE(weighted_sum_kernels<double>)
