#pragma once

// What a distribution over numbers is written with. A family is a struct of static members:
//
//     name                             for errors
//     parameters                       an array of one to three `Parameter`s: their names and allowed values
//     support(parameters...)           `anywhere()`, `above(...)`, `between(...)` or `counts(...)`
//     log_density(x, parameters...)    for an `x` in the support
//     partials(x, parameters...)       optional: the derivatives in `x` and in each parameter
//     curvatures(x, parameters...)     optional, beside `partials`: the Hessian's lower triangle, by rows
//     tail(x, parameters...)           optional: a `Tail`, from `Real`s, for an `x` with some probability on each side
//     draw(rng, parameters...)         optional
//
// `log_density`, `partials` and `curvatures` are generic code. They run on doubles; `log_density` runs on `Real`s for
// the derivatives that the others do not give, or give as NaN; and those of the built-in families run on SIMD vectors,
// with doubles for the parameters that do not vary. `Univariate<Family>` does the rest.

#include <array>

#include "ebb/core/random.hpp"
#include "ebb/prob/argument.hpp"

namespace ebb::laws {

struct Parameter {
    const char* name;
    detail::Domain domain;
    bool is_location = false;  ///< Often a tensor beside parameters that are numbers, so that case gets a kernel.
};

constexpr Parameter finite(const char* name) { return {name, detail::Domain::finite}; }
constexpr Parameter location(const char* name) { return {name, detail::Domain::finite, true}; }
constexpr Parameter positive(const char* name) { return {name, detail::Domain::positive}; }
/// Positive, and not so small that its reciprocal overflows.
constexpr Parameter divisor(const char* name) { return {name, detail::Domain::divisor}; }
constexpr Parameter non_negative(const char* name) { return {name, detail::Domain::non_negative}; }
constexpr Parameter probability(const char* name) { return {name, detail::Domain::probability}; }
/// A whole number from zero up. It is never differentiated.
constexpr Parameter count(const char* name) { return {name, detail::Domain::count}; }

/// A closed range. Infinities are never in it.
template <class Lower, class Upper, bool whole = false>
struct Range {
    static constexpr bool discrete = whole;
    Lower lower;
    Upper upper;
};

template <class Lower, class Upper>
Range<Lower, Upper> between(Lower lower, Upper upper) {
    return {lower, upper};
}
auto above(auto lower) { return between(lower, detail::infinity); }
inline auto anywhere() { return above(-detail::infinity); }

/// 0, 1, ... `most`.
template <class Upper = double>
Range<double, Upper, true> counts(Upper most = detail::infinity) {
    return {0, most};
}

/// Up to and including a point, or beyond it.
enum class Side : unsigned char { lower, upper };

/// The logarithm of the probability of one side. That of the other is worked out from it, so a family gives the side
/// that is smaller, or one whose logarithm keeps its digits near zero.
struct Tail {
    Side side;
    Real log_chance;
};

using detail::math::abs, detail::math::exp, detail::math::floor, detail::math::log, detail::math::log1p;
using detail::math::sigmoid, detail::math::softplus, detail::math::square, detail::math::tanh, detail::math::where;

/// a b and a / b, but zero where `a` is: the limits that a density takes at the edge of its support.
template <class A, class B>
auto times(const A& a, const B& b) {
    using detail::math::strong_product;
    using Common = decltype(a * b);
    return strong_product(Common(a), Common(b));
}
template <class A, class B>
auto over(const A& a, const B& b) {
    return where(decltype(a / b)(a) == 0, 0, a / b);
}

/// log(1 + z^2), where z^2 may overflow.
template <class T>
T log1p_square(const T& z) {
    const auto huge = abs(z) > 1e100;
    return where(huge, 2, 1) * log1p(where(huge, abs(z), z * z));
}

// For positive arguments. Being `const`, these are hoisted out of loops, and dropped where their result is not used;
// and unlike std::lgamma they write no global.
[[gnu::const]] double log_gamma(double x) noexcept;
[[gnu::const]] double psi(double x) noexcept;  ///< The digamma function.
[[gnu::const]] double trigamma(double x) noexcept;
[[gnu::const]] double log_beta(double a, double b) noexcept;
Real log_gamma(const Real& x);
Real log_beta(const Real& a, const Real& b);

// For SIMD vectors; only the library's own sources have the definitions.
template <class V>
concept Lanes = requires {
    V::lanes;
};
template <Lanes V>
[[gnu::const]] V log_gamma(V x) noexcept;
template <Lanes V>
[[gnu::const]] V psi(V x) noexcept;
template <Lanes V>
[[gnu::const]] V trigamma(V x) noexcept;
template <Lanes V>
[[gnu::const]] V log_beta(V a, std::type_identity_t<V> b) noexcept;

/// Uniform on (0, 1): never an end, so that its logarithm is finite.
inline double draw_uniform(Rng& rng) { return (static_cast<double>(rng() >> 12) + 0.5) * 0x1p-52; }
inline double draw_exponential(Rng& rng) { return -std::log(draw_uniform(rng)); }
/// The logarithm of a draw from Gamma(shape, 1), which for a small shape would itself underflow.
double draw_log_gamma(Rng& rng, double shape);
/// From this shape up, a Gamma is so narrow that a draw's logarithm would round its spread away, and is normal.
inline constexpr double normal_shape = 1e20;
inline double draw_narrow_gamma(Rng& rng, double shape) { return shape + std::sqrt(shape) * rng.normal(); }
/// Shapes below this give all of a Beta or Dirichlet draw to one part, with a chance in proportion to its shape.
/// The logarithms of their Gamma draws may all be -inf, so they are scaled up first.
inline constexpr double vanishing_shape = 1e-200;
double draw_beta(Rng& rng, double a, double b);
double draw_binomial(Rng& rng, double trials, double chance);
double draw_poisson(Rng& rng, double rate);

}  // namespace ebb::laws
