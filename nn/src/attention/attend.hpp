#pragma once

// What `attention` and the layers that are built on it share.

#include "ebb/core/layout.hpp"
#include "ebb/nn/attention.hpp"
#include "ebb/nn/positions.hpp"
#include "kernels/attention.hpp"

namespace ebb::detail {

/// Where attention finds its queries, keys and values. Each is read in place.
struct AttentionLayout {
    /// Whether the tensors and the result are [batch, length, heads * width], as a projection gives them, and not
    /// [batch, heads, length, width]. One may then have more rows and columns than are read.
    bool side_by_side = false;
    std::array<std::size_t, 3> tensor{0, 1, 2};  ///< Which of the given tensors holds each...
    std::array<Index, 3> column{};               ///< ...and from which column on.
};

/// `x` with axes of length 1 put in at `axis`, until it has four.
inline Tensor with_four_axes(Tensor x, Index axis) {
    while (x.rank() < 4) x = unsqueeze(std::move(x), axis);
    return x;
}

/// What is wrong with the masks in `options` for `scores`, which is [batch, heads, queries, keys] less the axes that
/// the inputs lack. Empty if nothing is.
std::string mask_problem(const AttentionOptions& options, const Shape& scores, bool batched, DType dtype);

/// The caller has checked the tensors and the options. A mask with fewer than four axes lacks the first ones.
Tensor attend(const AttentionSizes& sizes, const AttentionLayout& layout, const std::array<Tensor, 3>& tensors,
              const AttentionOptions& options);

/// `rotary` on the first `heads` runs of `width` columns of `x` [..., length, columns]. The others stay.
Tensor rotate_heads(const Tensor& x, Index heads, Index width, const RotaryOptions& options);

}  // namespace ebb::detail
