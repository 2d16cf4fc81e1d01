#pragma once

#include <algorithm>
#include <utility>

#include "ebb/core/detail/kernels/simd.hpp"

namespace ebb::detail::EBB_SET::simd {

/// Every other unit of `a` and then of `b`, from the `first` on. Processors shuffle cheaply within 16 bytes, or whole
/// groups of 16: so the units of the first rounds are lanes within each group, and those of the rest are groups.
template <Index round, int first, class T>
EBB_INLINE Vec<T> every_other(Vec<T> a, Vec<T> b) {
    constexpr int lanes = Vec<T>::lanes, group = 16 / sizeof(T);
    constexpr int unit = round < group ? 1 : group, span = round < group ? group : lanes;
    constexpr auto source = [](int lane) {
        const int taken = (lane % span / unit * 2 + first) * unit + lane % unit;
        return lane / span * span + taken % span + taken / span * lanes;
    };
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
        return Vec<T>(__builtin_shufflevector(a.v, b.v, source(lane)...));
    }
    (std::make_integer_sequence<int, lanes>{});
}

/// Lanes 0, 2, 4 and so on, of `low` and then of `high`.
template <class T>
EBB_INLINE Vec<T> even_lanes(Vec<T> low, Vec<T> high) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    // GCC would take two permutations across the halves, which are slow on AMD's processors, and a blend.
    if constexpr (sizeof(T) == 4) {
        const __m256d pairs = _mm256_castps_pd(_mm256_shuffle_ps(low.v, high.v, 0b10001000));
        return _mm256_castpd_ps(_mm256_permute4x64_pd(pairs, 0b11011000));
    }
#endif
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
        return Vec<T>(__builtin_shufflevector(low.v, high.v, 2 * lane...));
    }
    (std::make_integer_sequence<int, Vec<T>::lanes>{});
}

/// Half of `a` and of `b`, from lane `first` on: a lane of each in turn.
template <Index first = 0, class T>
EBB_INLINE Vec<T> alternate_lanes(Vec<T> a, Vec<T> b) {
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
        return Vec<T>(__builtin_shufflevector(a.v, b.v, (first + lane / 2 + lane % 2 * Vec<T>::lanes)...));
    }
    (std::make_integer_sequence<int, Vec<T>::lanes>{});
}

/// Lane i of the result is the sum of the lanes of `rows[i]`.
template <Index round = 1, class T>
EBB_INLINE Vec<T> sum_each(Vec<T> (&rows)[Vec<T>::lanes]) {
    if constexpr (round == Vec<T>::lanes) {
        return rows[0];
    } else {
        EBB_UNROLL for (Index i = 0; i < Vec<T>::lanes / (2 * round); ++i) {
            const Vec<T> a = rows[2 * i], b = rows[2 * i + 1];
            rows[i] = every_other<round, 0>(a, b) + every_other<round, 1>(a, b);
        }
        return sum_each<2 * round>(rows);
    }
}

/// Transposes a square of vectors in registers. Each round swaps one bit of an element's row for one of its lane.
template <Index round = 1, class T>
EBB_INLINE void transpose(Vec<T> (&rows)[Vec<T>::lanes]) {
    constexpr Index lanes = Vec<T>::lanes;
    Vec<T> next[lanes];
    EBB_UNROLL for (Index i = 0; i < lanes / 2; ++i) {
        next[i] = every_other<round, 0>(rows[2 * i], rows[2 * i + 1]);
        next[i + lanes / 2] = every_other<round, 1>(rows[2 * i], rows[2 * i + 1]);
    }
    if constexpr (2 * round < lanes) transpose<2 * round>(next);
    EBB_UNROLL for (Index i = 0; i < lanes; ++i) rows[i] = next[i];
}

/// Writes the transpose of the row-major [rows, columns] matrix `from` to `to`. With `padded`, the rows of `to` have
/// room for whole vectors, and are filled up with copies of their last element.
template <bool padded = false, class T>
void transpose(const T* from, Index from_stride, Index rows, Index columns, T* to, Index to_stride) {
    constexpr Index lanes = Vec<T>::lanes;
    const auto transpose_rows = [=](Index row, Index height) __attribute__((always_inline)) {
        for_each_part<T>(
            0, columns, [=](auto part) __attribute__((always_inline)) {
                Vec<T> square[lanes];
                EBB_UNROLL for (Index i = 0; i < lanes; ++i) square[i] =
                    part.load(from + (row + std::min(i, height - 1)) * from_stride);
                transpose(square);
                EBB_UNROLL for (Index i = 0; i < lanes; ++i) {
                    if (i >= part.count) break;
                    T* place = to + (part.offset + i) * to_stride + row;
                    padded || height == lanes ? square[i].store(place) : square[i].store(place, height);
                }
            });
    };
    Index row = 0;
    for (; row + lanes <= rows; row += lanes) transpose_rows(row, lanes);
    if (row < rows) transpose_rows(row, rows - row);
}

}  // namespace ebb::detail::EBB_SET::simd
