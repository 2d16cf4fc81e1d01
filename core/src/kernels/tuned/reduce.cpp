#include "kernels/reductions/reduce.hpp"

#include <algorithm>
#include <cmath>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/simd.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

constexpr double read_ns = 0.05;

using Doubles = Vec<double>;

/// Independent vectors in flight, to hide the latency of an addition.
constexpr Index in_flight = 4;

/// The first `count` of as many elements as a vector holds doubles, widened.
template <bool whole, class T>
EBB_INLINE Doubles load_wide(const T* x, Index count = Doubles::lanes) {
    if constexpr (std::is_same_v<T, double>) {
        return whole ? Doubles::load(x) : Doubles::load(x, count);
    } else {
        typename simd::Narrow<float, Doubles::lanes>::Floats narrow;
        if constexpr (whole) {
            std::memcpy(&narrow, x, sizeof narrow);
        } else {
            const Vec<float> some = Vec<float>::load(x, count);
            std::memcpy(&narrow, &some, sizeof narrow);
        }
        return simd::widened(narrow);
    }
}

template <class T>
double sum_run(const T* x, Index count) {
    constexpr Index lanes = Doubles::lanes, piece = piece_bytes / sizeof(T);
    if (count <= lanes) return 0.0 + sum_lanes(load_wide<false>(x, count));
    double total = 0;
    for (Index begin = 0; begin < count; begin += piece) {
        const Index end = std::min(count, begin + piece);
        Doubles sums[in_flight] = {0, 0, 0, 0};
        Index i = begin;
        for (; i + in_flight * lanes <= end; i += in_flight * lanes) {
            EBB_UNROLL for (Index v = 0; v < in_flight; ++v) sums[v] += load_wide<true>(x + i + v * lanes);
        }
        for (; i < end; i += lanes) sums[0] += load_wide<false>(x + i, std::min(lanes, end - i));
        total += sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return total;
}

/// Sums `columns` adjacent columns, at most `vectors` vectors' worth, down `length` rows.
template <Index vectors, class T>
void sum_columns(const T* x, Index length, Index stride, Index columns, double divisor, T* y) {
    constexpr Index lanes = Doubles::lanes, last = vectors - 1, block = 256;
    if constexpr (vectors > 1) {
        if (columns <= last * lanes) return sum_columns<last>(x, length, stride, columns, divisor, y);
    }
    Doubles totals[vectors] = {};
    // In blocks of rows, so that the error grows slowly with their number.
    for (Index begin = 0; begin < length; begin += block) {
        Doubles sums[vectors] = {};
        for (Index row = begin; row < std::min(length, begin + block); ++row) {
            EBB_UNROLL for (Index v = 0; v < last; ++v) sums[v] += load_wide<true>(x + row * stride + v * lanes);
            sums[last] += load_wide<false>(x + row * stride + last * lanes, columns - last * lanes);
        }
        EBB_UNROLL for (Index v = 0; v < vectors; ++v) totals[v] += sums[v];
    }
    double results[vectors * lanes];
    EBB_UNROLL for (Index v = 0; v < vectors; ++v)(divisor == 1 ? totals[v] : totals[v] / divisor)
        .store(results + v * lanes);
    for (Index i = 0; i < columns; ++i) y[i] = static_cast<T>(results[i]);
}

/// The same for many columns. A walk down a strip of long rows would use one cache line of each page, so this sweeps
/// whole rows, a few at a time, into sums that stay in the cache.
template <class T>
void sum_wide_columns(const T* x, Index length, Index stride, Index columns, double divisor, T* y) {
    constexpr Index lanes = Doubles::lanes, widest = 1024, block = 256;
    for (Index left = 0; left < columns; left += widest) {
        const Index width = std::min(widest, columns - left);
        alignas(64) double sums[widest], totals[widest];
        const Index room = (width + lanes - 1) / lanes * lanes;
        std::fill_n(totals, room, 0.0);
        for (Index top = 0; top < length; top += block) {
            std::fill_n(sums, room, 0.0);
            const Index rows = std::min(block, length - top), apart = rows / in_flight;
            const auto add_rows = [&](const T* first, auto count) __attribute__((always_inline)) {
                for (Index j = 0; j < width; j += lanes) {
                    Doubles sum = Doubles::load(sums + j);
                    EBB_UNROLL for (Index i = 0; i < decltype(count)::value; ++i) {
                        const T* from = first + i * apart * stride + j;
                        sum += j + lanes <= width ? load_wide<true>(from) : load_wide<false>(from, width - j);
                    }
                    sum.store(sums + j);
                }
            };
            const T* corner = x + top * stride + left;
            for (Index i = 0; i < apart; ++i) add_rows(corner + i * stride, std::integral_constant<Index, in_flight>{});
            for (Index i = apart * in_flight; i < rows; ++i)
                add_rows(corner + i * stride, std::integral_constant<Index, 1>{});
            for (Index j = 0; j < width; j += lanes)
                (Doubles::load(totals + j) + Doubles::load(sums + j)).store(totals + j);
        }
        for (Index j = 0; j < width; ++j) y[left + j] = static_cast<T>(divisor == 1 ? totals[j] : totals[j] / divisor);
    }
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

template <class T>
double sum_all(const T* x, Index count) {
    constexpr Index chunk = chunk_length;
    if (count <= chunk) return sum_run(x, count);
    const Index chunks = (count + chunk - 1) / chunk;
    const Scratch<double> sums(chunks);
    parallel_for(chunks, chunk * read_ns, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) sums[i] = sum_run(x + i * chunk, std::min(chunk, count - i * chunk));
    });
    return sum_all(sums.data(), chunks);
}

