#pragma once

// The widest vector of the instruction set being compiled for, on the compilers' portable vector extension.
// For the sources in a `kernels/tuned` folder only: dispatch.hpp says how those are built.

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail::EBB_SET::simd {

#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64, registers = 32;
#elif defined(__AVX__)
inline constexpr int vector_bytes = 32, registers = 16;
#elif defined(__aarch64__)
inline constexpr int vector_bytes = 16, registers = 32;
#else
inline constexpr int vector_bytes = 16, registers = 16;
#endif

#define EBB_INLINE [[gnu::always_inline]] inline
#define EBB_UNROLL _Pragma("GCC unroll 16")

template <class T>
struct Native;
template <>
struct Native<float> {
    using Floats = float __attribute__((vector_size(vector_bytes)));
    using Ints = std::int32_t __attribute__((vector_size(vector_bytes)));
    using Int = std::int32_t;
};
template <>
struct Native<double> {
    using Floats = double __attribute__((vector_size(vector_bytes)));
    using Ints = std::int64_t __attribute__((vector_size(vector_bytes)));
    using Int = std::int64_t;
};

/// A plain vector of any width.
template <class T, Index lanes>
struct Narrow {
    // NOLINTNEXTLINE(modernize-use-using): GCC needs this form
    typedef T Floats __attribute__((vector_size(lanes * sizeof(T))));
};

/// The first `count % lanes` lanes and zeros, in pieces of a half, a quarter and so on: for want of a fast masked load.
template <Index lanes, class T, class Floats = typename Narrow<T, lanes>::Floats>
EBB_INLINE Floats load_in_pieces(const T* from, Index count) {
    if constexpr (lanes == 2) {
        return Floats{(count & 1) != 0 ? *from : 0, 0};
    } else {
        constexpr Index half = lanes / 2;
        auto low = load_in_pieces<half>(from + (count & half), count);
        decltype(low) high{};
        if ((count & half) != 0) {
            high = low;
            std::memcpy(&low, from, sizeof low);
        }
        return [&]<int... lane>(std::integer_sequence<int, lane...>) {
            return __builtin_shufflevector(low, high, lane...);
        }
        (std::make_integer_sequence<int, lanes>{});
    }
}

template <Index lanes, class T, class Floats>
EBB_INLINE void store_in_pieces(Floats floats, T* to, Index count) {
    if constexpr (lanes == 2) {
        if ((count & 1) != 0) *to = floats[0];
    } else {
        constexpr Index half = lanes / 2;
        typename Narrow<T, half>::Floats halves[2];
        std::memcpy(halves, &floats, sizeof floats);
        auto rest = halves[0];
        if ((count & half) != 0) {
            std::memcpy(to, &rest, sizeof rest);
            rest = halves[1];
        }
        store_in_pieces<half>(rest, to + (count & half), count);
    }
}

/// The result of a comparison: all ones or all zeros in each lane.
template <class T>
struct Mask {
    typename Native<T>::Ints bits;

    EBB_INLINE friend Mask operator&(Mask a, Mask b) { return {a.bits & b.bits}; }
    EBB_INLINE friend Mask operator|(Mask a, Mask b) { return {a.bits | b.bits}; }
    EBB_INLINE friend Mask operator!(Mask a) { return {~a.bits}; }
};

template <class T>
struct Vec {
    using Floats = typename Native<T>::Floats;
    using Ints = typename Native<T>::Ints;
    static constexpr Index lanes = vector_bytes / sizeof(T);

    Floats v;

    Vec() = default;
    EBB_INLINE Vec(Floats floats) : v(floats) {}
    /// The same number in every lane.
    template <class Number>
    requires std::is_arithmetic_v<Number> EBB_INLINE Vec(Number x) : v(static_cast<T>(x) - Floats{}) {}

    EBB_INLINE static Vec from_bits(Ints bits) { return reinterpret_cast<Floats>(bits); }
    EBB_INLINE Ints bits() const { return reinterpret_cast<Ints>(v); }

    EBB_INLINE static Vec load(const T* from) {
        Floats floats;
        std::memcpy(&floats, from, sizeof floats);
        return floats;
    }
    EBB_INLINE void store(T* to) const { std::memcpy(to, &v, sizeof v); }

    /// Which lanes are among the first `count`.
    EBB_INLINE static Mask<T> first(Index count) { return positions() < Vec(static_cast<int>(count)); }

    /// 0, 1, 2 and so on.
    EBB_INLINE static Vec positions() {
        return []<int... lane>(std::integer_sequence<int, lane...>) { return Floats{lane...}; }
        (std::make_integer_sequence<int, lanes>{});
    }

    /// The first `count` lanes, 0 <= count <= lanes, and zeros. No memory past them is touched.
    EBB_INLINE static Vec load(const T* from, Index count) {
#if defined(__AVX512F__)
        if constexpr (sizeof(T) == 4) return Floats(_mm512_maskz_loadu_ps((1U << count) - 1, from));
        if constexpr (sizeof(T) == 8) return Floats(_mm512_maskz_loadu_pd((1U << count) - 1, from));
#else
        // AVX's masked moves are microcoded on many processors, and slower than this.
        return count == lanes ? load(from) : Vec(load_in_pieces<lanes>(from, count));
#endif
    }
    EBB_INLINE void store(T* to, Index count) const {
#if defined(__AVX512F__)
        if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1U << count) - 1, v);
        if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(to, (1U << count) - 1, v);
#else
        count == lanes ? store(to) : store_in_pieces<lanes>(v, to, count);
#endif
    }

    EBB_INLINE friend Vec operator-(Vec a) { return -a.v; }
