#pragma once

// The pieces of a log-density with a large shape or count, in which nothing large cancels. They are generic over
// doubles and `Real`s.

#include "ebb/prob/detail/real_families.hpp"

namespace ebb::detail::careful {

using laws::abs, laws::exp, laws::log, laws::log1p, laws::sigmoid, laws::softplus, laws::square, laws::times,
    math::expm1;

/// From here up, the asymptotic series of the gamma and digamma functions are exact to rounding.
inline constexpr int stirling_from = 10;

/// log_gamma(x) less Stirling's (x - 1/2) log x - x + log sqrt(2 pi), for x >= stirling_from.
template <class T>
T stirling_remainder(const T& x) {
    const T r = 1 / (x * x);
    return (1.0 / 12 -
            r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680 - r * (1.0 / 1188 - r * (691.0 / 360360 - r / 156)))))) /
           x;
}

/// a log a - a - log_gamma(a).
template <class T>
T saddle_height(const T& a) {
    if (a < stirling_from) return a * log(a) - a - laws::log_gamma(a);
    return 0.5 * log(a) - families::half_log_two_pi - stirling_remainder(a);
}

/// Its derivative, log a - psi(a).
inline double saddle_derivative(double a) {
    if (a < large) return log(a) - laws::psi(a);
    return (0.5 + (1.0 / 12 - 1 / (120 * a * a)) / a) / a;
}

/// psi(a + 1/2) - psi(a) - 1 / (2 a).
inline double half_step_excess(double a) {
    if (a < 100) return laws::psi(a + 0.5) - laws::psi(a) - 0.5 / a;
    const double r = 1 / (a * a);
    return r * (1.0 / 8 - r * (1.0 / 64 - r / 128));
}

/// log(1 + t) - t, for |t| <= 1/4: the series of 2 atanh(t / (2 + t)), less the part that cancels.
template <class T>
T log1p_less(const T& t) {
    const T s = t / (2 + t), s2 = s * s;
    T series = 0;
    for (int n = 21; n >= 3; n -= 2) series = series * s2 + 1.0 / n;
    return s * (2 * s2 * series - t);
}

/// The number `exact`, with the derivatives of `rounded`.
inline double corrected(double /*rounded*/, double exact) { return exact; }
inline Real corrected(const Real& rounded, double exact) { return linked(exact, link_of(rounded)); }

/// A sum with what rounding took from it.
struct LongSum {
    void add(double x) {
        const double total = high + x, taken = total - high;
        low += (high - (total - taken)) + (x - taken);
        high = total;
    }
    /// sum share - part, which is small beside both near a mode.
    double excess(double share, double part) const { return std::fma(high, share, -part) + low * share; }

    double high = 0, low = 0;
};

/// The factor y^a exp(-y) / gamma(a), of which the families of waiting times, shares and counts are all made.
template <class T>
struct Saddle {
    T a;
    T excess;  ///< y - a, to full precision.
    T log_y;

    bool is_near() const { return abs(excess) <= 0.25 * a; }
    /// log(y / a).
    T log_ratio() const { return is_near() ? log1p(excess / a) : log_y - log(a); }

    /// The factor's logarithm, and its derivative in `a` with y fixed.
    T log_value() const {
        return saddle_height(a) + (is_near() ? a * log1p_less(excess / a) : a * log_ratio() - excess);
    }
    double derivative() const { return log_ratio() + saddle_derivative(a); }
};

/// log(x / scale), also where the two are close, or the quotient overflows.
template <class T>
T log_quotient(const T& x, const T& scale) {
    return abs(x - scale) <= 0.5 * scale ? log1p((x - scale) / scale) : log(x) - log(scale);
}

template <class T>
Saddle<T> gamma_saddle(const T& x, const T& shape, const T& rate) {
    return {shape, corrected(rate * x - shape, std::fma(value(rate), value(x), -value(shape))), log(rate) + log(x)};
}

template <class T>
Saddle<T> inverse_gamma_saddle(const T& x, const T& shape, const T& scale) {
    const T rounded = scale / x - shape;
    const double exact = std::fma(-value(shape), value(x), value(scale)) / value(x);
    return {shape, std::isfinite(exact) ? corrected(rounded, exact) : rounded, log(scale) - log(x)};
}

/// p^a q^b / beta(a, b) for q = 1 - p: two saddles, with y = (a + b) p and (a + b) q.
template <class T>
struct TwoSaddles {
    TwoSaddles(const T& a, const T& b, const T& excess, const T& log_p, const T& log_q)
        : total(a + b), first{a, excess, log(total) + log_p}, second{b, -excess, log(total) + log_q} {}

    T log_value() const { return first.log_value() + second.log_value() - saddle_height(total); }

    T total;
    Saddle<T> first, second;
};

template <class T>
TwoSaddles<T> share_saddles(const T& a, const T& b, const T& p) {
    LongSum total{value(a)};
    total.add(value(b));
    return {a, b, corrected(b * p - a * (1 - p), total.excess(value(p), value(a))), log(p), log1p(-p)};
}

template <class T>
TwoSaddles<T> logit_saddles(const T& a, const T& b, const T& logit) {
    return {a, b, b * sigmoid(logit) - a * sigmoid(-logit), -softplus(-logit), -softplus(logit)};
}

/// Those of a negative binomial: the concentration `r` stops, and `count` others.
template <class T>
TwoSaddles<T> mean_saddles(const T& r, const T& count, const T& mean) {
    const T excess = mean > r ? (count - mean) / (r + mean) * r : r / (r + mean) * (count - mean);
    const T logit = log(r) - log(mean);
    return {r, count, excess, -softplus(-logit), -softplus(logit)};
}

}  // namespace ebb::detail::careful
