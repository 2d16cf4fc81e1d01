#pragma once

// Ops that slide a window over images, [batch, channels, height, width] in f32 or f64. The caller checks shapes and
// dtypes. All of them can be differentiated to any order.

#include "ebb/core/detail/kernels/window.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The first two add `bias`, one element for each channel of their result, unless it is null.
Tensor convolve(const Convolution& sizes, const Tensor& x, const Tensor& w, const Tensor* bias = nullptr);
Tensor convolve_transposed(const Convolution& sizes, const Tensor& y, const Tensor& w, const Tensor* bias = nullptr);
Tensor correlate(const Convolution& sizes, const Tensor& x, const Tensor& y);

/// These pool the last two axes, with a window that is not dilated and is padded by at most half its size.
Tensor max_pool(const Tensor& x, const Window& window);
Tensor mean_pool(const Tensor& x, const Window& window);

}  // namespace ebb::detail
