#pragma once

// The functions of <cmath> on SIMD vectors, within a few ulp over the whole range, with IEEE's special values.

#include <array>
#include <limits>
#include <numbers>

#include "ebb/core/detail/functions.hpp"
#include "ebb/core/detail/simd.hpp"

namespace ebb::detail::simd {

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;

/// One constant for each precision.
template <class T>
constexpr T by_type(double for_float, double for_double) {
    return static_cast<T>(sizeof(T) == 4 ? for_float : for_double);
}

/// Applies a scalar function to each lane.
template <class T, class F, class... More>
EBB_INLINE Vec<T> each_lane(F f, Vec<T> x, More... more) {
    for (int lane = 0; lane < Vec<T>::lanes; ++lane) x.v[lane] = static_cast<T>(f(x.v[lane], more.v[lane]...));
    return x;
}

/// c[0] + c[1] x + c[2] x^2 ..., as two chains in x^2 so that they overlap.
template <class T, std::size_t count>
EBB_INLINE Vec<T> polynomial(Vec<T> x, const std::array<double, count>& c) {
    const Vec<T> x2 = x * x;
    Vec<T> high = c[count - 1], next = c[count - 2];
#pragma GCC unroll 32
    for (std::size_t i = count - 2; i-- > 0;) {
        Vec<T>& chain = (count - i) % 2 == 1 ? high : next;
        chain = chain * x2 + c[i];
    }
    return count % 2 == 1 ? next * x + high : high * x + next;
}

template <class T>
EBB_INLINE Vec<T> abs(Vec<T> x) {
    return Vec<T>::from_bits(x.bits() & ~Vec<T>(-0.0).bits());
}

template <class T>
EBB_INLINE Vec<T> copysign(Vec<T> magnitude, Vec<T> sign) {
    return Vec<T>::from_bits(abs(magnitude).bits() | (sign.bits() & Vec<T>(-0.0).bits()));
}

template <class T>
EBB_INLINE Vec<T> sqrt(Vec<T> x) {
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) return typename Vec<T>::Floats(_mm512_maskz_sqrt_ps(0xFFFF, x.v));
    if constexpr (sizeof(T) == 8) return typename Vec<T>::Floats(_mm512_maskz_sqrt_pd(0xFF, x.v));
#else
    return each_lane([](T lane) { return std::sqrt(lane); }, x);
#endif
}

/// `x` held within the bounds; a NaN stays.
template <class T>
EBB_INLINE Vec<T> limit(Vec<T> x, T low, T high) {
    x = where(x < low, low, x);
    return where(x > high, high, x);
}

template <class T>
EBB_INLINE Vec<T> zero_beats_nan(Vec<T> a, Vec<T> b) {
    const Vec<T> product = a * b;
    if (any_lane(product != product)) [[unlikely]] {
        return where((a == 0) | (b == 0), 0, product);
    }
    return product;
}

/// x = n ln 2 + r, with a whole n and |r| <= ln 2 / 2.
template <class T>
struct Exponential {
    /// Adding this rounds to a whole number, and leaves it in the low bits.
    static constexpr T rounder = by_type<T>(0x1.8p23, 0x1.8p52);

    EBB_INLINE explicit Exponential(Vec<T> x) : rounded(x * std::numbers::log2e + rounder) {
        // ln 2 in two parts, the first so short that its product with n is exact.
        constexpr T ln2_high = by_type<T>(0x1.62e4p-1, 0x1.62e42feep-1);
        constexpr T ln2_low = by_type<T>(1.4286068203094172e-6, 1.9082149292705877e-10);
        static constexpr auto inverse_factorials = [] {
            std::array<double, sizeof(T) == 4 ? 6 : 12> terms{0.5};
            for (std::size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] / static_cast<double>(i + 2);
            return terms;
        }();
        const Vec<T> n = rounded - rounder, r = (x - n * ln2_high) - n * ln2_low;
        expm1_r = r + r * r * polynomial(r, inverse_factorials);
    }

    /// x 2^n, which may overflow or be subnormal.
    EBB_INLINE Vec<T> scale(Vec<T> x) const {
#if defined(__AVX512F__)
        const Vec<T> n = rounded - rounder;
        if constexpr (sizeof(T) == 4) return typename Vec<T>::Floats(_mm512_maskz_scalef_ps(0xFFFF, x.v, n.v));
        if constexpr (sizeof(T) == 8) return typename Vec<T>::Floats(_mm512_maskz_scalef_pd(0xFF, x.v, n.v));
#else
        const auto n = rounded.bits() - Vec<T>(rounder).bits(), half = n >> 1;
        return x * Vec<T>::from_bits((half + exponent_bias<T>) << fraction_bits<T>) *
               Vec<T>::from_bits((n - half + exponent_bias<T>) << fraction_bits<T>);
#endif
    }

    /// exp(x) - 1, where 2^n is finite.
    EBB_INLINE Vec<T> minus_one() const {
        const Vec<T> power = scale(1);
        return power * expm1_r + (power - 1);
    }

