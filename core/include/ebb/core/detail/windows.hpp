#pragma once

// Ops that slide a window over images, [batch, channels, height, width] in f32 or f64. The caller checks shapes and
// dtypes. All of them can be differentiated to any order.

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

struct Size2d {
    constexpr Size2d(std::integral auto both) : Size2d(both, both) {}
    constexpr Size2d(AnyInteger rows, AnyInteger columns) : height(rows.value), width(columns.value) {}

    constexpr Index area() const { return height * width; }
    friend constexpr bool operator==(const Size2d&, const Size2d&) = default;

    Index height, width;
};

struct Window {
    Size2d size, stride, padding, dilation = 1;

    /// From the first element that it reads to the last.
    constexpr Size2d extent() const {
        return {dilation.height * (size.height - 1) + 1, dilation.width * (size.width - 1) + 1};
    }
    /// How many places it has in `image`, where it must fit.
    constexpr Size2d places(Size2d image) const {
        return {(image.height + 2 * padding.height - extent().height) / stride.height + 1,
                (image.width + 2 * padding.width - extent().width) / stride.width + 1};
    }
    friend constexpr bool operator==(const Window&, const Window&) = default;
};

/// The sizes of y = x * w. The sum of dy * y is linear in each of x, w and dy, and the three ops below are its three
/// derivatives: so the rule of each is the other two.
struct Convolution {
    Index batch, in_channels, out_channels, groups;
    Size2d input, output;
    Window window;

    Shape input_shape() const { return {batch, in_channels, input.height, input.width}; }
    Shape output_shape() const { return {batch, out_channels, output.height, output.width}; }
    Shape weight_shape() const { return {out_channels, in_channels / groups, window.size.height, window.size.width}; }
    friend constexpr bool operator==(const Convolution&, const Convolution&) = default;
};

/// The first two add `bias`, one element for each channel of their result, unless it is null.
Tensor convolve(const Convolution& sizes, const Tensor& x, const Tensor& w, const Tensor* bias = nullptr);
Tensor convolve_transposed(const Convolution& sizes, const Tensor& y, const Tensor& w, const Tensor* bias = nullptr);
Tensor correlate(const Convolution& sizes, const Tensor& x, const Tensor& y);

/// These pool the last two axes, with a window that is not dilated and is padded by at most half its size.
Tensor max_pool(const Tensor& x, const Window& window);
Tensor mean_pool(const Tensor& x, const Window& window);

}  // namespace ebb::detail
