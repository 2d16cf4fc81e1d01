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

/// A size, for both ends of each axis; `{before, after}` for each axis; or "same".
template <int axes, class Size = SizeOf<axes>>
struct Padding {
    constexpr Padding(Size both) : before(both), after(both) {}
    template <std::integral... Counts>
    requires(sizeof...(Counts) == 1 || sizeof...(Counts) == axes) constexpr Padding(Counts... lengths)
        : Padding(Size(lengths...)) {}
    constexpr Padding(Margins x) requires(axes == 1) : before(x.before), after(x.after) {}
    constexpr Padding(Margins y, Margins x) requires(axes == 2) : before(y.before, x.before), after(y.after, x.after) {}
    constexpr Padding(Margins z, Margins y, Margins x) requires(axes == 3)
        : before(z.before, y.before, x.before), after(z.after, y.after, x.after) {}
    Padding(const char* word) : before(0), after(0), same(is_same_padding(word)) {}

    Size before, after;
    bool same = false;
};

}  // namespace ebb::detail

namespace ebb {

/// A size on an image, `{height, width}`, and in a volume, `{depth, height, width}`. One number stands for all.
using Size2d = detail::Size2d;
using Size3d = detail::Size3d;

}  // namespace ebb
