#pragma once

// Exponentials, logarithms, powers and the hyperbolic functions on SIMD vectors.

#include <numbers>

#include "ebb/core/detail/kernels/simd/arithmetic.hpp"
#include "ebb/core/detail/kernels/simd/coefficients.hpp"

namespace ebb::detail::EBB_SET::simd {

/// exp(x) = 2^n (1 + expm1_r), from x = n ln 2 + r with a whole n and |r| <= ln 2 / 2. The caller bounds x.
template <class T>
struct Exponential {
    /// Adding this rounds to a whole n, and leaves the exponent field of 2^n in the low bits.
    static constexpr T rounder = simd::rounder<T> + exponent_bias<T>;

    /// Of x - less, where `less` is a small part that would be lost if it were taken from x first.
    EBB_INLINE explicit Exponential(Vec<T> x, Vec<T> less = 0) : rounded((x - less) * std::numbers::log2e + rounder) {
        // ln 2 in two parts, the first so short that its product with n is exact.
        constexpr T ln2_high = by_type<T>(0x1.62e4p-1, 0x1.62e42feep-1);
        constexpr T ln2_low = by_type<T>(1.4286068203094172e-6, 1.9082149292705877e-10);
        const Vec<T> n = rounded - rounder;
        expm1_r = near_zero((x - n * ln2_high) - n * ln2_low - less);
    }

    /// exp(r) - 1 for |r| <= ln 2 / 2.
    EBB_INLINE static Vec<T> near_zero(Vec<T> r) { return r + r * r * polynomial(r, exp_terms<T>); }

    /// x 2^n, which may overflow or be subnormal.
    EBB_INLINE Vec<T> scale(Vec<T> x) const { return times_power_of_two(x, rounded - rounder); }

    /// factor exp(x), which is finite wherever that product is.
    EBB_INLINE Vec<T> times(Vec<T> factor) const { return scale(factor + factor * expm1_r); }

    /// exp(x) - 1, where 2^n is a normal number.
    EBB_INLINE Vec<T> minus_one() const {
        const Vec<T> power = from_words(words(rounded) << fraction_bits<T>);
        return power * expm1_r + (power - 1);
    }

    Vec<T> rounded, expm1_r;
};

/// Past this, even half of exp(x) overflows.
template <class T>
inline constexpr T exp_overflows = by_type<T>(90, 711);

template <class T>
EBB_INLINE Vec<T> exp(Vec<T> x) {
    return Exponential<T>(limit(x, by_type<T>(-105, -746), exp_overflows<T>)).times(1);
}

template <class T>
EBB_INLINE Vec<T> expm1(Vec<T> x) {
    const Exponential<T> e(limit(x, T{-40}, exp_overflows<T>));
    return copysign(where(x > 40, e.times(1), e.minus_one()), x);
}

template <class T>
Vec<T> exp2(Vec<T> x) {
    x = limit(x, by_type<T>(-152, -1077), by_type<T>(129, 1025));
    const Vec<T> n = (x + rounder<T>)-rounder<T>;
    return times_power_of_two(1 + Exponential<T>::near_zero((x - n) * std::numbers::ln2), n);
}

template <class T>
EBB_INLINE Vec<T> tanh(Vec<T> x) {
    const Vec<T> e = Exponential<T>(2 * at_most(abs(x), 20)).minus_one();
    return copysign(e / (e + 2), x);
}

template <class T>
Vec<T> sinh(Vec<T> x) {
    const Exponential<T> exponential(at_most(abs(x), exp_overflows<T>));
    const Vec<T> e = exponential.minus_one();
    return copysign(where(abs(x) > 40, exponential.times(0.5), 0.5 * (e + e / (e + 1))), x);
}

template <class T>
Vec<T> cosh(Vec<T> x) {
    const Vec<T> half = Exponential<T>(at_most(abs(x), exp_overflows<T>)).times(0.5);
    return half + 0.25 / half;
}

/// The n for which a normal, positive u is 2^n m with m within a factor sqrt 2 of 1.
template <class T>
struct Octave {
    EBB_INLINE explicit Octave(Vec<T> u)
        : biased((words(u) + (words(Vec<T>(1)) - words(Vec<T>(std::numbers::sqrt2 / 2)))) >> fraction_bits<T>) {}

    EBB_INLINE Vec<T> minus_n() const {
        return (rounder<T> + exponent_bias<T>)-from_words(biased | words(Vec<T>(rounder<T>)));
    }

