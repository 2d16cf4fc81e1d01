#pragma once

// A large elementwise op gives a pending tensor. When something reads that, the whole expression behind it runs as one
// group, a tile at a time. Only values are put off: each op has its node on the tape as usual.

#include <optional>

#include "ebb/core/detail/base/thresholds.hpp"
#include "ebb/core/tensor.hpp"
#include "kernels/element_op.hpp"

namespace ebb::detail {

/// Null past the last.
using ElementOperands = std::array<const Tensor*, 3>;

/// False rules fusion out for a result of `size` elements.
inline bool may_fuse(Index size) { return size >= thresholds.compiled_elements; }

/// A pending tensor for `op` of `operands`, which broadcast to `shape`. Nothing if it should be computed at once.
std::optional<Tensor> defer(ElementOp op, const Shape& shape, const ElementOperands& operands);

/// Call it once the op that made `y` has been recorded. It does nothing unless `y` came from `defer`.
void note_recorded(const Tensor& y);

/// What one pass over a group finds, without keeping any of its values.
struct GroupSum {
    double total = 0;

    /// The tracked tensors that the group reads, and the gradient of total / divisor in each, in the group's shape.
    /// One that broadcasts comes once for each op that reads it.
    PoolVector<Tensor> leaves, gradients;

    /// Whether any step's result left the range of its dtype.
    bool overflowed = false, underflowed = false;
};

/// Nothing unless `x` is pending, and summing it without giving it its elements is the better way.
std::optional<GroupSum> sum_group(const Tensor& x, double divisor);

}  // namespace ebb::detail
