#pragma once

// Ops on the last one, two or three axes of images in f32 or f64. The caller checks shapes and dtypes. All of them can
// be differentiated to any order.

#include "ebb/core/activation.hpp"
#include "ebb/core/detail/kernels/window.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// These add `bias`, one element for each channel of their result, unless it is null. Then they apply `activation`.
Tensor convolve(const Convolution& sizes, const Tensor& x, const Tensor& w, const Tensor* bias = nullptr,
                Activation activation = {});
Tensor convolve_transposed(const Convolution& sizes, const Tensor& y, const Tensor& w, const Tensor* bias = nullptr,
                           Activation activation = {});

/// The window is not dilated, and is padded by at most half its size.
Tensor max_pool(const Tensor& x, const Window& window);
Tensor mean_pool(const Tensor& x, const Window& window);

/// The largest element in each of the `even_bin`s of the last `axes` axes.
Tensor adaptive_max_pool(const Tensor& x, int axes, Size3d bins);

/// New lengths for the last axes of an image, and how each element is made of the old ones.
struct Resampling {
    enum class Kind : unsigned char {
        nearest,
        linear,          ///< Between the centres of elements, with the edges of both images aligned...
        linear_aligned,  ///< ...or with the centres of their corners aligned.
        mean,            ///< Of an `even_bin`.
        antialiased,     ///< As `linear`, but when it shrinks, each new element reaches as far as its neighbours.
    };

    Kind kind;
    int axes;
    Size3d output;
    /// How many new elements span an old one, along each of the three axes. With 0, the lengths say.
    std::array<double, most_spatial_axes> scales{};
};

/// `x` may also be u8, and is then rounded.
Tensor resample(const Tensor& x, const Resampling& resampling);

}  // namespace ebb::detail
