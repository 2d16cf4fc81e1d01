#pragma once

// The formats that `read_image` knows, and the limits that they share.

#include "ebb/core/tensor.hpp"
#include "ebb/io/detail/file.hpp"
#include "ebb/io/image.hpp"

namespace ebb::detail {

inline constexpr std::uint64_t max_image_file_bytes = std::uint64_t{1} << 31;

/// Throws for an empty image, a side over 1,000,000 or more than 2^28 pixels.
inline void require_image_size(const FileName& file, Index height, Index width) {
    constexpr Index max_side = 1'000'000, max_pixels = Index{1} << 28;
    if (std::min(height, width) > 0 && std::max(height, width) <= max_side && height * width <= max_pixels) return;
    file.fail("expected sides from 1 to {} and at most {} pixels, got {} by {}", max_side, max_pixels, height, width);
}

/// `pixels` [height, width, channels], turned and mirrored as an EXIF block says, from its TIFF header on.
Tensor turn_upright(Tensor pixels, std::string_view exif);

// Each gives upright u8 [height, width, channels]: grey, grey and alpha, RGB or RGBA.

Tensor decode_png(const FileName& file, std::string_view encoded, int white_level);

/// If `grey` will do, a colour file may give that, which is quicker.
Tensor decode_jpeg(const FileName& file, std::string_view encoded, bool grey, bool allow_padding);

}  // namespace ebb::detail
