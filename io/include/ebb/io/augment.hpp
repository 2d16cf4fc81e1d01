#pragma once

// Preparing images for a model. They are u8, f32 or f64, with channels first, and keep their dtype unless it is said
// otherwise. Floating-point ones can be differentiated.

#include <vector>

#include "ebb/core/random.hpp"

namespace ebb {

/// `images` [..., height, width] at another size, by PyTorch's bilinear interpolation with `antialias=True`.
/// Throws unless both sizes are positive.
Tensor resize_images(const Tensor& images, Index height, Index width);

/// The middle of `images` [..., height, width]. Throws unless the crop is positive and fits.
Tensor center_crop(const Tensor& images, Index height, Index width);

/// A part of each of `images` [n, channels, height, width], at a place of its own. Throws as `center_crop`.
Tensor random_crop(const Tensor& images, Index height, Index width, Rng& rng = default_rng());

/// Mirrors each of `images` [n, channels, height, width] left to right, with a chance of one half.
Tensor random_flip(const Tensor& images, Rng& rng = default_rng());

/// (images - mean) / deviation, for `images` [..., channels, height, width]. u8 is first scaled to 0..1, and gives f32.
/// Throws unless each list has one number, or one for each channel, all finite, and the deviations positive.
Tensor normalize_images(const Tensor& images, const std::vector<double>& mean, const std::vector<double>& deviation);

}  // namespace ebb
