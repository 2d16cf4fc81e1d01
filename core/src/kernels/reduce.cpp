#include "kernels/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/pool.hpp"
#include "ebb/core/detail/simd.hpp"
#include "kernels/strided.hpp"

namespace ebb::detail {
namespace {

using simd::Vec;

constexpr double read_ns = 0.05;

/// A lane adds up this many terms in its own precision before they go to a double.
constexpr Index block_terms = 32;

/// Independent vectors in flight, to hide the latency of an addition.
constexpr Index width = 4;

template <class T>
double sum_run(const T* x, Index count) {
    constexpr Index lanes = Vec<T>::lanes, block = block_terms * width * lanes;
    if (count <= lanes) return sum_lanes(Vec<T>::load(x, count));
    double total = 0;
    for (Index begin = 0; begin < count; begin += block) {
        const Index end = std::min(count, begin + block);
        Vec<T> sums[width] = {0, 0, 0, 0};
        Index i = begin;
        for (; i + width * lanes <= end; i += width * lanes) {
            for (Index v = 0; v < width; ++v) sums[v] += Vec<T>::load(x + i + v * lanes);
        }
        simd::for_each_part<T>(i, end, [&](auto part) { sums[0] += part.load(x); });
        total += sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return total;
}

/// Sums `columns` adjacent columns, at most `vectors` vectors' worth, down `length` rows.
template <Index vectors, class T>
void sum_columns(const T* x, Index length, Index stride, Index columns, double divisor, T* y) {
    constexpr Index lanes = Vec<T>::lanes;
    if constexpr (vectors > 1) {
        if (columns <= (vectors - 1) * lanes) return sum_columns<vectors - 1>(x, length, stride, columns, divisor, y);
    }
    double totals[vectors * lanes] = {};
    for (Index begin = 0; begin < length; begin += block_terms) {
        Vec<T> sums[vectors];
        std::fill_n(sums, vectors, 0);
        for (Index row = begin; row < std::min(length, begin + block_terms); ++row) {
            for (Index v = 0; v + 1 < vectors; ++v) sums[v] += Vec<T>::load(x + row * stride + v * lanes);
            sums[vectors - 1] +=
                Vec<T>::load(x + row * stride + (vectors - 1) * lanes, columns - (vectors - 1) * lanes);
        }
        T block[vectors * lanes];
        for (Index v = 0; v < vectors; ++v) sums[v].store(block + v * lanes);
        for (Index i = 0; i < vectors * lanes; ++i) totals[i] += block[i];
    }
    if (divisor != 1) {
        for (double& total : totals) total /= divisor;
    }
    std::transform(totals, totals + columns, y, [](double total) { return static_cast<T>(total); });
}

/// `b` if it beats `a`, or is a NaN. It takes plain vectors and scalars.
template <Extreme which>
constexpr auto better = [](auto a, auto b) { return ((which == Extreme::largest ? b > a : b < a) | (b != b)) ? b : a; };

template <Extreme which, class T>
void extreme_block(const T* x, Index length, Index inner, T* y) {
    if (inner == 1) {
        Vec<T> best = x[0];
        simd::for_each_part<T>(0, length,
                               [&](auto part) { best = better<which>(best.v, part.pad(part.load(x), best).v); });
        *y = simd::fold_lanes<T>(best.v, better<which>);
        return;
    }
    simd::for_each_part<T>(0, inner, [&](auto part) { part.store(y, part.load(x)); });
    for (Index row = 1; row < length; ++row) {
        simd::for_each_part<T>(
            0, inner, [&](auto part) { part.store(y, better<which>(part.load(y).v, part.load(x + row * inner).v)); });
    }
}

}  // namespace

template <class T>
double sum_all(const T* x, Index count) {
    constexpr Index chunk = 1 << 14;
    if (count <= chunk) return sum_run(x, count);
    const Index chunks = (count + chunk - 1) / chunk;
    const Scratch<double> sums(chunks);
    parallel_for(chunks, chunk * read_ns, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) sums[i] = sum_run(x + i * chunk, std::min(chunk, count - i * chunk));
    });
    return sum_all(sums.data(), chunks);
}

