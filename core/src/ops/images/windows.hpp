#pragma once

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/windows.hpp"

namespace ebb::detail {

inline void list_window(const Window& window, Attributes& attributes) {
    const auto add = [&](const char* name, Size3d lengths) { attributes.add(name, lengths.after({}, window.axes)); };
    add("size", window.size);
    add("stride", window.stride);
    add("padding_before", window.before);
    add("padding_after", window.after);
    add("dilation", window.dilation);
    attributes.add("same", window.same);
}

/// The shape of `x` with other lengths for its last `axes`.
inline Shape with_image_size(const Tensor& x, int axes, Size3d size) {
    return size.after(sub_shape(x.shape(), 0, x.rank() - axes), axes);
}

/// For a linear op that can run in both directions.
template <class Op>
Tensor adjoint_of(Op op, const Tensor& dy) {
    op.adjoint = !op.adjoint;
    return apply(std::move(op), dy);
}

}  // namespace ebb::detail
