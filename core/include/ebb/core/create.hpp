#pragma once

#include <algorithm>
#include <iterator>

#include "ebb/core/layout.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb {

namespace detail {

template <class Range>
using RangeValue = std::remove_cvref_t<decltype(*std::data(std::declval<const Range&>()))>;

template <class Range>
concept NumberRange = std::is_arithmetic_v<RangeValue<Range>>;

/// What the numbers of a range are stored as: their own type, or the nearest that a tensor has.
template <class Range, class Given = RangeValue<Range>>
using StoredValue =
    std::conditional_t<Stored<Given>, Given, std::conditional_t<std::is_integral_v<Given>, std::int64_t, double>>;

/// One entry of a braced list of values: any number, or a `Real`. Integers keep all their 64 bits.
struct ListEntry {
    template <std::integral T>
    ListEntry(T number) : real(static_cast<double>(number)), integer(static_cast<std::int64_t>(number)), whole(true) {}
    template <std::floating_point T>
    ListEntry(T number) : real(static_cast<double>(number)) {}
    ListEntry(const Real& number) : real(number) {}

    Real real;
    std::int64_t integer = 0;
    bool whole = false;
};

/// Throws unless `count` values fill `shape`.
void require_filled(std::size_t count, const Shape& shape);

Tensor from_list(std::initializer_list<ListEntry> values, const Shape& shape, DType dtype);
Tensor over_memory(const void* elements, std::size_t count, const Shape& shape, DType dtype,
                   std::shared_ptr<const void> keeper);

}  // namespace detail

/// These throw for a negative length, or a size that overflows. `full` is differentiable in `fill`.
Tensor zeros(const Shape& shape, DType dtype = f32);
Tensor ones(const Shape& shape, DType dtype = f32);
Tensor full(const Shape& shape, const Real& fill, DType dtype = f32);
inline Tensor zeros_like(const Tensor& x) { return zeros(detail::storage_of(x).shape, x.dtype()); }
inline Tensor ones_like(const Tensor& x) { return ones(detail::storage_of(x).shape, x.dtype()); }

/// The [n, n] identity.
Tensor eye(Index n, DType dtype = f32);

/// 0, 1, ... count - 1.
Tensor arange(Index count, DType dtype = i64);

/// `count` evenly spaced values, both ends included.
Tensor linspace(double first, double last, Index count, DType dtype = f32);

/// A tensor of `values` in row-major order; without a shape, a vector. `values` is a braced list of numbers or
/// `Real`s, or a contiguous range of numbers. Throws unless they fill the shape and the dtype can hold them.
/// Unless a dtype is given, a braced list is f32, and a range keeps its own type; other integers than u8 become i64.
template <detail::NumberRange Range>
Tensor tensor(const Range& values, const Shape& shape, DType dtype = detail::dtype_of<detail::StoredValue<Range>>) {
    using Given = detail::RangeValue<Range>;
    using Stored = detail::StoredValue<Range>;
    if constexpr (std::is_unsigned_v<Given> && sizeof(Given) == sizeof(std::int64_t)) {
        for (const Given number : std::span(std::data(values), std::size(values))) {
            if (number >> 63 != 0) detail::fail("tensor: expected integers that i64 can hold, got {}", number);
        }
    }
    detail::require_filled(std::size(values), shape);
    Tensor copy = detail::uninitialised(shape, detail::dtype_of<Stored>);
    std::copy_n(std::data(values), std::size(values), detail::out<Stored>(copy));
    return cast(copy, dtype);
}
inline Tensor tensor(std::initializer_list<detail::ListEntry> values, const Shape& shape, DType dtype = f32) {
    return detail::from_list(values, shape, dtype);
}
template <detail::NumberRange Range>
Tensor tensor(const Range& values) {
    return tensor(values, Shape{std::size(values)});
}
inline Tensor tensor(std::initializer_list<detail::ListEntry> values) { return tensor(values, Shape{values.size()}); }

// The dtype is deduced, so that `{}` in its place can only be a shape.
template <detail::NumberRange Range>
Tensor tensor(const Range& values, std::same_as<DType> auto dtype) {
    return tensor(values, Shape{std::size(values)}, dtype);
}
Tensor tensor(std::initializer_list<detail::ListEntry> values, std::same_as<DType> auto dtype) {
    return tensor(values, Shape{values.size()}, dtype);
}

/// A tensor over the caller's memory, with no copy. ebb never writes there: a write to the tensor goes to a copy.
/// Throws unless the elements fill `shape`.
///
/// They must stay alive and unchanged while the tensor, a copy of it or a reshape of it is in use, and until a gradient
/// call that read it has ended. The results of other ops do not refer to them.
template <class T, std::size_t extent>
requires detail::Stored<std::remove_const_t<T>> Tensor borrow(std::span<T, extent> elements, const Shape& shape) {
    return detail::over_memory(elements.data(), elements.size(), shape, detail::dtype_of<std::remove_const_t<T>>, {});
}

/// The same for elements that never change while `keeper` lives, such as those of a mapped file. ebb holds `keeper`
/// for as long as anything refers to them.
template <class T, std::size_t extent>
requires detail::Stored<std::remove_const_t<T>> Tensor borrow(std::span<T, extent> elements, const Shape& shape,
                                                              std::shared_ptr<const void> keeper) {
    return detail::over_memory(elements.data(), elements.size(), shape, detail::dtype_of<std::remove_const_t<T>>,
                               std::move(keeper));
}

}  // namespace ebb
