#pragma once

#include "ebb/core/bfloat16.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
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
template <class T, class A = T, class B = A>
struct Product {
    Index m, n, k;
    Matrix<A> a;
    Matrix<B> b;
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

/// With operands in bf16 the terms are exact, and are summed in f32.
void gemm(const Product<float, float, BFloat16>& product);
void gemm(const Product<float, BFloat16>& product);

/// Whether a product of these sizes is large enough to gain from operands in bf16.
bool gains_from_bf16(Index m, Index n, Index k);

/// A copy of a matrix in `float` or `BFloat16`, from the other.
template <class T>
class ConvertedMatrix {
public:
    using Other = std::conditional_t<std::is_same_v<T, float>, BFloat16, float>;

    ConvertedMatrix(Matrix<Other> from, Index rows, Index columns);
    operator Matrix<T>() const { return matrix_; }

private:
    Scratch<T> elements_;
    Matrix<T> matrix_;
};

/// Always on this thread and on our own kernel: for the tiles of a larger kernel, which are in the cache.
void gemm_tile(const Product<float>& product);
void gemm_tile(const Product<double>& product);

}  // namespace ebb::detail
