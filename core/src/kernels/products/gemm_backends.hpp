#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"

namespace ebb::detail {

/// The product that makes a block of c.
template <class T>
[[gnu::always_inline]] inline Product<T> block_of(Product<T> p, Index row, Index rows, Index column, Index columns) {
    p.m = rows;
    p.n = columns;
    p.a = p.a.from(row, 0);
    p.b = p.b.from(0, column);
    p.c += row * p.c_stride + column;
    if (p.addend != nullptr) p.addend += row * p.addend_stride + column;
    return p;
}

/// The product of `count` terms of each sum, from `first` on. Later terms are added to what the first have left in c.
template <class T>
[[gnu::always_inline]] inline Product<T> terms_of(Product<T> p, Index first, Index count) {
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

/// oneDNN's matmul primitive, on `thread_count()` threads. It takes no scale.
void gemm_onednn(const Product<float>& product);

}  // namespace ebb::detail
