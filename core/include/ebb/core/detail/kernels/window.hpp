#pragma once

// The sizes of windows that slide over images, [batch, channels, depth, height, width]. Images with fewer spatial axes
// have the last of these, and a length of 1 along the rest: so one kernel serves them all.

#include "ebb/core/shape.hpp"

namespace ebb::detail {

inline constexpr int most_spatial_axes = 3;

struct Size3d {
    constexpr Size3d(std::integral auto all) : Size3d(all, all, all) {}
    constexpr Size3d(AnyInteger slices, AnyInteger rows, AnyInteger columns)
        : depth(slices.value), height(rows.value), width(columns.value) {}

    /// The last `axes` lengths of `shape`.
    static constexpr Size3d from(const Shape& shape, int axes) {
        return {axes > 2 ? shape[-3] : 1, axes > 1 ? shape[-2] : 1, shape[-1]};
    }
    /// `leading`, then the last `axes` of these lengths.
    constexpr Shape after(Shape leading, int axes) const {
        for (int axis = most_spatial_axes - axes; axis < most_spatial_axes; ++axis) leading.push_back((*this)[axis]);
        return leading;
    }

    constexpr Index operator[](int axis) const { return axis == 0 ? depth : axis == 1 ? height : width; }
    constexpr Index& operator[](int axis) { return axis == 0 ? depth : axis == 1 ? height : width; }
    constexpr Index volume() const { return depth * height * width; }
    friend constexpr bool operator==(const Size3d&, const Size3d&) = default;

    Index depth, height, width;
};

/// `length(axis)` for each of the three.
constexpr Size3d for_each_axis(auto length) { return {length(0), length(1), length(2)}; }

struct Window {
    int axes;
    Size3d size, stride;
    Size3d before, after;  ///< The padding.
    Size3d dilation = 1;
    bool same = false;  ///< For exports: the padding is "same", and so follows the size of the image.

    /// From the first element that it reads to the last.
    constexpr Index extent(int axis) const { return dilation[axis] * (size[axis] - 1) + 1; }
    constexpr Size3d padded(Size3d image) const {
        return for_each_axis([&](int axis) { return before[axis] + image[axis] + after[axis]; });
    }
    /// How many places it has in `image`, where it must fit.
    constexpr Size3d places(Size3d image) const {
        return for_each_axis([&](int axis) { return (padded(image)[axis] - extent(axis)) / stride[axis] + 1; });
    }
    friend constexpr bool operator==(const Window&, const Window&) = default;
};

/// The sizes of y = x * w. The sum of dy * y is linear in each of x, w and dy, and its three ops are its three
/// derivatives: so the rule of each is the other two.
struct Convolution {
    Index batch, in_channels, out_channels, groups;
    Size3d input, output;
    Window window;

    Shape input_shape() const { return input.after({batch, in_channels}, window.axes); }
    Shape output_shape() const { return output.after({batch, out_channels}, window.axes); }
    Shape weight_shape() const { return window.size.after({out_channels, in_channels / groups}, window.axes); }
    friend constexpr bool operator==(const Convolution&, const Convolution&) = default;
};

}  // namespace ebb::detail
