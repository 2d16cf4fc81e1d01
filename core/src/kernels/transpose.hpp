#pragma once

#include <algorithm>
#include <utility>

#include "ebb/core/detail/simd.hpp"

namespace ebb::detail::simd {

/// Lanes `first`, `first + 2`, ... of `a` followed by `b`.
template <int first, class T>
EBB_INLINE Vec<T> every_other(Vec<T> a, Vec<T> b) {
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
        return Vec<T>(__builtin_shufflevector(a.v, b.v, (first + 2 * lane)...));
    }
    (std::make_integer_sequence<int, Vec<T>::lanes>{});
}

/// Lane i of the result is the sum of the lanes of `rows[i]`.
template <class T>
EBB_INLINE Vec<T> sum_each(Vec<T> (&rows)[Vec<T>::lanes]) {
#pragma GCC unroll 4
    for (Index count = Vec<T>::lanes / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
        for (Index i = 0; i < count; ++i) {
            rows[i] = every_other<0>(rows[2 * i], rows[2 * i + 1]) + every_other<1>(rows[2 * i], rows[2 * i + 1]);
        }
    }
    return rows[0];
}

/// Transposes a square of vectors in registers. Each round rotates the bits of an element's position by one.
template <class T>
EBB_INLINE void transpose(Vec<T> (&rows)[Vec<T>::lanes]) {
    constexpr Index lanes = Vec<T>::lanes;
#pragma GCC unroll 4
    for (Index round = 1; round < lanes; round *= 2) {
        Vec<T> next[lanes];
#pragma GCC unroll 8
        for (Index i = 0; i < lanes / 2; ++i) {
            next[i] = every_other<0>(rows[2 * i], rows[2 * i + 1]);
            next[i + lanes / 2] = every_other<1>(rows[2 * i], rows[2 * i + 1]);
        }
#pragma GCC unroll 16
        for (Index i = 0; i < lanes; ++i) rows[i] = next[i];
    }
}

/// Writes the transpose of the row-major [rows, columns] matrix `from` to `to`.
template <class T>
void transpose(const T* from, Index from_stride, Index rows, Index columns, T* to, Index to_stride) {
    constexpr Index lanes = Vec<T>::lanes;
    for (Index row = 0; row < rows; row += lanes) {
        const Index height = std::min(lanes, rows - row);
        for (Index column = 0; column < columns; column += lanes) {
            const Index width = std::min(lanes, columns - column);
            Vec<T> square[lanes];
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i) {
                square[i] = Vec<T>::load(from + (row + std::min(i, height - 1)) * from_stride + column, width);
            }
            transpose(square);
#pragma GCC unroll 16
            for (Index i = 0; i < lanes; ++i) {
                if (i < width) square[i].store(to + (column + i) * to_stride + row, height);
            }
        }
    }
}

}  // namespace ebb::detail::simd
