#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "ebb/core/bfloat16.hpp"
#include "ebb/core/error.hpp"

/// ENTRY(name, element type) for each dtype. Their positions are saved in checkpoints, so a new one goes last.
#define EBB_DTYPES(ENTRY)    \
    ENTRY(f32, float)        \
    ENTRY(f64, double)       \
    ENTRY(i64, std::int64_t) \
    ENTRY(u8, std::uint8_t)  \
    ENTRY(boolean, bool)     \
    ENTRY(bf16, BFloat16)

namespace ebb {

#define EBB_ENUMERATOR(name, Element) name,
/// The type of a tensor's elements. `f32` and `f64` are differentiated. `bf16` stores numbers in half the room, and
/// arithmetic on it is done in f32. The others hold labels, pixels and masks.
enum class DType : std::uint8_t { EBB_DTYPES(EBB_ENUMERATOR) };
#undef EBB_ENUMERATOR

#define EBB_CONSTANT(name, Element) inline constexpr DType name = DType::name;
/// Each dtype under its own name, as in `zeros({3}, f64)`.
EBB_DTYPES(EBB_CONSTANT)
#undef EBB_CONSTANT

std::string to_string(DType dtype);

namespace detail {

template <class Element>
struct DTypeOf;
#define EBB_DTYPE_OF(name, Element) \
    template <>                     \
    struct DTypeOf<Element> : std::integral_constant<DType, name> {};
EBB_DTYPES(EBB_DTYPE_OF)
#undef EBB_DTYPE_OF

/// The element type of some dtype.
template <class T>
concept Stored = requires {
    DTypeOf<T>::value;
};

template <Stored T>
inline constexpr DType dtype_of = DTypeOf<T>::value;

#define EBB_WIDTH(name, Element) sizeof(Element),
inline constexpr std::uint8_t dtype_widths[] = {EBB_DTYPES(EBB_WIDTH)};
#undef EBB_WIDTH

constexpr std::size_t element_bytes(DType dtype) { return dtype_widths[static_cast<std::size_t>(dtype)]; }

/// The dtypes that are computed in and differentiated, and those that hold whole numbers.
constexpr bool is_floating(DType dtype) { return dtype == f32 || dtype == f64; }
constexpr bool is_integral(DType dtype) { return dtype == i64 || dtype == u8 || dtype == boolean; }

/// The dtype that arithmetic on `dtype` is done in.
constexpr DType computed_as(DType dtype) { return dtype == bf16 ? f32 : dtype; }

/// The address of element `offset` of an array.
inline const void* advanced(const void* array, DType dtype, std::ptrdiff_t offset) {
    return static_cast<const std::byte*>(array) + offset * static_cast<std::ptrdiff_t>(element_bytes(dtype));
}
inline void* advanced(void* array, DType dtype, std::ptrdiff_t offset) {
    return const_cast<void*>(advanced(static_cast<const void*>(array), dtype, offset));
}

[[noreturn, gnu::cold]] void no_kernel_for(DType dtype);

/// Calls `body(T{})` with the element type of `dtype`. Throws unless that is one of the types listed.
template <Stored T, Stored... Others, class Body>
[[gnu::always_inline]] inline decltype(auto) with_type_among(DType dtype, Body&& body) {
    if constexpr (sizeof...(Others) != 0) {
        if (dtype != dtype_of<T>) return with_type_among<Others...>(dtype, body);
    } else if (dtype != dtype_of<T>) {
        no_kernel_for(dtype);
    }
    return body(T{});
}

template <class Body>
decltype(auto) with_float_type(DType dtype, Body&& body) {
    return with_type_among<float, double>(dtype, body);
}

/// The same for every dtype that C++ can compute in.
template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
    return with_type_among<float, double, std::int64_t, std::uint8_t, bool>(dtype, body);
}

/// The same for every dtype, for code that only moves or converts elements.
template <class Body>
decltype(auto) with_stored_type(DType dtype, Body&& body) {
    return with_type_among<float, double, std::int64_t, std::uint8_t, bool, BFloat16>(dtype, body);
}

}  // namespace detail
}  // namespace ebb

template <>
struct fmt::formatter<ebb::DType> : ebb::detail::StringFormatter<ebb::DType> {};
