#pragma once

#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The positions of the first `count` in order of each line of `x`, as [outer, count, inner]. Equal elements keep their
/// order, and a NaN is the greatest. It may use threads.
void first_in_order(DType dtype, const void* x, AxisSplit lines, Index count, bool descending, std::int64_t* positions);

}  // namespace ebb::detail
