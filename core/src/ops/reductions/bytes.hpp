#pragma once

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// Whether `x` is a mask or bytes that are reduced as they are. A tracer sees them as doubles, which hold their sums
/// exactly, and which every runtime can reduce.
inline bool has_byte_kernels(const Tensor& x) { return element_bytes(x.dtype()) == 1 && !is_tracing(); }

}  // namespace ebb::detail
