#pragma once

// The families at extreme parameters. A textbook formula is quick, but with a large shape or count its terms cancel,
// and far in a tail they overflow. There a family takes the careful form that is declared here, an element at a time.

#include <algorithm>

#include "ebb/prob/law.hpp"

namespace ebb::detail::careful {

/// Up to this shape or count, a textbook formula loses about 1e-12 to cancellation.
inline constexpr double large = 1024;

/// Up to this one, a difference of trigammas keeps ten digits.
inline constexpr double vast = 1e5;

/// A term of a second derivative: zero, or where `extreme` holds a NaN, which leaves the work to the careful
/// log-density.
auto unknown_if(const auto& extreme) {
    using laws::where;
    return where(extreme, std::numeric_limits<double>::quiet_NaN(), 0);
}

enum class Form : unsigned char {
    student_t,
    gamma,
    inverse_gamma,
    beta,
    weibull,
    pareto,
    binomial,
    binomial_logit,
    poisson,
    poisson_log,
    negative_binomial,
    negative_binomial_log,
};

// These take a value and its parameters. They give a NaN on the edge of a support, where the textbook has the limit.
[[gnu::const, gnu::cold]] double log_density(Form form, double x, double a, double b = 0, double c = 0) noexcept;
[[gnu::cold]] Real log_density(Form form, const Real& x, const Real& a, const Real& b = 0, const Real& c = 0);
/// The derivative in operand `k`, of which the value is the first.
[[gnu::const, gnu::cold]] double partial(Form form, std::size_t k, double x, double a, double b = 0,
                                         double c = 0) noexcept;

/// `f` of each lane. It is out of line, to keep the kernels' loops small.
template <laws::Lanes V, class F, class... More>
[[gnu::noinline, gnu::cold, gnu::const]] V by_lanes(F f, V x, More... more) {
    return each_lane(f, x, V(more)...);
}

/// `plain`, but `f(x, parameters...)` where `extreme` holds and that is a number.
template <class T, class F>
[[gnu::always_inline]] inline T patched(const auto& extreme, const T& plain, F f, const T& x,
                                        const auto&... parameters) {
    if constexpr (laws::Lanes<T> && std::is_same_v<decltype(extreme), const bool&>) {
        if (!extreme) [[likely]]
            return plain;
        const T exact = by_lanes(f, x, parameters...);
        return where(exact >= -infinity, exact, plain);
    } else if constexpr (laws::Lanes<T>) {
        if (!any_lane(extreme)) [[likely]]
            return plain;
        const T exact = by_lanes(f, x, parameters...);
        return where(extreme & (exact >= -infinity), exact, plain);
    } else {
        if (!extreme) [[likely]]
            return plain;
        const T exact = f(x, parameters...);
        return exact >= -infinity ? exact : plain;
    }
}

/// The `plain` log-density, or where `extreme` holds the careful one.
template <Form form, class T>
[[gnu::always_inline]] inline T density_or(const auto& extreme, const T& plain, const T& x, const auto&... parameters) {
    return patched(
        extreme, plain, [](auto... at) { return log_density(form, at...); }, x, parameters...);
}

/// Likewise for the partials.
template <Form form, class T, std::size_t count>
[[gnu::always_inline]] inline std::array<T, count> partials_or(const auto& extreme, const std::array<T, count>& plain,
                                                               const T& x, const auto&... parameters) {
    return [&]<std::size_t... k>(std::index_sequence<k...>) __attribute__((always_inline)) {
        return std::array{patched(
            extreme, plain[k], [](auto... at) { return partial(form, k, at...); }, x, parameters...)...};
    }
    (std::make_index_sequence<count>{});
}

// A draw that doubles cannot hold becomes the nearest one that has a density.

inline double finite_draw(double x) {
    return std::clamp(x, std::numeric_limits<double>::lowest(), std::numeric_limits<double>::max());
}
inline double positive_draw(double x) { return std::max(finite_draw(x), std::numeric_limits<double>::min()); }

/// The draw `plain`, which is scale exp(exponent), also where the exponential alone is out of range.
inline double scaled_draw(double plain, double scale, double exponent) {
    return positive_draw(std::abs(exponent) < 700 ? plain : std::exp(std::log(scale) + exponent));
}

}  // namespace ebb::detail::careful
