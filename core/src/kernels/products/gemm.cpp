// Picks a product's kernel and splits it over threads.

#include "ebb/core/detail/kernels/gemm.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/instruction_set.hpp"
#include "kernels/layout/copy.hpp"
#include "kernels/products/gemm_backends.hpp"

namespace ebb::detail {
namespace {

template <class T, class Operand>
using Kernel = void (*)(const Product<T, Operand>&);

/// Whether the product is large enough to pay for oneDNN's call, and thick enough to pay for its repacking.
bool suits_onednn(Index m, Index n, Index k) {
    const Index side = thresholds.onednn_side;
    const double work = static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
    return work >= thresholds.onednn_work && std::min({m, n, k}) >= side &&
           (m > 2 * side) + (n > 2 * side) + (k > 2 * side) >= 2;
}

/// On AVX2, oneDNN reads the operands of all but the widest products where they lie. If it steps through one by a large
/// power of two, the lines evict one another, and it loses up to half of its speed. Our own kernel repacks them.
bool thrashes_onednn(const Product<float>& p) {
    const bool in_b = p.b.column_stride == 1 && p.b.row_stride % 512 == 0;
    const bool in_a = p.a.row_stride == 1 && p.a.column_stride % (p.k < 256 ? 512 : 128) == 0 && p.n > 32;
    return (in_a || in_b) && p.m * p.n <= 263 * (p.m + p.n) && chosen_set() == InstructionSet::avx2;
}

template <class T, class Operand>
double nanoseconds(const Product<T, Operand>& p) {
    // Thin products are bound by memory, not by arithmetic.
    const auto m = static_cast<double>(p.m), n = static_cast<double>(p.n), k = static_cast<double>(p.k);
    return (m * n * k / 200 + (m * k + k * n + m * n) / 80) * sizeof(T);
}

/// For a small result of a long sum, such as a weight's gradient over a batch: each thread sums the rows that it has
/// just computed, and so has in its cache.
template <class T, class Operand>
void split_depth(const Product<T, Operand>& p, int threads, Kernel<T, Operand> kernel) {
    const Index area = p.m * p.n;
    const Scratch<T> partial(area * threads);
    run_in_parts(threads, threads, [&](Index first, Index last) {
        for (Index i = first; i < last; ++i) {
            const Index begin = p.k * i / threads, end = p.k * (i + 1) / threads;
            Product<T, Operand> part = terms_of(p, begin, end - begin);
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

template <class T, class Operand>
void split_over(int threads, const Product<T, Operand>& p, Kernel<T, Operand> kernel) {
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

template <class T, class Operand>
void run_threaded(const Product<T, Operand>& p, Kernel<T, Operand> kernel) {
    const int threads = threads_for(nanoseconds(p));
    threads == 1 ? kernel(p) : split_over(threads, p, kernel);
}

template <class Operand>
void run_on_onednn(const Product<float, Operand>& p) {
    const Kernel<float, Operand> kernel = gemm_onednn<Operand>;
    std::min({p.m, p.n, p.k}) < thresholds.onednn_threaded_side ? run_threaded(p, kernel) : kernel(p);
}

template <class T>
[[gnu::noinline]] void run_large(const Product<T>& p) {
    if constexpr (std::is_same_v<T, float>) {
        if (p.scale == 1 && suits_onednn(p.m, p.n, p.k) && !thrashes_onednn(p)) return run_on_onednn(p);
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

bool gains_from_bf16(Index m, Index n, Index k) { return suits_onednn(m, n, k); }

template <class T>
ConvertedMatrix<T>::ConvertedMatrix(Matrix<Other> from, Index rows, Index columns) : elements_(rows * columns) {
    const bool by_rows = from.column_stride == 1;
    const Index lines = by_rows ? rows : columns, length = by_rows ? columns : rows;
    const Index stride = by_rows ? from.row_stride : from.column_stride, runs = stride == length ? 1 : lines;
    matrix_ = {elements_.data(), by_rows ? length : 1, by_rows ? 1 : length};
    for (Index i = 0; i < runs; ++i) {
        tuned<CopyKernels>().convert(dtype_of<Other>, from.data + i * stride, runs == 1 ? lines * length : length,
                                     dtype_of<T>, elements_.data() + i * length);
    }
}

template class ConvertedMatrix<float>;
template class ConvertedMatrix<BFloat16>;

void gemm(const Product<float, float, BFloat16>& p) {
    if (p.m == 0 || p.n == 0) return;
    const bool by_columns = p.b.column_stride != 1;
    if (by_columns && p.m < 4 && p.a.column_stride == 1) {
        return parallel_for(p.n, 0.1 * static_cast<double>(p.k), [&](Index begin, Index end) {
            tuned<WideningKernels>().dot_products(block_of(p, 0, p.m, begin, end - begin));
        });
    }
    // Otherwise `b` is widened a block of its contiguous lines at a time, so that no whole copy is ever made.
    const Index lines = by_columns ? p.n : p.k, length = std::max<Index>(by_columns ? p.k : p.n, 1);
    const Index step = std::max(thresholds.widened_elements / length, 4 * thresholds.onednn_side + 1);
    for (Index first = 0; first == 0 || first < lines; first += step) {
        const Index count = std::min(step, lines - first);
        const auto part = by_columns ? block_of(p, 0, p.m, first, count) : terms_of(p, first, count);
        run(Product<float>{part.m, part.n, part.k, part.a, ConvertedMatrix<float>(part.b, part.k, part.n), part.c,
                           part.c_stride, part.addend, part.addend_stride, part.scale});
    }
}

void gemm(const Product<float, BFloat16>& p) {
    if (p.m == 0 || p.n == 0) return;
    if (p.k != 0 && p.scale == 1 && has_fast_bf16() && suits_onednn(p.m, p.n, p.k)) return run_on_onednn(p);
    gemm(Product<float, float, BFloat16>{p.m, p.n, p.k, ConvertedMatrix<float>(p.a, p.m, p.k), p.b, p.c, p.c_stride,
                                         p.addend, p.addend_stride, p.scale});
}

}  // namespace ebb::detail
