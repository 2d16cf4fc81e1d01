#pragma once

// The error function, the normal distribution and the logarithm of the gamma function and its derivative, on SIMD
// vectors.

#include "ebb/core/detail/kernels/functions.hpp"
#include "ebb/core/detail/kernels/simd/exponential.hpp"

namespace ebb::detail::EBB_SET::simd {

/// exp(-rate x^2) for a power of two `rate`. Rounding the square would cost x^2 ulp, so x is split into a head, whose
/// square is exact, and the rest.
template <class T>
EBB_INLINE Exponential<T> bell(Vec<T> x, T rate) {
    constexpr int dropped_bits = (fraction_bits<T> + 2) / 2;
    const Vec<T> head = from_words(words(x) >> dropped_bits << dropped_bits);
    return Exponential<T>(-rate * head * head, rate * (x - head) * (x + head));
}

/// exp(x^2) erfc(x) for 0 <= x <= 28. It falls off like 1 / x, and what remains is nearly flat.
template <class T>
EBB_INLINE Vec<T> scaled_erfc(Vec<T> x) {
    return (1 + polynomial((x - 3) / (x + 3), erfc_terms<T>)) / (1 + 2 * x);
}

template <class T>
Vec<T> erfc(Vec<T> x) {
    const Vec<T> size = at_most(abs(x), by_type<T>(10.5, 27.5));
    const Vec<T> tail = bell(size, T{1}).times(scaled_erfc(size));
    return where(x < 0, 2 - tail, where(x == 0, 1, tail));
}

template <class T>
Vec<T> erf(Vec<T> x) {
    const Vec<T> central = x + x * polynomial(x * x, erf_terms<T>);
    return where(abs(x) <= 1, central, copysign(1 - erfc(abs(x)), x));
}

/// |x|, up to where the normal density underflows.
template <class T>
EBB_INLINE Vec<T> deviations(Vec<T> x) {
    return at_most(abs(x), by_type<T>(14.5, 39));
}

template <class T>
EBB_INLINE Vec<T> normal_density(Vec<T> x) {
    return bell(deviations(x), T{0.5}).times(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

template <class T>
EBB_INLINE Vec<T> normal_cdf(Vec<T> x) {
    const Vec<T> size = deviations(x);
    const Vec<T> tail = bell(size, T{0.5}).times(0.5 * scaled_erfc(size * (std::numbers::sqrt2 / 2)));
    return where(x < 0, tail, where(x == 0, 0.5, 1 - tail));
}

inline Vec<double> digamma_of(Vec<double> x) {
    // digamma(x) = digamma(x + 1) - 1 / x carries every positive lane up to where the series is exact to rounding.
    constexpr int series_from = 10;
    Vec<double> steps = 0;
    for (int step = 0; step < series_from; ++step) steps += 1 / (x + step);
    const Vec<double> y = x + series_from, r = 1 / (y * y);
    constexpr std::array series{1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760, 1.0 / 12};
    const Vec<double> positive = log(y) - 0.5 / y - r * polynomial(r, series) - steps;
    return patch(
        positive, x <= 0, [](double lane) { return math::digamma_of(lane); }, x);
}
inline Vec<float> digamma_of(Vec<float> x) {
    return in_double([](Vec<double> wide, Vec<double>) { return digamma_of(wide); }, x, x);
}

template <class T>
Vec<T> lgamma(Vec<T> x) {
    // Below 8, gamma(y + 1) = y gamma(y) leads to [1, 3], where the two zeros are factored out.
    const Mask<T> small = x < 1, large = x >= 8;
    Vec<T> y = x, product = 1;
    for (int step = 0; step < 5; ++step) {
        const Mask<T> above = y > 3;
        y = where(above, y - 1, y);
        product = where(above, product * y, product);
    }
    const Vec<T> t = where(small, y - 1, y - 2), t_plus_one = where(small, y, y - 1);
    const Vec<T> reduced = t * t_plus_one * polynomial(t, lgamma_terms<T>);
    const Vec<T> log_factor = log(where(small | large, x, product));

    constexpr double half_log_two_pi = 0.9189385332046728;
    const Vec<T> inverse = 1 / x, series = inverse * polynomial(inverse * inverse, stirling_terms<T>);
    const Vec<T> stirling = (x - 0.5) * (log_factor - 1) + (series + (half_log_two_pi - 0.5));

    const Vec<T> result = where(large, stirling, reduced + where(small, -log_factor, log_factor));
    return patch(
        result, x < 0, [](double lane) { return math::log_gamma(lane); }, x);
}

}  // namespace ebb::detail::EBB_SET::simd
