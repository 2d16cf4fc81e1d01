#pragma once

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// A matrix to read, with its rows or its columns contiguous: one of the strides is 1.
template <class T>
struct Matrix {
    const T* data;
    Index row_stride, column_stride;

    [[gnu::always_inline]] Matrix transposed() const { return {data, column_stride, row_stride}; }
    [[gnu::always_inline]] Matrix from(Index row, Index column) const {
        return {data + row * row_stride + column * column_stride, row_stride, column_stride};
    }
};

/// c = scale a b + addend, for `a` [m, k], `b` [k, n] and a row-major `c` [m, n] that overlaps neither.
template <class T>
struct Product {
    Index m, n, k;
    Matrix<T> a, b;
    T* c;
    Index c_stride;
    /// Null for none; with a stride of 0, a bias for every row; or `c` itself, with `c_stride`.
    const T* addend = nullptr;
    Index addend_stride = 0;
    T scale = 1;
};

/// Picks the kernel, and the number of threads, by the shape alone: a product repeats bit for bit.
void gemm(const Product<float>& product);
void gemm(const Product<double>& product);

/// Always on this thread and on our own kernel: for the tiles of a larger kernel, which are in the cache.
void gemm_tile(const Product<float>& product);
void gemm_tile(const Product<double>& product);

/// `count` products like `first`, whose contiguous arrays follow one another.
template <class T>
void gemm_batch(const Product<T>& first, Index count);

}  // namespace ebb::detail
