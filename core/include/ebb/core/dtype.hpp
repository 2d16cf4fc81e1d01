#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "ebb/core/error.hpp"

namespace ebb {

/// The type of a tensor's elements. `f32` and `f64` are differentiated; the others hold labels, pixels and masks.
enum class DType : std::uint8_t { f32, f64, i64, u8, boolean };

inline constexpr DType f32 = DType::f32, f64 = DType::f64, i64 = DType::i64, u8 = DType::u8, boolean = DType::boolean;

std::string to_string(DType dtype);

namespace detail {

constexpr bool is_floating(DType dtype) { return dtype == f32 || dtype == f64; }

constexpr std::size_t element_bytes(DType dtype) { return dtype == f32 ? 4 : dtype == f64 || dtype == i64 ? 8 : 1; }

/// The address of element `offset` of an array.
inline const void* advanced(const void* array, DType dtype, std::ptrdiff_t offset) {
    return static_cast<const std::byte*>(array) + offset * static_cast<std::ptrdiff_t>(element_bytes(dtype));
}
inline void* advanced(void* array, DType dtype, std::ptrdiff_t offset) {
    return const_cast<void*>(advanced(static_cast<const void*>(array), dtype, offset));
}

template <class T>
concept Stored = std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, std::int64_t> ||
    std::is_same_v<T, std::uint8_t> || std::is_same_v<T, bool>;

template <Stored T>
inline constexpr DType dtype_of = std::is_same_v<T, float>          ? f32
                                  : std::is_same_v<T, double>       ? f64
                                  : std::is_same_v<T, std::int64_t> ? i64
                                  : std::is_same_v<T, std::uint8_t> ? u8
                                                                    : boolean;

/// Calls `body(T{})` with the element type of an f32 or f64 tensor.
template <class Body>
decltype(auto) with_float_type(DType dtype, Body&& body) {
    return dtype == f32 ? body(float{}) : body(double{});
}

/// Calls `body(T{})` with the element type of any tensor.
template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
    switch (dtype) {
        case i64: return body(std::int64_t{});
        case u8: return body(std::uint8_t{});
        case boolean: return body(bool{});
        default: return with_float_type(dtype, body);
    }
}

}  // namespace detail
}  // namespace ebb

template <>
struct fmt::formatter<ebb::DType> : ebb::detail::StringFormatter<ebb::DType> {};
