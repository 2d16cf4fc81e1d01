#pragma once

// Lengths as the graph works them out while it runs. An export that is written with these holds at every size.

#include <numeric>

#include "export/wire.hpp"

namespace ebb::detail::onnx {

/// An i64 with no axes.
inline Wire length_along(const Wire& x, Index axis) {
    return node("Gather", {node(i64, "Shape", {x}), constant(axis)});
}

inline Wire counting(const Wire& count) { return node("Range", {constant(0), count, constant(1)}); }

/// `x` with that many axes of length 1 after its own, so that it broadcasts over them.
inline Wire before_axes(const Wire& x, int count) {
    Ints axes(count);
    std::iota(axes.begin(), axes.end(), -count);
    return count == 0 ? x : node("Unsqueeze", {x, axes});
}

}  // namespace ebb::detail::onnx
