// Boost.Math has these functions, but neither their logarithms nor their derivatives in a shape. So it gives a tail's
// value where doubles can hold that, and a continued fraction gives the derivatives and the far tails.

#include "densities/incomplete.hpp"

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>

#include "ebb/core/detail/tape/track.hpp"
#include "ebb/core/dual.hpp"

namespace ebb::detail {
namespace {

using laws::Side, laws::Tail;

/// One step of b(0) + a(1) / (b(1) + a(2) / ...).
template <class T>
struct Step {
    T numerator, denominator;
};

// Each fraction gives its steps for an array of operands. It ends early if the operand `shape` is a whole number.

/// Legendre's, for the upper tail of Gamma(a, 1), at y = a + excess.
struct UpperGammaFraction {
    static constexpr std::size_t shape = 0;

    template <class T>
    static Step<T> step(double m, const std::array<T, 2>& operands) {
        const auto& [a, excess] = operands;
        return {m * (a - m), excess + (2 * m + 1)};
    }
};

/// DiDonato and Morris's, for the lower tail of Beta(a, b). It takes b p and p apart, since as `p` vanishes and `b`
/// grows it becomes that of Gamma(a, 1) at b p.
template <class T>
Step<T> lower_step(double m, const T& a, const T& remaining, const T& p, const T& shortfall) {
    const T last = (a + m) / (a + (2 * m + 1)) * (shortfall + 1 + m * (2 - p));
    if (m == 0) return {0, last};
    const T inverse = 1 / (a + (2 * m - 1)), ahead = a + (m - 1), pull = m * remaining * inverse;
    return {ahead * inverse * pull * (remaining + (ahead + m) * p), m + pull + last};
}

struct LowerBetaFraction {
    static constexpr std::size_t shape = 1;

    template <class T>
    static Step<T> step(double m, const std::array<T, 4>& operands) {
        const auto& [a, b, p, shortfall] = operands;
        return lower_step(m, a, (b - m) * p, p, shortfall);
    }
};

struct LowerGammaFraction {
    template <class T>
    static Step<T> step(double m, const std::array<T, 3>& operands) {
        const auto& [a, y, excess] = operands;
        return lower_step(m, a, y, T(0), -excess);
    }
};

/// How many steps settle the fraction and its derivatives, by Lentz's method.
template <class Fraction, std::size_t n>
int depth_of(const char* owner, std::array<double, n> operands) {
    constexpr int most_steps = 100'000;
    if constexpr (requires { Fraction::shape; }) {  // Its derivatives do not end early.
        double& shape = operands[Fraction::shape];
        shape = shape < 1 ? 0.5 : std::round(shape) - 0.5;
    }
    double above = Fraction::step(0, operands).denominator, below = 0;
    for (int m = 1; m <= most_steps; ++m) {
        const Step<double> step = Fraction::step(m, operands);
        above = step.denominator + step.numerator / above;
        below = 1 / (step.denominator + step.numerator * below);
        if (!(std::abs(above * below - 1) > 4e-16)) return m + m / 4 + 3;
    }
    throw InvalidParameter(
        fmt::format("{}: expected a shape or count up to 1e11 for a cdf so near the mode, got {}", owner, operands[0]));
}

template <class Fraction, class T, std::size_t n>
T from_the_bottom(int depth, const std::array<T, n>& operands) {
    T rest = 0;
    for (int m = depth; m > 0; --m) {
        const Step<T> step = Fraction::step(m, operands);
        rest = step.numerator / (step.denominator + rest);
    }
    return Fraction::step(0, operands).denominator + rest;
}

/// For first derivatives it runs on dual numbers, so that the tape holds nothing of its steps.
template <class Fraction, std::size_t n>
Real continued_fraction(const char* owner, const std::array<Real, n>& operands) {
    std::array<double, n> numbers{};
    std::array<Dual<n>, n> duals{};
    bool tracked = false;
    for (std::size_t k = 0; k < n; ++k) {
        duals[k] = numbers[k] = value(operands[k]);
        duals[k].partials[k] = 1;
        tracked = tracked || is_tracked(operands[k]);
    }
    const int depth = depth_of<Fraction>(owner, numbers);
    if (!tracked) return from_the_bottom<Fraction>(depth, numbers);
    if (is_nested()) return from_the_bottom<Fraction>(depth, operands);
    const Dual<n> fraction = from_the_bottom<Fraction>(depth, duals);
    Real tangent;
    for (std::size_t k = 0; k < n; ++k) tangent += fraction.partials[k] * operands[k];
    return careful::corrected(tangent, fraction.primal);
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
