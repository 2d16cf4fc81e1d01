#pragma once

// How the layers' sizes may be written.

#include <type_traits>

#include "ebb/core/detail/kernels/window.hpp"

namespace ebb::detail {

/// A shape, which may be written as one bare length.
struct Lengths : Shape {
    using Shape::Shape;
    Lengths(const Shape& shape) : Shape(shape) {}
    Lengths(std::integral auto length) : Shape{length} {}
};

struct Size1d {
    constexpr Size1d(std::integral auto count) : length(static_cast<Index>(count)) {}

    friend constexpr bool operator==(const Size1d&, const Size1d&) = default;

    Index length;
};

struct Size2d {
    constexpr Size2d(std::integral auto both) : Size2d(both, both) {}
    constexpr Size2d(AnyInteger rows, AnyInteger columns) : height(rows.value), width(columns.value) {}

    constexpr Index area() const { return height * width; }
    friend constexpr bool operator==(const Size2d&, const Size2d&) = default;

    Index height, width;
};

/// A length for each of `axes` spatial axes, or one number for all.
template <int axes>
using SizeOf = std::conditional_t<axes == 1, Size1d, std::conditional_t<axes == 2, Size2d, Size3d>>;

/// The padding at the two ends of one axis.
struct Margins {
    constexpr Margins(AnyInteger first, AnyInteger last) : before(first.value), after(last.value) {}

    Index before, after;
};

/// True for "same". Throws for any other word.
bool is_same_padding(const char* word);

/// A size, for both ends of each axis; `{before, after}` for each axis; or "same". As a size, it is what lies before.
template <int axes, class Size = SizeOf<axes>>
struct Padding : Size {
    using Size::Size;
    constexpr Padding(Size both) : Size(both) {}
    constexpr Padding(Margins x) requires(axes == 1) : Size(x.before), excess(x.after - x.before) {}
    constexpr Padding(Margins y, Margins x) requires(axes == 2)
        : Size(y.before, x.before), excess(y.after - y.before, x.after - x.before) {}
    constexpr Padding(Margins z, Margins y, Margins x) requires(axes == 3)
        : Size(z.before, y.before, x.before), excess(z.after - z.before, y.after - y.before, x.after - x.before) {}
    Padding(const char* word) : Size(0), same(is_same_padding(word)) {}

    Size excess = 0;  ///< Of what lies after, over what lies before.
    bool same = false;
};

}  // namespace ebb::detail

namespace ebb {

/// A size on an image, `{height, width}`, and in a volume, `{depth, height, width}`. One number stands for all.
using Size2d = detail::Size2d;
using Size3d = detail::Size3d;

}  // namespace ebb
