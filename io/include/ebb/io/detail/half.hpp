#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace ebb::detail {

/// The IEEE 754 binary16 number with these bits, exactly.
inline float from_half(std::uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float magnitude = exponent == 0    ? std::ldexp(static_cast<float>(fraction), -24)
                            : exponent != 31 ? std::ldexp(static_cast<float>(fraction + 1024), exponent - 25)
                            : fraction == 0  ? std::numeric_limits<float>::infinity()
                                             : std::numeric_limits<float>::quiet_NaN();
    return bits >> 15 != 0 ? -magnitude : magnitude;
}

}  // namespace ebb::detail
