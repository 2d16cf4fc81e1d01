#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

namespace ebb {

/// The element of a `bf16` tensor: the upper half of a float, with the same range and 8 significant bits.
/// It is made by rounding to the nearest, with ties to even. A NaN stays one, and so does an infinity.
struct BFloat16 {
    BFloat16() = default;
    [[gnu::always_inline]] constexpr explicit BFloat16(float x) : bits(rounded_bits(x)) {}
    [[gnu::always_inline]] constexpr explicit BFloat16(double x) : BFloat16(rounded_to_odd(x)) {}
    [[gnu::always_inline]] constexpr explicit BFloat16(std::integral auto x) : BFloat16(static_cast<double>(x)) {}

    [[gnu::always_inline]] constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

    std::uint16_t bits;

private:
    [[gnu::always_inline]] static constexpr std::uint16_t rounded_bits(float x) {
        const auto all = std::bit_cast<std::uint32_t>(x);
        constexpr std::uint32_t infinity = 0x7F800000, quiet = 0x00400000;
        const bool is_nan = (all & 0x7FFFFFFF) > infinity;
        return static_cast<std::uint16_t>((is_nan ? all | quiet : all + 0x7FFF + (all >> 16 & 1)) >> 16);
    }

    /// The nearest float might be a tie that `x` is not. Of the two floats around `x`, the odd one never is.
    [[gnu::always_inline]] static constexpr float rounded_to_odd(double x) {
        const auto nearest = static_cast<float>(x);
        if (nearest == x || nearest != nearest) return nearest;
        const bool overshoots = x > 0 ? nearest > x : nearest < x;
        return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - (overshoots ? 1 : 0)) | 1);
    }
};

}  // namespace ebb