/// The sums of short rows, as many at a time as a vector has lanes.
template <class T>
void sum_short_rows(const T* x, Index rows, Index length, double divisor, T* y) {
    constexpr Index lanes = Doubles::lanes;
    for (Index top = 0; top < rows; top += lanes) {
        const Index count = std::min(lanes, rows - top);
        Doubles sums[lanes] = {};
        simd::for_each_part<double>(
            0, length, [&]<bool whole>(simd::Part<double, whole> part) __attribute__((always_inline)) {
                EBB_UNROLL for (Index i = 0; i < lanes; ++i) {
                    sums[i] += load_wide<whole>(x + (top + std::min(i, count - 1)) * length + part.offset, part.count);
                }
            });
        const Doubles totals = sum_each(sums) / divisor;
        for (Index i = 0; i < count; ++i) y[top + i] = static_cast<T>(totals.v[i]);
    }
}

template <class T>
void sum_middle(const T* x, AxisSplit split, double divisor, T* y) {
    const Index length = split.length, inner = split.inner;
    if (inner == 1) {
        parallel_for(split.outer, 2 + static_cast<double>(length) * read_ns, [&](Index begin, Index end) {
            if (length <= 64) return sum_short_rows(x + begin * length, end - begin, length, divisor, y + begin);
            for (Index i = begin; i < end; ++i) y[i] = static_cast<T>(sum_all(x + i * length, length) / divisor);
        });
        return;
    }
    if (constexpr Index wide = 256; inner >= 64 && length >= 2 * in_flight) {
        const Index parts = (inner + wide - 1) / wide;
        return parallel_for(
            split.outer * parts, static_cast<double>(length * wide) * read_ns, [&](Index task, Index end) {
                for (Index next = 0; task < end; task = next) {
                    const Index block = task / parts, left = task % parts * wide;
                    next = std::min(end, (block + 1) * parts);
                    sum_wide_columns(x + block * length * inner + left, length, inner,
                                     std::min((next - task) * wide, inner - left), divisor, y + block * inner + left);
                }
            });
    }
    constexpr Index strip = in_flight * Doubles::lanes;
    const Index strips = (inner + strip - 1) / strip;
    parallel_for(split.outer * strips, static_cast<double>(length * std::min(inner, strip)) * read_ns,
                 [&](Index begin, Index end) {
                     for (Index task = begin; task < end; ++task) {
                         const Index block = task / strips, column = task % strips * strip;
                         sum_columns<in_flight>(x + block * length * inner + column, length, inner,
                                                std::min(strip, inner - column), divisor, y + block * inner + column);
                     }
                 });
}

template <class T>
void sum_around(const T* x, AxisSplit split, double divisor, T* y) {
    const Index length = split.length, inner = split.inner;
    parallel_for(length, static_cast<double>(split.outer * (40 + inner)) * read_ns, [&](Index begin, Index end) {
        const Scratch<double> totals(end - begin);
        std::fill_n(totals.data(), end - begin, 0);
        for (Index block = 0; block < split.outer; ++block) {
            for (Index i = begin; i < end; ++i) totals[i - begin] += sum_run(x + (block * length + i) * inner, inner);
        }
        for (Index i = begin; i < end; ++i) y[i] = static_cast<T>(totals[i - begin] / divisor);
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
    const Index outer = split.outer, length = split.length, inner = split.inner;
    const Scratch<T> extremes(outer * inner);
    extreme_middle(which, x, split, extremes.data());
    for (Index block = 0, i = 0; block < outer; ++block) {
        for (Index column = 0; column < inner; ++column, ++i) {
            const T* line = x + block * length * inner + column;
            const auto loses = [&](Index k) { return line[k * inner] < extremes[i] || line[k * inner] > extremes[i]; };
            Index position = 0;
            if (std::isnan(extremes[i])) [[unlikely]] {
                while (!std::isnan(line[position * inner])) ++position;
            } else if (length <= 32) {  // Where the search ends could not be predicted, so a short line is read whole.
                for (Index k = 0, before = 1; k < length; ++k) position += before &= Index{loses(k)};
            } else {
                while (loses(position)) ++position;
            }
            y[i] = position;
        }
    }
}

template <class T>
void running_sum_middle(const T* x, AxisSplit split, bool reversed, T* y) {
    const Index outer = split.outer, length = split.length, inner = split.inner;
    const Scratch<double> totals(inner);
    for (Index block = 0; block < outer; ++block) {
        if (inner == 1) {  // A lone total stays in a register.
            double total = 0;
            for (Index step = 0; step < length; ++step) {
                const Index i = block * length + (reversed ? length - 1 - step : step);
                y[i] = static_cast<T>(total += x[i]);
            }
            continue;
        }
        std::fill_n(totals.data(), inner, 0);
        for (Index step = 0; step < length; ++step) {
            const Index start = (block * length + (reversed ? length - 1 - step : step)) * inner;
#pragma omp simd
            for (Index i = 0; i < inner; ++i) y[start + i] = static_cast<T>(totals[i] += x[start + i]);
        }
    }
}

template <class T>
constexpr ReduceKernels<T> reduce_kernels{sum_all,        sum_middle,          sum_around,
                                          extreme_middle, find_extreme_middle, running_sum_middle};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(reduce_kernels<float>)
EBB_PROVIDE(reduce_kernels<double>)