    /// x 2^-n, where n is 0 or both that and x are normal.
    EBB_INLINE Vec<T> reduce(Vec<T> x) const {
        return from_words(words(x) + words(Vec<T>(1)) - (biased << fraction_bits<T>));
    }

    decltype(words(Vec<T>())) biased;
};

/// log(1 + f), for 1 + f within a factor sqrt 2 of 1.
EBB_INLINE Vec<float> log_near_one(Vec<float> f) { return f + f * f * polynomial(f, log_terms<float>); }
EBB_INLINE Vec<double> log_near_one(Vec<double> f) {
    // It is 2 atanh(s), whose series is a third as long; and 2 s = f - s f keeps the leading term exact.
    const Vec<double> s = f / (2 + f), s2 = s * s;
    return f - s * (f - (s2 + s2) * polynomial(s2, atanh_terms<double>));
}

/// Whether some lane is zero, subnormal, negative, infinite or NaN.
template <class T>
EBB_INLINE bool any_irregular(Vec<T> x) {
    return any_lane(limit(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()) != x);
}

/// The logarithm where the argument is not a positive finite number, and else `regular`.
template <class T>
EBB_INLINE Vec<T> with_log_limits(Vec<T> x, Vec<T> regular) {
    return where(x > 0, where(x == infinity<T>, x, regular), where(x == 0, -infinity<T>, not_a_number<T>));
}

/// A logarithm of x = 2^n m in any base, as `combine(log m, -n)`.
template <class T, class Combine>
EBB_INLINE Vec<T> logarithm(Vec<T> x, Combine combine) {
    const bool irregular = any_irregular(x);
    Vec<T> shift = 0;
    if (irregular) [[unlikely]] {
        const Mask<T> subnormal = x < std::numeric_limits<T>::min();
        shift = where(subnormal, 54, 0);
        x = where(subnormal, x * 0x1p54, x);
    }
    const Octave<T> octave(x);
    const Vec<T> y = combine(log_near_one(octave.reduce(x) - 1), octave.minus_n() + shift);
    return irregular ? with_log_limits(x, y) : y;
}

template <class T>
EBB_INLINE Vec<T> log(Vec<T> x) {
    return logarithm(x, [](Vec<T> log_m, Vec<T> minus_n) { return log_m - minus_n * std::numbers::ln2; });
}

template <class T>
Vec<T> log2(Vec<T> x) {
    return logarithm(x, [](Vec<T> log_m, Vec<T> minus_n) { return log_m * std::numbers::log2e - minus_n; });
}

template <class T>
Vec<T> log10(Vec<T> x) {
    return logarithm(x, [](Vec<T> log_m, Vec<T> minus_n) {
        // log10(2) in two parts, so that powers of ten give whole numbers.
        constexpr double high = 0x1.344p-2, low = 4.605038981195214e-6;
        return (log_m * std::numbers::log10e - minus_n * low) - minus_n * high;
    });
}

template <class T>
EBB_INLINE Vec<T> log1p(Vec<T> x) {
    // m - 1 = x 2^-n - (1 - 2^-n) has all the bits of x that 1 + x has lost. 2^-n itself may be subnormal.
    const Vec<T> u = 1 + x;
    const Octave<T> octave(u);
    const Vec<T> f = octave.reduce(x) - (1 - 0.25 * octave.reduce(4));
    const Vec<T> y = log_near_one(f) - octave.minus_n() * std::numbers::ln2;
    if (any_irregular(u)) [[unlikely]] {
        return with_log_limits(u, y);
    }
    return y;
}

/// log(1 + excess) where x is small enough to be squared. Beyond, asinh(x) and acosh(x) are both log(2 x).
template <class T>
Vec<T> hyperbolic_angle(Vec<T> x, Vec<T> excess) {
    const Mask<T> huge = x > 0x1p60;
    return log1p(where(huge, x, excess)) + where(huge, std::numbers::ln2, 0);
}

template <class T>
Vec<T> asinh(Vec<T> x) {
    return copysign(hyperbolic_angle(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x))), x);
}

template <class T>
Vec<T> acosh(Vec<T> x) {
    const Vec<T> t = x - 1;
    return hyperbolic_angle(x, where(x < 1, not_a_number<T>, t + sqrt(t * t + 2 * t)));
}

template <class T>
Vec<T> atanh(Vec<T> x) {
    return copysign(0.5 * log1p(2 * (abs(x) / (1 - abs(x)))), x);
}

