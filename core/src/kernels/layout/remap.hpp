#pragma once

// Padding, flipping and rolling read each axis as a few stretches of itself, laid end to end.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The `count` positions first, first + step, ... of a source's axis. The step is 1, 0 or -1.
struct Stretch {
    static constexpr Index blank = -1;  ///< As `first`: it reads nothing, and is filled.

    Index count = 0, first = 0, step = 1;
};

struct AxisMap {
    std::array<Stretch, 3> stretches;
    Index source_stride, stride;  ///< The elements in one position, in the source and in the result.
};

/// Maps each of `blocks` arrays along `axes`, outermost first. A position of the last is as large on both sides.
struct Remapping {
    Index blocks, source_block, block;
    const AxisMap* axes;
    int rank;
};

/// These may use threads.
struct RemapKernels {
    /// `filler` is one element.
    void (*copy)(DType dtype, const Remapping& map, const void* source, const void* filler, void* result);

    /// The adjoint, in f32 or f64: adds each element of `result` to its place in `source`.
    void (*add_back)(DType dtype, const Remapping& map, const void* result, void* source);
};

}  // namespace ebb::detail
