#pragma once

// A line is the elements that share a statistic, such as a mean or a largest value. Both kinds here visit theirs a
// vector at a time and hold each statistic in a vector too, so that one kernel serves both.

#include "ebb/core/detail/kernels/simd.hpp"

namespace ebb::detail::EBB_SET::simd {

/// One line, as `runs` contiguous runs that lie `stride` apart. A statistic is the same in every lane.
template <class T>
struct OneLine {
    Index number, begin, length, runs = 1, stride = 0;

    EBB_INLINE Index size() const { return runs * length; }
    EBB_INLINE void each(auto body) const {
        for (Index i = 0; i < runs; ++i) for_each_part<T>(begin + i * stride, begin + i * stride + length, body);
    }
    EBB_INLINE Vec<T> first(const T* x) const { return x[begin]; }
    EBB_INLINE Vec<T> sum(Vec<T> lanes) const { return sum_lanes(lanes); }
    EBB_INLINE Vec<T> largest(Vec<T> lanes) const { return largest_lane(lanes); }
    EBB_INLINE Vec<T> read(const T* statistics) const { return statistics[number]; }
    EBB_INLINE void write(T* statistics, Vec<T> x) const { statistics[number] = x.v[0]; }
};

/// `count` neighbouring lines, one in each lane, whose `length` elements lie `stride` apart.
template <class T>
struct LinesInLanes {
    Index number, count, begin, length, stride;

    EBB_INLINE Index size() const { return length; }
    EBB_INLINE void each(auto body) const {
        for (Index i = 0; i < length; ++i) body(Part<T, false>{begin + i * stride, count});
    }
    EBB_INLINE Vec<T> first(const T* x) const { return Vec<T>::load(x + begin, count); }
    EBB_INLINE Vec<T> sum(Vec<T> lanes) const { return lanes; }
    EBB_INLINE Vec<T> largest(Vec<T> lanes) const { return lanes; }
    EBB_INLINE Vec<T> read(const T* statistics) const { return Vec<T>::load(statistics + number, count); }
    EBB_INLINE void write(T* statistics, Vec<T> x) const { x.store(statistics + number, count); }
};

/// The sum of `term(part)` over a line. It sums in runs, and adds up the runs with Kahan's correction, so that the
/// error does not grow with the length.
template <template <class> class Line, class T>
EBB_INLINE Vec<T> sum_over(const Line<T>& line, auto term) {
    Vec<T> run = 0, total = 0;
    int pending = 0;
    line.each([&](auto part) __attribute__((always_inline)) {
        run += part.pad(term(part), 0);
        if (++pending < 64) return;
        const Vec<T> sum = total + run, lost = run - (sum - total);
        run = where(lost == lost, lost, 0);  // an infinite sum stays one
        total = sum;
        pending = 0;
    });
    return line.sum(total + run);
}

/// The largest of `term(part)` over a line, and at least `least`. It passes over NaNs.
template <template <class> class Line, class T>
EBB_INLINE Vec<T> largest_over(const Line<T>& line, T least, auto term) {
    Vec<T> largest = least;
    line.each([&](auto part) __attribute__((always_inline)) {
        const Vec<T> x = part.pad(term(part), largest);
        largest = where(x > largest, x, largest);
    });
    return line.largest(largest);
}

}  // namespace ebb::detail::EBB_SET::simd
