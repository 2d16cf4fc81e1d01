#pragma once

#include <filesystem>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// Writes an 8-bit PNG, atomically. `image` is [height, width], or [height, width, channels] with 1 to 4 channels:
/// grey, grey and alpha, RGB, RGBA. It is u8, a mask, or floating-point with 0 for black and 1 for white, and clamped
/// to that. Throws for a NaN, an empty image, a side over 1,000,000 or more than 2^28 pixels.
void write_png(const std::filesystem::path& path, const Tensor& image);

/// Any PNG as it is displayed, in 8-bit sRGB: u8 [height, width] if it is plain grey, else [height, width, channels].
/// Throws for 16-bit levels that span under a quarter of their range, which 8 bits would flatten; and for a damaged
/// file, a side over 1,000,000 or more than 2^28 pixels.
Tensor read_png(const std::filesystem::path& path);

/// The numbers that a PNG stores, for label masks and measurements: no gamma or orientation is applied, no depth is
/// rescaled, and a palette gives its indices as [height, width]. They are u8, or i64 from a 16-bit file. Throws for
/// a damaged file, and at the limits of `read_png`.
Tensor read_png_stored(const std::filesystem::path& path);

}  // namespace ebb
