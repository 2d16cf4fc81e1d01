#pragma once

// Reductions and products of integer arrays, which doubles would round. Sums and products wrap on overflow. They may
// use threads.

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/dtype.hpp"
#include "kernels/reductions/reduce.hpp"

namespace ebb::detail {

/// A matrix, with the steps from one row to the next and from one column to the next.
struct IntegerMatrix {
    const std::int64_t* elements;
    Index row_step, column_step;
};

struct IntegerKernels {
    /// Combines the middle of [outer, length, inner] by +, *, `maximum` or `minimum`. `y` is [outer, inner]; or if
    /// `running`, it has the shape of `x` and gets every partial result.
    void (*fold)(Function f, const std::int64_t* x, AxisSplit lines, bool running, std::int64_t* y);

    /// The sum of `count` integers, rounded once. It does not wrap.
    double (*sum)(const std::int64_t* x, Index count);

    /// The sums and the extremes of bytes along the middle.
    void (*sum_bytes)(const std::uint8_t* x, AxisSplit lines, std::int64_t* y);
    void (*extreme_bytes)(Extreme which, const std::uint8_t* x, AxisSplit lines, std::uint8_t* y);

    /// The position of the first extreme along the middle, whose length is not 0. `x` is i64, u8 or `boolean`.
    void (*find_extreme)(Extreme which, DType dtype, const void* x, AxisSplit lines, std::int64_t* y);

    /// `batch` products of [m, k] by [k, n], into a row-major `y`. The matrices of a batch lie end to end.
    void (*multiply)(Index batch, Index m, Index n, Index k, IntegerMatrix a, IntegerMatrix b, std::int64_t* y);
};

}  // namespace ebb::detail
