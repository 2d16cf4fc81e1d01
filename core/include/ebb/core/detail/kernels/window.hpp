#pragma once

// The sizes of windows that slide over images, [batch, channels, height, width].

#include "ebb/core/shape.hpp"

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

/// The sizes of y = x * w. The sum of dy * y is linear in each of x, w and dy, and its three ops are its three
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

}  // namespace ebb::detail
