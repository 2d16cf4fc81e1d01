#pragma once

// Kernels that reduce the middle of [outer, length, inner] to [outer, inner], for floats and doubles. They may use
// threads, but no result depends on how many. Sums are taken in double precision.

#include <cstdint>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

// The order of a sum of everything, which code that makes the terms a piece at a time can follow: the sums of the
// pieces in a chunk are added one by one, and those of the chunks are summed as an array.
inline constexpr Index piece_bytes = 2048, chunk_length = 1 << 14;

enum class Extreme { largest, smallest };

template <class T>
struct ReduceKernels {
    double (*sum_all)(const T* x, Index count);

    /// The sums, divided by `divisor` before they are rounded.
    void (*sum_middle)(const T* x, AxisSplit split, double divisor, T* y);

    /// The same over both ends, which leaves [length].
    void (*sum_around)(const T* x, AxisSplit split, double divisor, T* y);

    /// A NaN wins. `length` is not 0.
    void (*extreme_middle)(Extreme which, const T* x, AxisSplit split, T* y);

    /// The position of the first extreme or NaN. `length` is not 0.
    void (*find_extreme_middle)(Extreme which, const T* x, AxisSplit split, std::int64_t* y);

    /// Running sums along the middle axis, from its end if `reversed`. `y` has the shape of `x`.
    void (*running_sum_middle)(const T* x, AxisSplit split, bool reversed, T* y);
};

}  // namespace ebb::detail
