#pragma once

// Distributions over real numbers. univariate.hpp has their members.

#include "ebb/prob/detail/bounded_families.hpp"
#include "ebb/prob/univariate.hpp"

namespace ebb {

/// `Normal{mean, scale}`, where the scale is the standard deviation.
using Normal = Univariate<detail::families::Normal>;
/// `HalfNormal{scale}`, from zero up.
using HalfNormal = Univariate<detail::families::HalfNormal>;
/// `LogNormal{mean, scale}`: those of the logarithm.
using LogNormal = Univariate<detail::families::LogNormal>;
/// `ChiSquared{df}`.
using ChiSquared = Univariate<detail::families::ChiSquared>;
/// `Beta{a, b}`.
using Beta = Univariate<detail::families::Beta>;
/// `Cauchy{location, scale}`.
using Cauchy = Univariate<detail::families::Cauchy>;
/// `HalfCauchy{scale}`, from zero up.
using HalfCauchy = Univariate<detail::families::HalfCauchy>;
/// `StudentT{df, location, scale}`.
using StudentT = Univariate<detail::families::StudentT>;
/// `Laplace{location, scale}`.
using Laplace = Univariate<detail::families::Laplace>;
/// `Logistic{location, scale}`.
using Logistic = Univariate<detail::families::Logistic>;
/// `Gumbel{location, scale}`: that of maxima, with its long tail on the right.
using Gumbel = Univariate<detail::families::Gumbel>;

/// `Uniform{lower, upper}`, both included.
struct Uniform : Univariate<detail::families::Uniform> {
    [[gnu::always_inline]] Uniform(Argument lower, Argument upper) : Univariate(std::move(lower), std::move(upper)) {
        detail::require_ordered("Uniform", parameter<0>(), parameter<1>());
    }
};

namespace detail {

// The leading member of these makes the others impossible to give without their names.

struct RateOrScale {
    ByName by_name{};
    Choice rate{}, scale{};
};

struct ShapeAndRateOrScale {
    ByName by_name{};
    Argument shape{};
    Choice rate{}, scale{};
};

struct ShapeAndScale {
    ByName by_name{};
    Argument shape{}, scale{};
};

/// Whether doubles can hold the derivative of 1 / scale. The next two throw for a tracked scale where they cannot.
inline bool is_moderate_scale(double scale) { return scale >= 1e-150 && scale <= 1e150; }
void require_derivative_of_reciprocal(const char* owner, const Argument& scale);
Tensor reciprocal(const char* owner, const Tensor& scale);

[[gnu::always_inline]] inline Argument rate_from(const char* owner, Choice& rate, const Choice& scale) {
    if (rate && !scale) return std::move(*rate);
    require_one_of(owner, ".rate and .scale", int{rate.has_value()} + int{scale.has_value()});
    const Argument& given = *scale;  // NOLINT(bugprone-unchecked-optional-access)
    if (given.is_tensor() || !is_moderate_scale(primal(given.number()))) {
        require(owner, "scale", Domain::divisor, given);
        if (given.is_tensor()) return reciprocal(owner, given.tensor());
        require_derivative_of_reciprocal(owner, Argument(given.number()));
    }
    return 1 / given.number();
}

}  // namespace detail

/// `Exponential{{.rate = r}}` or `Exponential{{.scale = 1 / r}}`.
struct Exponential : Univariate<detail::families::Exponential> {
    [[gnu::always_inline]] explicit Exponential(detail::RateOrScale named)
        : Univariate(detail::rate_from("Exponential", named.rate, named.scale)) {}
};

/// `Gamma{{.shape = a, .rate = r}}` or `Gamma{{.shape = a, .scale = 1 / r}}`.
struct Gamma : Univariate<detail::families::Gamma> {
    [[gnu::always_inline]] explicit Gamma(detail::ShapeAndRateOrScale named)
        : Univariate(std::move(named.shape), detail::rate_from("Gamma", named.rate, named.scale)) {}
};

namespace detail {

template <class Family>
struct ByShapeAndScale : Univariate<Family> {
    [[gnu::always_inline]] explicit ByShapeAndScale(ShapeAndScale named)
        : Univariate<Family>(std::move(named.shape), std::move(named.scale)) {}
};

}  // namespace detail

/// `InverseGamma{{.shape = a, .scale = s}}`, in proportion to x^-(a + 1) exp(-s / x).
using InverseGamma = detail::ByShapeAndScale<detail::families::InverseGamma>;
/// `Weibull{{.shape = k, .scale = s}}`, in proportion to x^(k - 1) exp(-(x / s)^k).
using Weibull = detail::ByShapeAndScale<detail::families::Weibull>;
/// `Pareto{{.shape = a, .scale = s}}`, in proportion to x^-(a + 1) from s up.
using Pareto = detail::ByShapeAndScale<detail::families::Pareto>;

}  // namespace ebb
