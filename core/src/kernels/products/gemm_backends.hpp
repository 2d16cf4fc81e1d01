#pragma once

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"

namespace ebb::detail {

/// The product that makes a block of c.
template <class... Types>
[[gnu::always_inline]] inline Product<Types...> block_of(Product<Types...> p, Index row, Index rows, Index column,
                                                         Index columns) {
    p.m = rows;
    p.n = columns;
    p.a = p.a.from(row, 0);
    p.b = p.b.from(0, column);
    p.c += row * p.c_stride + column;
    if (p.addend != nullptr) p.addend += row * p.addend_stride + column;
    return p;
}

/// The product of `count` terms of each sum, from `first` on. Later terms are added to what the first have left in c.
template <class... Types>
[[gnu::always_inline]] inline Product<Types...> terms_of(Product<Types...> p, Index first, Index count) {
    p.k = count;
    p.a = p.a.from(0, first);
    p.b = p.b.from(first, 0);
    if (first > 0) {
        p.addend = p.c;
        p.addend_stride = p.c_stride;
    }
    return p;
}

template <class T>
struct ProductKernels {
    /// Our own register-tiled kernel, on one thread. It has no set-up cost, and takes any shape.
    void (*tiled)(const Product<T>& product);
};

struct WideningKernels {
    /// For an `a` with few rows, which are contiguous, as are the columns of `b`. It reads `b` once, as it lies.
    void (*dot_products)(const Product<float, float, BFloat16>& product);
};

/// oneDNN's matmul primitive, on `thread_count()` threads. It takes no scale, and bf16 only if `has_fast_bf16()`.
template <class Operand>
void gemm_onednn(const Product<float, Operand>& product);

/// `count` products like `first`, whose contiguous arrays follow one another.
template <class... Types>
void gemm_batch(const Product<Types...>& first, Index count) {
    const Index m = first.m, n = first.n, k = first.k;
    parallel_for(m * n == 0 ? 0 : count, static_cast<double>(m * n * k) / 50 + 20, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            Product<Types...> one = first;
            one.a.data += i * m * k;
            one.b.data += i * k * n;
            one.c += i * m * n;
            gemm(one);
        }
    });
}

}  // namespace ebb::detail