template <class T>
void sum_middle(const T* x, AxisSplit split, double divisor, T* y) {
    const Index length = split.length, inner = split.inner;
    if (inner == 1) {
        parallel_for(split.outer, 2 + static_cast<double>(length) * read_ns, [&](Index begin, Index end) {
            for (Index i = begin; i < end; ++i) y[i] = static_cast<T>(sum_all(x + i * length, length) / divisor);
        });
        return;
    }
    constexpr Index strip = width * Vec<T>::lanes;
    const Index strips = (inner + strip - 1) / strip;
    parallel_for(split.outer * strips, static_cast<double>(length * std::min(inner, strip)) * read_ns,
                 [&](Index begin, Index end) {
                     for (Index task = begin; task < end; ++task) {
                         const Index block = task / strips, column = task % strips * strip;
                         sum_columns<width>(x + block * length * inner + column, length, inner,
                                            std::min(strip, inner - column), divisor, y + block * inner + column);
                     }
                 });
}

template <class T>
void add_to_sums(const T* x, const Strided& view, Index begin, Index count, double* sums) {
    view.for_each_run(begin, count, [=](Index done, Index offset, Index run, Index stride) {
        if (stride == 0) {
            sums[offset] += sum_run(x + done, run);
        } else {
            for (Index i = 0; i < run; ++i) sums[offset + i] += x[done + i];
        }
    });
}

template <class T>
void extreme_middle(Extreme which, const T* x, AxisSplit split, T* y) {
    const auto kernel =
        which == Extreme::largest ? extreme_block<Extreme::largest, T> : extreme_block<Extreme::smallest, T>;
    const Index area = split.length * split.inner;
    parallel_for(split.outer, 2 + 2 * static_cast<double>(area) * read_ns, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) kernel(x + i * area, split.length, split.inner, y + i * split.inner);
    });
}

template <class T>
void find_extreme_middle(Extreme which, const T* x, AxisSplit split, std::int64_t* y) {
    const auto [outer, length, inner] = split;
    const Scratch<T> extremes(outer * inner);
    extreme_middle(which, x, split, extremes.data());
    for (Index i = 0; i < outer * inner; ++i) {
        const T* line = x + i / inner * length * inner + i % inner;
        Index position = 0;
        while (line[position * inner] != extremes[i] && !std::isnan(line[position * inner])) ++position;
        y[i] = position;
    }
}

template <class T>
void running_sum_middle(const T* x, AxisSplit split, bool reversed, T* y) {
    const auto [outer, length, inner] = split;
    const Scratch<double> totals(inner);
    for (Index block = 0; block < outer; ++block) {
        std::fill_n(totals.data(), inner, 0);
        for (Index step = 0; step < length; ++step) {
            const Index start = (block * length + (reversed ? length - 1 - step : step)) * inner;
            for (Index i = 0; i < inner; ++i) y[start + i] = static_cast<T>(totals[i] += x[start + i]);
        }
    }
}

#define EBB_INSTANTIATE(T)                                                             \
    template double sum_all(const T*, Index);                                          \
    template void sum_middle(const T*, AxisSplit, double, std::add_pointer_t<T>);      \
    template void extreme_middle(Extreme, const T*, AxisSplit, std::add_pointer_t<T>); \
    template void add_to_sums(const T*, const Strided&, Index, Index, double*);        \
    template void find_extreme_middle(Extreme, const T*, AxisSplit, std::int64_t*);    \
    template void running_sum_middle(const T*, AxisSplit, bool, std::add_pointer_t<T>);
EBB_INSTANTIATE(float)
EBB_INSTANTIATE(double)

}  // namespace ebb::detail
