#include "kernels/weighted_sum.hpp"

#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

template <class T>
void sum_weighted(const double* weights, const T* const* terms, Index term_count, Index count, T* y) {
    simd::for_each_part<T>(0, count, [=](auto part) {
        // The first term comes last: it is the state, to which the others are small changes.
        simd::Vec<T> total = 0;
        for (Index k = term_count; k-- > 0;) total += weights[k] * part.load(terms[k]);
        part.store(y, total);
    });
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
constexpr WeightedSumKernels<T> weighted_sum_kernels{sum_weighted, largest_ratio};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(weighted_sum_kernels<float>)
EBB_PROVIDE(weighted_sum_kernels<double>)
