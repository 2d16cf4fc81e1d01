#include "kernels/reductions/integers.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "ebb/core/detail/base/parallel.hpp"

namespace ebb::detail::EBB_SET {
namespace {

template <class Combine>
void fold_lines(const std::int64_t* x, AxisSplit lines, bool running, std::int64_t* y, std::int64_t start,
                Combine combine) {
    const Index length = lines.length, inner = lines.inner;
    parallel_for(lines.outer, 0.5 * static_cast<double>(length * inner), [=](Index begin, Index end) {
        for (Index block = begin; block < end; ++block) {
            const std::int64_t* from = x + block * length * inner;
            std::int64_t* to = y + block * (running ? length : 1) * inner;
            if (!running && inner == 1) {  // A lone total stays in a register.
                std::int64_t total = start;
                for (Index i = 0; i < length; ++i) total = combine(total, from[i]);
                *to = total;
                continue;
            }
            if (!running || length != 0) std::fill_n(to, inner, start);
            const std::int64_t* before = to;
            for (Index i = 0; i < length; ++i, from += inner, before = to, to += running ? inner : 0) {
                for (Index j = 0; j < inner; ++j) to[j] = combine(before[j], from[j]);
            }
        }
    });
}

/// Combines the middle by `combine`. Neighbours along the last axis are kept apart, which compilers vectorise.
template <class Total, class Combine>
void fold_bytes(const std::uint8_t* x, AxisSplit lines, Total* y, Total start, Combine combine) {
    constexpr Index apart = 256;
    const auto fold_rows = [=](const std::uint8_t* from, Index rows, Index width, Total* __restrict to) {
        std::fill_n(to, width, start);
        for (Index i = 0; i < rows; ++i, from += width) {
#pragma omp simd
            for (Index j = 0; j < width; ++j) to[j] = combine(to[j], Total{from[j]});
        }
    };
    const Index length = lines.length, inner = lines.inner, rows = length / apart;
    parallel_for(lines.outer, 0.1 * static_cast<double>(length * inner), [=](Index begin, Index end) {
        for (Index block = begin; block < end; ++block) {
            const std::uint8_t* from = x + block * length * inner;
            if (inner != 1) {
                fold_rows(from, length, inner, y + block * inner);
                continue;
            }
            Total total = std::accumulate(from + rows * apart, from + length, start, combine);
            if (rows != 0) {
                std::array<Total, apart> totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
                fold_rows(from, rows, apart, totals.data());
                total = std::accumulate(totals.begin(), totals.end(), total, combine);
            }
            y[block] = total;
        }
    });
}

template <class T>
void find_extremes(Extreme which, const T* x, AxisSplit lines, std::int64_t* y) {
    const Index length = lines.length, inner = lines.inner;
    const std::int64_t flip = which == Extreme::largest ? 0 : -1;  // Flipping all bits reverses the order.
    parallel_for(lines.outer * inner, static_cast<double>(length), [=](Index begin, Index end) {
        for (Index line = begin; line < end; ++line) {
            const T* from = x + line / inner * length * inner + line % inner;
            std::int64_t best = from[0] ^ flip, position = 0;
            for (Index i = 1; i < length; ++i) {
                if ((from[i * inner] ^ flip) <= best) continue;
                best = from[i * inner] ^ flip;
                position = i;
            }
            y[line] = position;
        }
    });
}

void fold_integers(Function f, const std::int64_t* x, AxisSplit lines, bool running, std::int64_t* y) {
    using Limits = std::numeric_limits<std::int64_t>;
    const auto with = [=](std::int64_t start, auto combine) { fold_lines(x, lines, running, y, start, combine); };
    switch (f) {
        case Function::add_2: return with(0, std::plus<std::uint64_t>{});
        case Function::multiply_2: return with(1, std::multiplies<std::uint64_t>{});
        case Function::maximum_2: return with(Limits::min(), [](auto a, auto b) { return std::max(a, b); });
        default: return with(Limits::max(), [](auto a, auto b) { return std::min(a, b); });
    }
}

double sum_integers(const std::int64_t* x, Index count) {
    __extension__ using Wide = __int128;
    constexpr Index block = 1 << 16;
    constexpr std::uint64_t bias = 1ULL << 63;
    Wide total = 0;
    for (Index begin = 0; begin < count; begin += block) {
        // The halves of the numbers add up apart, which no block overflows. The bias makes them unsigned.
        const Index length = std::min(block, count - begin);
        std::uint64_t high = 0, low = 0;
#pragma omp simd reduction(+ : high, low)
        for (Index i = begin; i < begin + length; ++i) {
            const std::uint64_t biased = static_cast<std::uint64_t>(x[i]) ^ bias;
            high += biased >> 32;
            low += biased & 0xFFFFFFFF;
        }
        total += (Wide{high} << 32) + low - Wide{bias} * length;
    }
    return static_cast<double>(total);
}

void sum_bytes(const std::uint8_t* x, AxisSplit lines, std::int64_t* y) {
    if (lines.inner != 1) return fold_bytes<std::int64_t>(x, lines, y, 0, std::plus<std::int64_t>{});
    parallel_for(lines.outer, 0.05 * static_cast<double>(lines.length), [=](Index begin, Index end) {
        constexpr Index block = 256;  // Its sum fits 16 bits, of which a vector holds many.
        for (Index line = begin; line < end; ++line) {
            std::int64_t total = 0;
            for (Index first = line * lines.length, last = first + lines.length; first < last; first += block) {
                const Index stop = std::min(first + block, last);
                std::uint16_t part = 0;
#pragma omp simd reduction(+ : part)
                for (Index i = first; i < stop; ++i) part += x[i];
                total += part;
            }
            y[line] = total;
        }
    });
}

void extreme_bytes(Extreme which, const std::uint8_t* x, AxisSplit lines, std::uint8_t* y) {
    using Byte = std::uint8_t;
    if (which == Extreme::largest)
        return fold_bytes<Byte>(x, lines, y, 0, [](Byte a, Byte b) { return a > b ? a : b; });
    fold_bytes<Byte>(x, lines, y, 255, [](Byte a, Byte b) { return a < b ? a : b; });
}

void find_extreme_integers(Extreme which, DType dtype, const void* x, AxisSplit lines, std::int64_t* y) {
    with_type_among<std::int64_t, std::uint8_t>(
        dtype == boolean ? u8 : dtype, [&]<class T>(T) { find_extremes(which, static_cast<const T*>(x), lines, y); });
}

void multiply_integers(Index batch, Index m, Index n, Index k, IntegerMatrix a, IntegerMatrix b, std::int64_t* y) {
    parallel_for(batch * m, 0.5 * static_cast<double>(n * k), [=](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
            const std::int64_t *left = a.elements + row / m * m * k + row % m * a.row_step,
                               *right = b.elements + row / m * k * n;
            auto* to = reinterpret_cast<std::uint64_t*>(y + row * n);
            std::fill_n(to, n, 0);
            for (Index i = 0; i < k; ++i) {
                const auto factor = static_cast<std::uint64_t>(left[i * a.column_step]);
                for (Index j = 0; j < n; ++j) to[j] += factor * right[i * b.row_step + j * b.column_step];
            }
        }
    });
}

constexpr IntegerKernels integer_kernels{fold_integers, sum_integers,          sum_bytes,
                                         extreme_bytes, find_extreme_integers, multiply_integers};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(integer_kernels)
