// Picks a product's kernel and splits it over threads.

#include "ebb/core/detail/kernels/gemm.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/products/gemm_backends.hpp"

namespace ebb::detail {
namespace {

template <class T>
using Kernel = void (*)(const Product<T>&);

/// Whether the product is large enough to pay for oneDNN's call, and thick enough to pay for its repacking.
bool suits_onednn(const Product<float>& p) {
    const Index side = thresholds.onednn_side;
    const double work = static_cast<double>(p.m) * static_cast<double>(p.n) * static_cast<double>(p.k);
    return work >= thresholds.onednn_work && p.scale == 1 && std::min({p.m, p.n, p.k}) >= side &&
           (p.m > 2 * side) + (p.n > 2 * side) + (p.k > 2 * side) >= 2;
}

template <class T>
double nanoseconds(const Product<T>& p) {
    // Thin products are bound by memory, not by arithmetic.
    const auto m = static_cast<double>(p.m), n = static_cast<double>(p.n), k = static_cast<double>(p.k);
    return (m * n * k / 200 + (m * k + k * n + m * n) / 80) * sizeof(T);
}

/// For a small result of a long sum, such as a weight's gradient over a batch: each thread sums the rows that it has
/// just computed, and so has in its cache.
template <class T>
void split_depth(const Product<T>& p, int threads, Kernel<T> kernel) {
    const Index area = p.m * p.n;
    const Scratch<T> partial(area * threads);
    run_in_parts(threads, threads, [&](Index first, Index last) {
        for (Index i = first; i < last; ++i) {
            const Index begin = p.k * i / threads, end = p.k * (i + 1) / threads;
            Product<T> part = terms_of(p, begin, end - begin);
            if (i > 0) part = {p.m, p.n, part.k, part.a, part.b, partial.data() + i * area, p.n, nullptr, 0, p.scale};
            kernel(part);
        }
    });
    const ValueKernel add = kernels_of(Function::add_2, dtype_of<T>).value;
    for (Index i = 1; i < threads; ++i) {
        for (Index row = 0; row < p.m; ++row) {
            add(p.n, p.c + row * p.c_stride, p.c + row * p.c_stride, &partial[i * area + row * p.n]);
        }
    }
}

template <class T>
void split_over(int threads, const Product<T>& p, Kernel<T> kernel) {
    if (p.k > 4 * std::max(p.m, p.n)) return split_depth(p, threads, kernel);
    if (p.m > 2 * p.n) {
        return run_in_parts(threads, p.m,
                            [&](Index begin, Index end) { kernel(block_of(p, begin, end - begin, 0, p.n)); });
    }
    constexpr Index line = pool_alignment / sizeof(T);
    run_in_parts(threads, (p.n + line - 1) / line, [&](Index begin, Index end) {
        kernel(block_of(p, 0, p.m, begin * line, std::min(p.n, end * line) - begin * line));
    });
}

template <class T>
void run_threaded(const Product<T>& p, Kernel<T> kernel) {
    const int threads = threads_for(nanoseconds(p));
    threads == 1 ? kernel(p) : split_over(threads, p, kernel);
}

template <class T>
[[gnu::noinline]] void run_large(const Product<T>& p) {
    if constexpr (std::is_same_v<T, float>) {
        if (suits_onednn(p))
            return std::min({p.m, p.n, p.k}) < thresholds.onednn_threaded_side ? run_threaded(p, gemm_onednn)
                                                                               : gemm_onednn(p);
    }
    run_threaded(p, tuned<ProductKernels<T>>().tiled);
}

template <class T>
[[gnu::always_inline]] inline void run(const Product<T>& p) {
    if (p.m == 0 || p.n == 0) return;
    // No multiply-add takes half a nanosecond, so a product below this is worth no thread, and no further thought.
    const double work = static_cast<double>(p.m * p.n) * static_cast<double>(p.k + 1);
    work < 4 * thresholds.thread_nanoseconds ? tuned<ProductKernels<T>>().tiled(p) : run_large(p);
}

}  // namespace

void gemm(const Product<float>& product) { run(product); }
void gemm(const Product<double>& product) { run(product); }

void gemm_tile(const Product<float>& product) { tuned<ProductKernels<float>>().tiled(product); }
void gemm_tile(const Product<double>& product) { tuned<ProductKernels<double>>().tiled(product); }

template <class T>
void gemm_batch(const Product<T>& first, Index count) {
    const Index m = first.m, n = first.n, k = first.k;
    parallel_for(m * n == 0 ? 0 : count, static_cast<double>(m * n * k) / 50 + 20, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            Product<T> one = first;
            one.a.data += i * m * k;
            one.b.data += i * k * n;
            one.c += i * m * n;
            gemm(one);
        }
    });
}
template void gemm_batch(const Product<float>&, Index);
template void gemm_batch(const Product<double>&, Index);

}  // namespace ebb::detail
