#pragma once

// Winograd's method for a 3 by 3 kernel: a tile of 2 by 2 outputs takes 16 products in place of 36. The 4 by 4 inputs
// of the tile and the kernel each become 16 sums and differences, which are multiplied one by one, added up over the
// channels, and turned back. An output still depends only on its own window.

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The sums that stay in registers are those of this many filters, by this many vectors of tiles.
inline constexpr Index winograd_filters = 4, winograd_vectors = 3;

struct WinogradTask {
    Index batch, channels, filters;
    Index height, width;                ///< Of the source.
    Index target_height, target_width;  ///< Those, with the padding, less 2.
    Index top, left;                    ///< The padding: 0, 1 or 2.
    const float* source;
    const float* weights;  ///< Transformed: [blocks of filters, 16, channels, `winograd_filters`].
    const float* bias;     ///< For each filter, or null.
    float* target;
    Index band_rows;  ///< The rows of tiles, counted through the batch, that are worked on together.
};

}  // namespace ebb::detail