#define EBB_OPERATOR(op)                                                   \
    EBB_INLINE friend Vec operator op(Vec a, Vec b) { return a.v op b.v; } \
    EBB_INLINE friend Vec& operator op##=(Vec& a, Vec b) { return a = a op b; }
    EBB_OPERATOR(+)
    EBB_OPERATOR(-)
    EBB_OPERATOR(*)
    EBB_OPERATOR(/)
#undef EBB_OPERATOR
#define EBB_COMPARISON(op) \
    EBB_INLINE friend Mask<T> operator op(Vec a, Vec b) { return {a.v op b.v}; }
    EBB_COMPARISON(==)
    EBB_COMPARISON(!=)
    EBB_COMPARISON(<)
    EBB_COMPARISON(<=)
    EBB_COMPARISON(>)
    EBB_COMPARISON(>=)
#undef EBB_COMPARISON
};

template <class T>
EBB_INLINE Vec<T> where(Mask<T> mask, std::type_identity_t<Vec<T>> a, std::type_identity_t<Vec<T>> b) {
    return mask.bits ? a.v : b.v;
}

template <class T>
EBB_INLINE bool any_lane(Mask<T> mask) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask(__m512i(mask.bits), __m512i(mask.bits)) != 0;
#elif defined(__AVX__)
    return _mm256_movemask_ps(__m256(mask.bits)) != 0;
#elif defined(__SSE2__)
    return _mm_movemask_ps(__m128(mask.bits)) != 0;
#else
    typename Native<T>::Int any = 0;
    for (int lane = 0; lane < Vec<T>::lanes; ++lane) any |= mask.bits[lane];
    return any != 0;
#endif
}

/// Combines all lanes by halving, with `combine` on plain vectors of any width.
template <class T, Index lanes = Vec<T>::lanes, class Floats, class Combine>
EBB_INLINE T fold_lanes(Floats floats, Combine combine) {
    if constexpr (lanes == 2) {
        return combine(floats[0], floats[1]);
    } else {
        typename Narrow<T, lanes / 2>::Floats halves[2];
        std::memcpy(halves, &floats, sizeof floats);
        return fold_lanes<T, lanes / 2>(combine(halves[0], halves[1]), combine);
    }
}

template <class T>
EBB_INLINE T sum_lanes(Vec<T> x) {
    return fold_lanes<T>(x.v, [](auto a, auto b) { return a + b; });
}

/// Half a vector of floats as doubles. GCC would convert it in two halves again.
EBB_INLINE Vec<double> widened(Narrow<float, Vec<double>::lanes>::Floats x) {
#if defined(__AVX512F__)
    return Vec<double>::Floats(_mm512_maskz_cvtps_pd(0xFF, x));
#elif defined(__AVX__)
    return Vec<double>::Floats(_mm256_cvtps_pd(x));
#else
    return __builtin_convertvector(x, Vec<double>::Floats);
#endif
}

/// The largest lane. A NaN may or may not win.
template <class T>
EBB_INLINE T largest_lane(Vec<T> x) {
    return fold_lanes<T>(x.v, [](auto a, auto b) { return a > b ? a : b; });
}

/// A whole vector of elements, or the last few: `part.load(p)` and `part.store(p, x)` touch only those.
template <class T, bool whole>
struct Part {
    Index offset, count;

    EBB_INLINE Vec<T> load(const T* array) const {
        return whole ? Vec<T>::load(array + offset) : Vec<T>::load(array + offset, count);
    }
    EBB_INLINE void store(T* array, Vec<T> x) const {
        whole ? x.store(array + offset) : x.store(array + offset, count);
    }
    /// `x` with `rest` in the lanes past the end.
    EBB_INLINE Vec<T> pad(Vec<T> x, Vec<T> rest) const { return whole ? x : where(Vec<T>::first(count), x, rest); }
};

/// Calls `body(part)` over [begin, end), a vector at a time. The last few elements take the same arithmetic as the
/// rest, so that no result depends on its position.
template <class T, class Body>
EBB_INLINE void for_each_part(Index begin, Index end, Body body) {
    constexpr Index lanes = Vec<T>::lanes;
    for (; begin + lanes <= end; begin += lanes) body(Part<T, true>{begin, lanes});
    if (begin < end) body(Part<T, false>{begin, end - begin});
}

}  // namespace ebb::detail::EBB_SET::simd
