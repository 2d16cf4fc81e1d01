#pragma once

// The trigonometric functions and their inverses on SIMD vectors.

#include <numbers>

#include "ebb/core/detail/kernels/simd/arithmetic.hpp"
#include "ebb/core/detail/kernels/simd/coefficients.hpp"

namespace ebb::detail::EBB_SET::simd {

/// x - n pi / 2, for a whole n below 2^20. Near a multiple of pi / 2 nearly every bit cancels, so the constant comes
/// in pieces of 33 bits, whose products with n are exact.
EBB_INLINE Vec<double> less_quarter_turns(Vec<double> x, Vec<double> n) {
    return x - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2ep-69 - n * 0x1.b839a252049c1p-104;
}
EBB_INLINE Vec<float> less_quarter_turns(Vec<float> x, Vec<float> n) {
    return in_double([](Vec<double> wide_x, Vec<double> wide_n) { return less_quarter_turns(wide_x, wide_n); }, x, n);
}

/// The sine and cosine of an angle that is not `huge`.
template <class T>
struct Angle {
    EBB_INLINE explicit Angle(Vec<T> x) : huge(abs(x) > 0x1p20) {
        const Vec<T> rounded = x * (2 * std::numbers::inv_pi) + rounder<T>;
        const Vec<T> r = less_quarter_turns(x, rounded - rounder<T>);
        const Vec<T> sin_r = copysign(odd_series(r, sin_terms<T>), r);
        const Vec<T> cos_r = 1 + r * r * polynomial(r * r, cos_terms<T>);

        // Each quarter turn swaps the two, and every second one changes a sign.
        constexpr int to_sign = 8 * sizeof(T) - 1;
        const auto turns = words(rounded);
        const Mask<T> odd{(rounded.bits() & 1) != 0};
        sine = from_words(words(where(odd, cos_r, sin_r)) ^ (turns >> 1 << to_sign));
        cosine = from_words(words(where(odd, sin_r, cos_r)) ^ ((turns + 1) >> 1 << to_sign));
    }

    Mask<T> huge;
    Vec<T> sine, cosine;
};

template <class T>
Vec<T> sin(Vec<T> x) {
    const Angle<T> angle(x);
    const auto scalar = [](T lane) { return std::sin(lane); };
    return patch(angle.sine, angle.huge, scalar, x);
}

template <class T>
Vec<T> cos(Vec<T> x) {
    const Angle<T> angle(x);
    const auto scalar = [](T lane) { return std::cos(lane); };
    return patch(angle.cosine, angle.huge, scalar, x);
}

template <class T>
Vec<T> tan(Vec<T> x) {
    const Angle<T> angle(x);
    const auto scalar = [](T lane) { return std::tan(lane); };
    return patch(angle.sine / angle.cosine, angle.huge, scalar, x);
}

/// quarter_turns pi / 2 - x, with the part of pi that `T` cannot hold.
template <class T>
EBB_INLINE Vec<T> complement(Vec<T> x, int quarter_turns = 1) {
    constexpr T high = std::numbers::pi_v<T> / 2, low = by_type<T>(-4.371139000186243e-8, 6.123233995736766e-17);
    return static_cast<T>(quarter_turns) * high - (x - static_cast<T>(quarter_turns) * low);
}

/// asin(x) up to |x| = 1/2. Beyond, where the series is slow, acos|x| by the half-angle formula.
template <class T>
Vec<T> nearer_arc(Vec<T> x) {
    const Mask<T> steep = abs(x) > 0.5;
    const Vec<T> arc = odd_series(where(steep, sqrt(0.5 - 0.5 * abs(x)), x), asin_terms<T>);
    return where(steep, 2 * arc, arc);
}

template <class T>
Vec<T> asin(Vec<T> x) {
    const Vec<T> arc = nearer_arc(x);
    return copysign(where(abs(x) > 0.5, complement(arc), arc), x);
}

template <class T>
Vec<T> acos(Vec<T> x) {
    const Vec<T> arc = nearer_arc(x);
    return where(x > 0.5, arc, where(x < -0.5, complement(arc, 2), complement(arc)));
}

template <class T>
Vec<T> atan2(Vec<T> y, Vec<T> x) {
    const Vec<T> rise = abs(y), run = abs(x);
    const Mask<T> steep = rise > run, leftward = copysign(Vec<T>(1), x) < 0;
    const Vec<T> ratio = where(steep, run, rise) / where(steep, rise, run);
    // Two zeros lie on the axis, and two infinities on the diagonal.
    const Vec<T> arc = odd_series(where(rise == run, where(run == 0, 0, 1), ratio), atan_terms<T>);
    const Vec<T> from_axis = where(leftward, complement(arc, 2), arc);
    return copysign(where(steep, complement(where(leftward, -arc, arc)), from_axis), y);
}

template <class T>
Vec<T> atan(Vec<T> x) {
    const Mask<T> steep = abs(x) > 1;
    const Vec<T> arc = odd_series(where(steep, 1 / abs(x), abs(x)), atan_terms<T>);
    return copysign(where(steep, complement(arc), arc), x);
}

}  // namespace ebb::detail::EBB_SET::simd
