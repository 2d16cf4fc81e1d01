#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

#include "ebb/core/detail/base/index.hpp"
#include "ebb/core/error.hpp"

namespace ebb {

namespace detail {

/// Any integer, so that a braced list may mix signed and unsigned ones.
struct AnyInteger {
    template <std::integral T>
    constexpr AnyInteger(T integer) : value(static_cast<Index>(integer)) {}
    Index value;
};

}  // namespace detail

/// The lengths of a tensor's axes, outermost first. `Shape{}` has no axes and one element. Throws past `max_rank`.
class Shape {
public:
    static constexpr int max_rank = 8;

    constexpr Shape() = default;
    constexpr Shape(std::initializer_list<detail::AnyInteger> lengths) {
        for (const auto length : lengths) push_back(length.value);
    }
    template <std::integral T>
    Shape(const std::vector<T>& lengths) {
        for (const T length : lengths) push_back(static_cast<Index>(length));
    }

    /// The number of axes.
    constexpr std::size_t size() const { return static_cast<std::size_t>(rank_); }
    constexpr int rank() const { return rank_; }
    constexpr bool empty() const { return rank_ == 0; }

    /// A negative axis counts from the end. Throws for an axis that does not exist.
    constexpr Index operator[](Index axis) const { return lengths_[position(axis)]; }
    constexpr Index& operator[](Index axis) { return lengths_[position(axis)]; }

    constexpr const Index* begin() const { return lengths_.data(); }
    constexpr const Index* end() const { return lengths_.data() + rank_; }

    constexpr void push_back(Index length) {
        if (rank_ == max_rank) too_many_axes();
        lengths_[rank_++] = length;
    }

    friend constexpr bool operator==(const Shape& a, const Shape& b) {
        if (a.rank_ != b.rank_) return false;
        for (int axis = 0; axis < a.rank_; ++axis) {
            if (a.lengths_[axis] != b.lengths_[axis]) return false;
        }
        return true;
    }

private:
    constexpr Index position(Index axis) const {
        if (axis < -rank_ || axis >= rank_) no_such_axis(axis);
        return axis < 0 ? axis + rank_ : axis;
    }
    [[noreturn]] static void too_many_axes();
    [[noreturn]] void no_such_axis(Index axis) const;

    std::array<Index, max_rank> lengths_{};
    int rank_ = 0;
};

/// As in "[2, 3]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

/// One axis, or a braced list of them; negative ones count from the end. A floating-point number is no axis.
class Axes {
public:
    template <std::integral T>
    constexpr Axes(T axis) : list_{axis} {}
    constexpr Axes(std::initializer_list<detail::AnyInteger> axes) : list_(axes) {}
    template <std::integral T>
    Axes(const std::vector<T>& axes) : list_(axes) {}

    constexpr const Index* begin() const { return list_.begin(); }
    constexpr const Index* end() const { return list_.end(); }

private:
    Shape list_;
};

namespace detail {

/// Room is left for an element's size and the pool's rounding.
inline constexpr Index most_elements = PTRDIFF_MAX / 16;

[[gnu::cold]] Index count_unusual(const Shape& shape);

/// The number of elements. Throws for a negative length or a count that overflows.
inline Index element_count(const Shape& shape) {
    Index count = 1;
    for (const Index length : shape) {
        if (length <= 0 || __builtin_mul_overflow(count, length, &count)) return count_unusual(shape);
    }
    return count <= most_elements ? count : count_unusual(shape);
}
Index element_count(Index planes, Index rows, Index columns);

/// `axis` counted from the start. Throws, naming `op`, if `shape` has no such axis.
int resolve_axis(const char* op, Index axis, const Shape& shape);

/// NumPy's broadcasting. Throws, naming `op` and both shapes, if they do not fit.
Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);

/// The axes in [first, last).
Shape sub_shape(const Shape& shape, int first, int last);

/// A row-major array seen as [outer, length, inner] around some adjacent axes.
struct AxisSplit {
    Index outer, length, inner;
};
AxisSplit split_at(const Shape& shape, int first, int last);

}  // namespace detail
}  // namespace ebb

template <>
struct fmt::formatter<ebb::Shape> : ebb::detail::StringFormatter<ebb::Shape> {};
