#pragma once

// In a gradient call, a large elementwise op only notes its recipe. Reading the result, or summing it, runs the whole
// expression behind it as one group, tile by tile; what nothing reads never runs.

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// Below this many elements the operands stay in the nearest caches anyway, and planning would only cost.
inline constexpr Index least_deferred_when_compiled = Index{1} << 14;

/// From here on a few temporaries outgrow the second-level cache, which is a cliff even for those who never compile.
inline constexpr Index least_deferred_otherwise = Index{1} << 16;

inline bool should_defer(Index size) { return size >= recorder.least_deferred; }

class Planner;

/// Counts a compiled call as a hit or a rebuild. `planner` is null if it deferred nothing.
void count_call(PlanCache& cache, const Planner* planner);

/// f(a, b) as a tensor whose elements are computed when they are first read. `b` is null for one argument.
Tensor defer(Function f, const Shape& shape, const Tensor& a, const Tensor* b);

/// Whether `x` is a deferred op of the running call that could join a group. If it cannot, it is computed.
bool can_fuse(const Tensor& x);
inline bool is_pending(const Tensor& x) { return storage_of(x).data == nullptr && can_fuse(x); }

/// The sum of a pending `x` over `divisor`: of everything, or along the middle of `split`, in `shape`.
Real sum_pending(const Tensor& x, double divisor);
Tensor sum_pending(const Tensor& x, AxisSplit split, double divisor, const Shape& shape);

}  // namespace ebb::detail