template <class T>
Vec<T> any_power(Vec<T> a, Vec<T> b) {
    if constexpr (sizeof(T) == 8) {
        // exp(b log a) magnifies the logarithm's rounding up to 700 times, and doubles have no wider type to hide it.
        return each_lane([](T base, T exponent) { return std::pow(base, exponent); }, a, b);
    } else {
        const auto power = [](Vec<double> base, Vec<double> exponent) { return exp(exponent * log(base)); };
        const Vec<T> size = where((b == 0) | (abs(a) == 1), 1, in_double(power, abs(a), b));
        const Mask<T> whole = trunc(b) == b, odd = whole & (2 * trunc(0.5 * b) != b);
        return where((a < 0) & (a > -infinity<T>)&!whole, not_a_number<T>, where(odd, copysign(size, a), size));
    }
}

/// a^b as a few products, for a whole or half `b` of a small size. If `compensated`, it keeps what each step rounds
/// away and adds that at the end, which is right only where nothing overflows or underflows.
template <bool compensated, class T>
EBB_INLINE Vec<T> power_by_products(Vec<T> a, double b) {
    struct Number {
        Vec<T> value, error = 0;
    };
    const auto invert = [](Number & x) __attribute__((always_inline)) {
        const Vec<T> inverse = 1 / x.value;
        if constexpr (compensated) x.error = inverse * (fma(-inverse, x.value, Vec<T>(1)) - inverse * x.error);
        x.value = inverse;
    };
    const int halves = static_cast<int>(2 * std::abs(b));
    Number y{1}, base{a};
    if (halves % 2 != 0) {
        // These powers drop the sign of an infinity and of a zero.
        base.value = where(a == -infinity<T>, infinity<T>, a + 0);
        y.value = sqrt(base.value);
        if constexpr (compensated) y.error = fma(-y.value, y.value, a) / (2 * y.value);
        if (b < 0) invert(y);
    }
    if (b <= -1) invert(base);
    for (int k = halves / 2; k > 0; --k) {
        const Vec<T> product = y.value * base.value;
        if constexpr (compensated)
            y.error = fma(y.value, base.value, -product) + (y.value * base.error + y.error * base.value);
        y.value = product;
    }
    return compensated ? where(a == 0, y.value, y.value + y.error) : y.value;
}

/// The same to within a last place, at any `a`.
template <class T>
EBB_INLINE Vec<T> small_power(Vec<T> a, double b) {
    if (b == -1 || (b >= 0 && b <= 1) || b == 2) return power_by_products<false>(a, b);  // which rounds once
    if constexpr (sizeof(T) == 4) {
        return in_double([b](Vec<double> base, Vec<double>) { return power_by_products<false>(base, b); }, a, a);
    } else if constexpr (has_fma) {
        const Mask<T> ordinary = (abs(a) < 1e70) & ((abs(a) > 1e-70) | (a == 0));
        return patch(
            power_by_products<true>(a, b), !ordinary, [b](double base) { return std::pow(base, b); }, a);
    } else {
        return any_power(a, Vec<T>(b));
    }
}

template <class T>
Vec<T> pow(Vec<T> a, Vec<T> b) {
    const T first = b.v[0];
    const bool is_uniform = !any_lane(b != first);
    if (is_uniform) {  // The commonest, and those of their derivatives, get their products laid out by the compiler.
        if (first == 2) return small_power(a, 2);
        if (first == 3) return small_power(a, 3);
        if (first == -1) return small_power(a, -1);
        if (first == -2) return small_power(a, -2);
        if (first == 0.5) return small_power(a, 0.5);
        if (first == -0.5) return small_power(a, -0.5);
    }
    const Mask<T> small = (trunc(2 * b) == 2 * b) & (b >= -3) & (b <= 4);
    if (is_uniform && any_lane(small)) return small_power(a, first);
    Vec<T> y = any_power(a, b);
    if (any_lane(small)) {  // An element's result must not depend on its neighbours' exponents.
        for (int lane = 0; lane < Vec<T>::lanes; ++lane) {
            if (small.bits[lane] != 0) y.v[lane] = small_power(a, b.v[lane]).v[lane];
        }
    }
    return y;
}

/// tanh(softplus(x)), from one exponential.
template <class T>
EBB_INLINE Vec<T> mish_gate(Vec<T> x) {
    const Vec<T> e = exp(at_most(x, 20)), rise = e * e + 2 * e;
    return rise / (rise + 2);
}

}  // namespace ebb::detail::EBB_SET::simd
