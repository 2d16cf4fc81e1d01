// Boost.Math has these functions, but neither their logarithms nor their derivatives in a shape. So it gives a tail's
// value where doubles can hold that, and a continued fraction gives the derivatives and the far tails.

#include "densities/incomplete.hpp"

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>

#include "densities/fraction.hpp"

namespace ebb::detail {
namespace {

using laws::Side, laws::Tail;

/// Legendre's, for the upper tail of Gamma(a, 1), at y = a + excess.
struct UpperGammaFraction {
    static constexpr std::size_t shape = 0;

    template <class T>
    static FractionStep<T> step(double m, const std::array<T, 2>& operands) {
        const auto& [a, excess] = operands;
        return {m * (a - m), excess + (2 * m + 1)};
    }
};

/// DiDonato and Morris's, for the lower tail of Beta(a, b). It takes b p and p apart, since as `p` vanishes and `b`
/// grows it becomes that of Gamma(a, 1) at b p.
template <class T>
FractionStep<T> lower_step(double m, const T& a, const T& remaining, const T& p, const T& shortfall) {
    const T last = (a + m) / (a + (2 * m + 1)) * (shortfall + 1 + m * (2 - p));
    if (m == 0) return {0, last};
    const T inverse = 1 / (a + (2 * m - 1)), ahead = a + (m - 1), pull = m * remaining * inverse;
    return {ahead * inverse * pull * (remaining + (ahead + m) * p), m + pull + last};
}

struct LowerBetaFraction {
    static constexpr std::size_t shape = 1;

    template <class T>
    static FractionStep<T> step(double m, const std::array<T, 4>& operands) {
        const auto& [a, b, p, shortfall] = operands;
        return lower_step(m, a, (b - m) * p, p, shortfall);
    }
};

struct LowerGammaFraction {
    template <class T>
    static FractionStep<T> step(double m, const std::array<T, 3>& operands) {
        const auto& [a, y, excess] = operands;
        return lower_step(m, a, y, T(0), -excess);
    }
};

/// Below this shape nearly all the probability is next to zero. The logarithm of the lower tail is then of the shape's
/// size, and its derivatives are lost in a fraction's rounding. In the series below every term is of that size.
constexpr double tiny_shape = 1e-3;

/// log_gamma(x + step) - log_gamma(x), for x >= 1 and a tiny step.
Real log_gamma_change(const Real& x, const Real& step) {
    Real change = 0;
    for (int order = 4; order > 0; --order) change = (change + polygamma(order, x)) * step / (order + 1);
    return (change + digamma(x)) * step;
}

/// The logarithm of y^a (1 + a sum of c[k] / (a + k)) / gamma(1 + a), where `ratio(k)` is c[k] / c[k - 1] and c[0]
/// is 1.
Real tiny_shape_tail(const Real& a, const Real& log_y, const auto& ratio) {
    constexpr int terms = 60;  // They fall about as fast as powers of a half.
    Real coefficient = 1, series = 0;
    for (int k = 1; k <= terms; ++k) series += (coefficient *= ratio(k)) / (a + k);
    return a * log_y - log_gamma_change(1, a) + log1p(a * series);
}

/// The lower tail of Beta(`own.a`, b) at `p`, for a tiny first shape.
Real tiny_beta_tail(const careful::Saddle<Real>& own, const Real& b, const Real& p) {
    const Real& a = own.a;
    const Real series = tiny_shape_tail(a, own.log_y - log(a + b), [&](int k) { return (k - b) * p / k; });
    return series + log_gamma_change(b + 1, a) - log1p(a / b);
}

using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;

/// Whether Boost is at ease with a shape and a point. Beyond, the fractions alone are as exact.
bool is_moderate(double shape, double point) { return shape < 1e4 && point > 1e-300; }

/// The tail on `side`, with the derivatives of `log_chance`. `chance(side)` is its value by Boost, which unlike a
/// fraction keeps the digits of what a tiny shape leaves to the other side.
Tail refined(Side side, const Real& log_chance, const auto& chance) {
    if (!(log_chance > -600)) return {side, log_chance};
    const Side other = side == Side::lower ? Side::upper : Side::lower;
    return {side,
            careful::corrected(log_chance, log_chance < -1 ? std::log(chance(side)) : std::log1p(-chance(other)))};
}

}  // namespace

Tail incomplete_gamma(const char* owner, const careful::Saddle<Real>& saddle, const Real& y) {
    if (y == infinity) return {Side::upper, -infinity};
    const Side side = saddle.excess < 1 ? Side::lower : Side::upper;
    if (side == Side::lower && saddle.a < tiny_shape) {
        return {side, tiny_shape_tail(saddle.a, saddle.log_y, [&](int k) { return -y / k; })};
    }
    const Real fraction = side == Side::lower
                              ? continued_fraction<LowerGammaFraction>(owner, std::array{saddle.a, y, saddle.excess})
                              : continued_fraction<UpperGammaFraction>(owner, std::array{saddle.a, saddle.excess});
    const Real log_chance = saddle.log_value() - log(fraction);
    const double a = value(saddle.a), at = value(y);
    if (!is_moderate(a, at)) return {side, log_chance};
    return refined(side, log_chance, [&](Side of) {
        return of == Side::lower ? boost::math::gamma_p(a, at, InDoubles()) : boost::math::gamma_q(a, at, InDoubles());
    });
}

Real beta_fraction(const char* owner, const Real& a, const Real& b, const Real& p, const Real& shortfall) {
    return continued_fraction<LowerBetaFraction>(owner, std::array{a, b, p, shortfall});
}

Tail incomplete_beta(const char* owner, const careful::TwoSaddles<Real>& saddles, const Real& p, const Real& q) {
    const Real &a = saddles.first.a, &b = saddles.second.a, &excess = saddles.first.excess;
    const Side side = excess < q - p ? Side::lower : Side::upper;
    if (side == Side::lower && a < tiny_shape) return {side, tiny_beta_tail(saddles.first, b, p)};
    if (side == Side::upper && b < tiny_shape) return {side, tiny_beta_tail(saddles.second, a, q)};
    const Real fraction =
        side == Side::lower ? beta_fraction(owner, a, b, p, -excess) : beta_fraction(owner, b, a, q, excess);
    const Real log_chance = saddles.log_value() - log(fraction);
    // Boost takes one of p and q, so it gets the smaller.
    const bool mirrored = q < p;
    const double first = value(mirrored ? b : a), second = value(mirrored ? a : b), at = value(mirrored ? q : p);
    if (!is_moderate(first + second, at)) return {side, log_chance};
    return refined(side, log_chance, [&](Side of) {
        return (of == Side::lower) != mirrored ? boost::math::ibeta(first, second, at, InDoubles())
                                               : boost::math::ibetac(first, second, at, InDoubles());
    });
}

}  // namespace ebb::detail
