#pragma once

// Signs, roots and rounding on SIMD vectors, and the tools that the other functions are built from.

#include <array>
#include <limits>

#include "ebb/core/detail/kernels/simd.hpp"

namespace ebb::detail::EBB_SET::simd {

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;

/// One constant for each precision.
template <class T>
constexpr T by_type(double for_float, double for_double) {
    return static_cast<T>(sizeof(T) == 4 ? for_float : for_double);
}

/// Adding this rounds a small number to a whole one, and leaves that in the low bits.
template <class T>
inline constexpr T rounder = by_type<T>(0x1.8p23, 0x1.8p52);

/// The lanes as unsigned integers, which wrap round and shift in zeros.
using Words32 = std::uint32_t __attribute__((vector_size(vector_bytes)));
using Words64 = std::uint64_t __attribute__((vector_size(vector_bytes)));
EBB_INLINE Words32 words(Vec<float> x) { return reinterpret_cast<Words32>(x.v); }
EBB_INLINE Words64 words(Vec<double> x) { return reinterpret_cast<Words64>(x.v); }
EBB_INLINE Vec<float> from_words(Words32 bits) { return reinterpret_cast<Vec<float>::Floats>(bits); }
EBB_INLINE Vec<double> from_words(Words64 bits) { return reinterpret_cast<Vec<double>::Floats>(bits); }

/// Applies a scalar function to each lane.
template <class T, class F, class... More>
EBB_INLINE Vec<T> each_lane(F f, Vec<T> x, More... more) {
    for (int lane = 0; lane < Vec<T>::lanes; ++lane) x.v[lane] = static_cast<T>(f(x.v[lane], more.v[lane]...));
    return x;
}

/// `y`, with a scalar function of `x` in the few lanes that a vector formula does not cover.
template <class T, class F>
EBB_INLINE Vec<T> patch(Vec<T> y, Mask<T> uncovered, F f, Vec<T> x) {
    if (any_lane(uncovered)) [[unlikely]] {
        return where(uncovered, each_lane(f, x), y);
    }
    return y;
}

/// `f(a, b)` worked out in double precision, and rounded once.
template <class F>
EBB_INLINE Vec<float> in_double(F f, Vec<float> a, Vec<float> b) {
    return [&]<int... lane>(std::integer_sequence<int, lane...>) __attribute__((always_inline)) {
        constexpr int half = Vec<double>::lanes;
        using Half = Narrow<float, half>::Floats;
        const Vec<double> low =
            f(widened(__builtin_shufflevector(a.v, a.v, lane...)), widened(__builtin_shufflevector(b.v, b.v, lane...)));
        const Vec<double> high = f(widened(__builtin_shufflevector(a.v, a.v, (half + lane)...)),
                                   widened(__builtin_shufflevector(b.v, b.v, (half + lane)...)));
        return Vec<float>(__builtin_shufflevector(__builtin_convertvector(low.v, Half),
                                                  __builtin_convertvector(high.v, Half), lane..., (half + lane)...));
    }
    (std::make_integer_sequence<int, Vec<double>::lanes>{});
}

/// c[0] + c[1] x + c[2] x^2 ..., as two chains in x^2 so that they overlap.
template <class T, std::size_t count>
EBB_INLINE Vec<T> polynomial(Vec<T> x, const std::array<double, count>& c) {
    const Vec<T> x2 = x * x;
    Vec<T> high = c[count - 1], next = c[count - 2];
#pragma GCC unroll 32
    for (std::size_t taken = 3; taken <= count; ++taken) {
        Vec<T>& chain = taken % 2 == 1 ? high : next;
        chain = chain * x2 + c[count - taken];
    }
    return count % 2 == 1 ? next * x + high : high * x + next;
}

/// x + x^3 P(x^2).
template <class T, std::size_t count>
EBB_INLINE Vec<T> odd_series(Vec<T> x, const std::array<double, count>& c) {
    return x + x * (x * x) * polynomial(x * x, c);
}

template <class T>
EBB_INLINE Vec<T> abs(Vec<T> x) {
    return Vec<T>::from_bits(x.bits() & ~Vec<T>(-0.0).bits());
}

template <class T>
EBB_INLINE Vec<T> copysign(Vec<T> magnitude, Vec<T> sign) {
    return Vec<T>::from_bits(abs(magnitude).bits() | (sign.bits() & Vec<T>(-0.0).bits()));
}

// An x86 instruction at the native width. GCC 12 warns about its own unmasked AVX-512 forms.
#if defined(__AVX512F__)
#define EBB_X86(name, ...)                                                                      \
    if constexpr (sizeof(T) == 4) return Floats(_mm512_maskz_##name##_ps(0xFFFF, __VA_ARGS__)); \
    if constexpr (sizeof(T) == 8) return Floats(_mm512_maskz_##name##_pd(0xFF, __VA_ARGS__))
#elif defined(__AVX__)
#define EBB_X86(name, ...)                                                        \
    if constexpr (sizeof(T) == 4) return Floats(_mm256_##name##_ps(__VA_ARGS__)); \
    if constexpr (sizeof(T) == 8) return Floats(_mm256_##name##_pd(__VA_ARGS__))
#elif defined(__SSE2__)
#define EBB_X86(name, ...)                                                     \
    if constexpr (sizeof(T) == 4) return Floats(_mm_##name##_ps(__VA_ARGS__)); \
    if constexpr (sizeof(T) == 8) return Floats(_mm_##name##_pd(__VA_ARGS__))
#else
#define EBB_X86(name, ...)
#endif

template <class T, class Floats = typename Vec<T>::Floats>
EBB_INLINE Vec<T> sqrt(Vec<T> x) {
    EBB_X86(sqrt, x.v);
    return each_lane([](T lane) { return std::sqrt(lane); }, x);
}

/// `x` held within a bound, or both; a NaN stays.
template <class T, class Floats = typename Vec<T>::Floats>
EBB_INLINE Vec<T> at_most(Vec<T> x, std::type_identity_t<Vec<T>> high) {
    EBB_X86(min, high.v, x.v);
    return where(x > high, high, x);
}
template <class T, class Floats = typename Vec<T>::Floats>
EBB_INLINE Vec<T> at_least(Vec<T> x, std::type_identity_t<Vec<T>> low) {
    EBB_X86(max, low.v, x.v);
    return where(x < low, low, x);
}
template <class T>
EBB_INLINE Vec<T> limit(Vec<T> x, T low, T high) {
    return at_most(at_least(x, low), high);
}

/// x 2^n for a whole n of up to twice the exponents' range. The result may overflow or be subnormal.
template <class T, class Floats = typename Vec<T>::Floats>
EBB_INLINE Vec<T> times_power_of_two(Vec<T> x, Vec<T> n) {
#if defined(__AVX512F__)
    EBB_X86(scalef, x.v, n.v);
#else
    const auto twice_biased = words(n + (rounder<T> + 2 * exponent_bias<T>)), half = twice_biased >> 1;
    return x * from_words(half << fraction_bits<T>) * from_words((twice_biased - half) << fraction_bits<T>);
#endif
}

/// Whether a product and a sum are one instruction, which rounds once.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
inline constexpr bool has_fma = true;
#else
inline constexpr bool has_fma = false;
#endif

template <class T, class Floats = typename Vec<T>::Floats>
EBB_INLINE Vec<T> fma(Vec<T> a, Vec<T> b, Vec<T> c) {
#if defined(__FMA__)
    EBB_X86(fmadd, a.v, b.v, c.v);
#endif
    return each_lane([](T x, T y, T z) { return std::fma(x, y, z); }, a, b, c);
}

// Rounding is one instruction from AVX on.
#if defined(__AVX512F__)
#define EBB_X86_ROUND(direction) EBB_X86(roundscale, x.v, (direction) | _MM_FROUND_NO_EXC)
#elif defined(__AVX__)
#define EBB_X86_ROUND(direction) EBB_X86(round, x.v, (direction) | _MM_FROUND_NO_EXC)
#else
#define EBB_X86_ROUND(direction)
#endif

/// Halves go to the even neighbour.
template <class T, class Floats = typename Vec<T>::Floats>
Vec<T> rint(Vec<T> x) {
    EBB_X86_ROUND(_MM_FROUND_TO_NEAREST_INT);
    constexpr T all_whole = by_type<T>(0x1p23, 0x1p52);
    return where(abs(x) < all_whole, copysign((abs(x) + all_whole) - all_whole, x), x);
}

template <class T, class Floats = typename Vec<T>::Floats>
Vec<T> trunc(Vec<T> x) {
    EBB_X86_ROUND(_MM_FROUND_TO_ZERO);
    const Vec<T> size = abs(x), nearest = rint(size);
    return copysign(where(nearest > size, nearest - 1, nearest), x);
}

template <class T, class Floats = typename Vec<T>::Floats>
Vec<T> floor(Vec<T> x) {
    EBB_X86_ROUND(_MM_FROUND_TO_NEG_INF);
    const Vec<T> whole = trunc(x);
    return where(whole > x, whole - 1, whole);
}
#undef EBB_X86_ROUND
#undef EBB_X86

template <class T>
EBB_INLINE bool any_nan(Vec<T> x) {
#if defined(__AVX512F__)  // straight from the mask register
    if constexpr (sizeof(T) == 4) return _mm512_cmp_ps_mask(x.v, x.v, _CMP_UNORD_Q) != 0;
    if constexpr (sizeof(T) == 8) return _mm512_cmp_pd_mask(x.v, x.v, _CMP_UNORD_Q) != 0;
#else
    return any_lane(x != x);
#endif
}

template <class T>
EBB_INLINE Vec<T> zero_beats_nan(Vec<T> a, Vec<T> b) {
    const Vec<T> product = a * b;
    if (any_nan(product)) [[unlikely]] {
        return where((product != product) & ((a == 0) | (b == 0)), 0, product);
    }
    return product;
}

template <class T>
Vec<T> ceil(Vec<T> x) {
    return -floor(-x);
}

/// Halves go away from zero.
template <class T>
Vec<T> round(Vec<T> x) {
    const Vec<T> whole = trunc(x);
    return where(abs(x - whole) >= 0.5, whole + copysign(Vec<T>(1), x), whole);
}

template <class T>
Vec<T> hypot(Vec<T> a, Vec<T> b) {
    // Scaling by a power of two keeps the squares in range.
    constexpr T far = by_type<T>(0x1p50, 0x1p500), step = by_type<T>(0x1p100, 0x1p600);
    const Vec<T> size = at_least(abs(a), abs(b));
    const Vec<T> scale = where(size > far, 1 / step, where(size < 1 / far, step, 1));
    const Vec<T> x = a * scale, y = b * scale;
    return where((abs(a) == infinity<T>) | (abs(b) == infinity<T>), infinity<T>, sqrt(x * x + y * y) / scale);
}

}  // namespace ebb::detail::EBB_SET::simd