    Vec<T> rounded, expm1_r;
};

template <class T>
EBB_INLINE Vec<T> exp(Vec<T> x) {
    const Exponential<T> e(limit(x, by_type<T>(-105, -746), by_type<T>(89, 710)));
    return e.scale(1 + e.expm1_r);
}

template <class T>
EBB_INLINE Vec<T> expm1(Vec<T> x) {
    const Exponential<T> e(limit(x, T{-40}, by_type<T>(89, 710)));
    return where(x > 40, e.scale(1 + e.expm1_r), where(x == 0, x, e.minus_one()));
}

template <class T>
EBB_INLINE Vec<T> tanh(Vec<T> x) {
    const Vec<T> size = abs(x), e = Exponential<T>(2 * where(size > 20, 20, size)).minus_one();
    return copysign(e / (e + 2), x);
}

/// log(u + tail) - shift ln 2, for a normal, positive, finite u and a `tail` below its last bit.
template <class T>
EBB_INLINE Vec<T> log_of_normal(Vec<T> u, Vec<T> tail, Vec<T> shift) {
    // u = 2^n (1 + f) with 1 + f within a factor sqrt 2 of 1, and log(1 + f) = 2 atanh(s) for s = f / (2 + f).
    static constexpr auto series = [] {
        std::array<double, sizeof(T) == 4 ? 4 : 10> terms{};
        for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = 2 / static_cast<double>(2 * i + 3);
        return terms;
    }();
    constexpr T rounder = Exponential<T>::rounder;
    const auto exponent = (u.bits() - Vec<T>(std::numbers::sqrt2 / 2).bits()) >> fraction_bits<T>;
    const auto power = exponent << fraction_bits<T>;
    const Vec<T> n = Vec<T>::from_bits(exponent + Vec<T>(rounder).bits()) - rounder;
    // Past 2^60 the tail no longer matters, and 2^-n need not exist.
    const Vec<T> inverse_power = where(n > 60, 0, Vec<T>::from_bits(Vec<T>(1).bits() - power));
    Vec<T> f = Vec<T>::from_bits(u.bits() - power) - 1;
    if (!__builtin_constant_p(tail.v[0])) f += tail * inverse_power;
    const Vec<T> s = f / (2 + f), s2 = s * s;
    return (n - shift) * std::numbers::ln2 + (f - s * (f - s2 * polynomial(s2, series)));
}

/// The logarithm where the argument is not a positive finite number, and else `regular`.
template <class T>
EBB_INLINE Vec<T> with_log_limits(Vec<T> x, Vec<T> regular) {
    const Vec<T> not_positive = where(x == 0, -infinity<T>, std::numeric_limits<T>::quiet_NaN());
    return where(x > 0, where(x == infinity<T>, x, regular), not_positive);
}

template <class T>
EBB_INLINE Vec<T> log(Vec<T> x) {
    const Mask<T> subnormal = x < std::numeric_limits<T>::min();
    return with_log_limits(x, log_of_normal<T>(where(subnormal, x * 0x1p54, x), 0, where(subnormal, 54, 0)));
}

template <class T>
EBB_INLINE Vec<T> log1p(Vec<T> x) {
    const Vec<T> u = 1 + x;
    return with_log_limits(u, where(u == 1, x, log_of_normal<T>(u, x - (u - 1), 0)));
}

#define EBB_EACH_LANE(name)                                                             \
    template <class T, class... More>                                                   \
    Vec<T> name(Vec<T> x, More... more) {                                               \
        return each_lane([](auto... lane) { return math::name(lane...); }, x, more...); \
    }
EBB_EACH_LANE(cbrt)
EBB_EACH_LANE(exp2)
EBB_EACH_LANE(log2)
EBB_EACH_LANE(log10)
EBB_EACH_LANE(sin)
EBB_EACH_LANE(cos)
EBB_EACH_LANE(tan)
EBB_EACH_LANE(asin)
EBB_EACH_LANE(acos)
EBB_EACH_LANE(atan)
EBB_EACH_LANE(sinh)
EBB_EACH_LANE(cosh)
EBB_EACH_LANE(asinh)
EBB_EACH_LANE(acosh)
EBB_EACH_LANE(atanh)
EBB_EACH_LANE(erf)
EBB_EACH_LANE(erfc)
EBB_EACH_LANE(lgamma)
EBB_EACH_LANE(tgamma)
EBB_EACH_LANE(floor)
EBB_EACH_LANE(ceil)
EBB_EACH_LANE(round)
EBB_EACH_LANE(trunc)
EBB_EACH_LANE(pow)
EBB_EACH_LANE(atan2)
EBB_EACH_LANE(hypot)
EBB_EACH_LANE(fmod)
EBB_EACH_LANE(polygamma_of)
#undef EBB_EACH_LANE

}  // namespace ebb::detail::simd
