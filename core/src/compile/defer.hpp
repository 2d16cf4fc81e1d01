#pragma once

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// Below this many elements an op's operands stay in the first-level cache anyway, and planning would only cost.
inline constexpr Index least_deferred_size = 4096;

inline bool should_defer(Index size) { return recorder.planner != nullptr && size >= least_deferred_size; }

/// f(a, b) as a tensor whose elements are computed when they are first read. `b` is null for one argument.
Tensor defer(Function f, const Shape& shape, const Tensor& a, const Tensor* b);

}  // namespace ebb::detail
