#include "kernels/reductions/softmax.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/simd/lines.hpp"
#include "ebb/core/detail/kernels/simd_math.hpp"
#include "kernels/tuned/transpose.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// Calls `body(line)` for the lines along the middle axis.
template <class T>
EBB_INLINE void for_each_line(AxisSplit split, auto body) {
    constexpr Index lanes = Vec<T>::lanes;
    const Index length = split.length, inner = split.inner, strips = (inner + lanes - 1) / lanes;
    const double nanoseconds = 20 + 0.6 * static_cast<double>(length * std::min(inner, lanes));
    parallel_for(
        split.outer * strips, nanoseconds, [=](Index begin, Index end) __attribute__((flatten)) {
            for (Index task = begin; task < end; ++task) {
                if (inner == 1) {
                    body(simd::OneLine<T>{task, task * length, length});
                    continue;
                }
                const Index block = task / strips, column = task % strips * lanes;
                body(simd::LinesInLanes<T>{block * inner + column, std::min(lanes, inner - column),
                                           block * length * inner + column, length, inner});
            }
        });
}

/// What is taken from a line so that no exponential overflows: its largest element, if that is finite.
template <class T>
EBB_INLINE Vec<T> shift_of(const auto& line, const T* x) {
    const Vec<T> largest = largest_over(line, -simd::infinity<T>, [=](auto part) { return part.load(x); });
    return where(abs(largest) < simd::infinity<T>, largest, 0);
}

/// log(sum(exp(x - shift))). The terms that are 1 are counted apart, or they would round the small ones away.
template <class T>
EBB_INLINE Vec<T> log_total(const auto& line, const T* x, Vec<T> shift) {
    Vec<T> ones = 0;
    const Vec<T> others = sum_over(line, [&](auto part) {
        const Vec<T> shifted = part.load(x) - shift;
        ones += part.pad(where(shifted == 0, 1, 0), 0);
        return where(shifted == 0, 0, exp(shifted));
    });
    return log1p(others + (line.sum(ones) - 1));
}

template <class T>
void softmax(const T* x, AxisSplit split, const T* weights, T* y) {
    for_each_line<T>(split, [=](const auto& line) {
        const Vec<T> shift = shift_of(line, x);
        const Vec<T> share = 1 / sum_over(line, [=](auto part) {
                                 const Vec<T> term = exp(part.load(x) - shift);
                                 part.store(y, term);
                                 return term;
                             });
        if (weights == nullptr) return line.each([=](auto part) { part.store(y, part.load(y) * share); });
        const Vec<T> factor = zero_beats_nan(line.read(weights), share);
        line.each([=](auto part) { part.store(y, zero_beats_nan(part.load(y), factor)); });
    });
}

template <class T>
void log_softmax(const T* x, AxisSplit split, T* y) {
    for_each_line<T>(split, [=](const auto& line) {
        const Vec<T> shift = shift_of(line, x), normaliser = log_total(line, x, shift);
        line.each([=](auto part) { part.store(y, (part.load(x) - shift) - normaliser); });
    });
}

template <class T>
void logsumexp(const T* x, AxisSplit split, T* y) {
    for_each_line<T>(split, [=](const auto& line) {
        const Vec<T> shift = shift_of(line, x);
        line.write(y, shift + log_total(line, x, shift));
    });
}

template <class T>
void softmax_adjoint(const T* y, const T* dy, AxisSplit split, T* dx) {
    for_each_line<T>(split, [=](const auto& line) {
        const auto weighted = [=](auto part) { return zero_beats_nan(part.load(dy), part.load(y)); };
        const Vec<T> total = sum_over(line, weighted);
        line.each([=](auto part) { part.store(dx, weighted(part) - zero_beats_nan(part.load(y), total)); });
    });
}

template <class T>
void log_softmax_adjoint(const T* y, const T* dy, AxisSplit split, T* dx) {
    for_each_line<T>(split, [=](const auto& line) {
        const Vec<T> total = sum_over(line, [=](auto part) { return part.load(dy); });
        line.each([=](auto part) {
            // dy - p total. Where p is near 1 it is written with p - 1, which the exponential has to full precision.
            const Vec<T> log_p = part.load(y), own = part.load(dy);
            const simd::Exponential<T> p(at_least(log_p, simd::by_type<T>(-105, -746)));
            const simd::Mask<T> near_one = log_p > -0.5;
            const Vec<T> factor = where(near_one, p.minus_one(), p.times(1));
            part.store(dx, where(near_one, own - total, own) - zero_beats_nan(factor, total));
        });
    });
}

/// Runs `kernel(a, b, split, y)`. Many short rows are transposed first, so that each has a lane. `b` may be null.
template <class T>
void with_short_rows_in_lanes(const T* a, const T* b, AxisSplit split, T* y, auto kernel) {
    constexpr Index longest = 2 * Vec<T>::lanes, strip = 8 * Vec<T>::lanes;
    const Index length = split.length;
    if (split.inner != 1 || length > longest || split.outer < strip) return kernel(a, b, split, y);
    const auto run = [=](Index begin, Index end) {
        T turned[3][longest * strip];
        for (Index first = begin * strip; first < std::min(end * strip, split.outer); first += strip) {
            const Index rows = std::min(strip, split.outer - first);
            simd::transpose(a + first * length, length, rows, length, turned[0], rows);
            if (b != nullptr) simd::transpose(b + first * length, length, rows, length, turned[1], rows);
            kernel(turned[0], turned[1], {1, length, rows}, turned[2]);
            simd::transpose(turned[2], rows, length, rows, y + first * length, length);
        }
    };
    parallel_for((split.outer + strip - 1) / strip, static_cast<double>(strip * length), run);
}

template <class T>
void log_softmax_of_any(const T* x, AxisSplit split, T* y) {
    with_short_rows_in_lanes<T>(x, nullptr, split, y,
                                [](const T* a, const T*, AxisSplit lines, T* to) { log_softmax(a, lines, to); });
}

template <class T>
void log_softmax_adjoint_of_any(const T* y, const T* dy, AxisSplit split, T* dx) {
    with_short_rows_in_lanes(y, dy, split, dx, log_softmax_adjoint<T>);
}

template <class T>
constexpr SoftmaxKernels<T> softmax_kernels{softmax, log_softmax_of_any, logsumexp, softmax_adjoint,
                                            log_softmax_adjoint_of_any};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(softmax_kernels<float>)
EBB_PROVIDE(softmax_kernels<double>)
