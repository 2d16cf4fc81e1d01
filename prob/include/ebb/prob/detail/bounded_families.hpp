#pragma once

// The continuous families with a bound. law.hpp says what the members mean.

#include "ebb/prob/detail/real_families.hpp"

namespace ebb::detail::families {

struct LogNormal : BuiltIn {
    static constexpr const char* name = "LogNormal";
    static constexpr std::array parameters{location("mean"), divisor("scale")};
    static auto support(const auto&...) { return above(0.0); }

    static auto log_density(auto x, auto mean, auto scale) {
        const auto log_x = log(x);
        return where(x == 0, -infinity, Normal::log_density(log_x, mean, scale) - log_x);
    }
    static auto partials(auto x, auto mean, auto scale) {
        auto of_log = Normal::partials(log(x), mean, scale);
        of_log[0] = (of_log[0] - 1) / x;
        return of_log;
    }
    static auto curvatures(auto x, auto mean, auto scale) {
        const auto log_x = log(x), inverse = 1 / x;
        auto of_log = Normal::curvatures(log_x, mean, scale);
        of_log[0] = (of_log[0] + 1 - Normal::partials(log_x, mean, scale)[0]) * inverse * inverse;
        of_log[1] *= inverse;
        of_log[3] *= inverse;
        return of_log;
    }
    static Tail tail(const Real& x, const Real& mean, const Real& scale);
    static double draw(Rng& rng, double mean, double scale) {
        return positive_draw(std::exp(Normal::draw(rng, mean, scale)));
    }
};

struct Uniform : BuiltIn {
    static constexpr const char* name = "Uniform";
    static constexpr std::array parameters{finite("lower"), finite("upper")};
    static auto support(const auto& lower, const auto& upper) { return between(lower, upper); }

    // The whole width may overflow, and 0 * x keeps a NaN.
    static auto log_density(auto x, auto lower, auto upper) { return (0 * x - ln2) - log(0.5 * upper - 0.5 * lower); }
    template <class T>
    static std::array<T, 3> partials(T, auto lower, auto upper) {
        const auto height = 0.5 / (0.5 * upper - 0.5 * lower);
        return {0, height, -height};
    }
    template <class T>
    static std::array<T, 6> curvatures(T, auto lower, auto upper) {
        const auto bend = square(1 / (upper - lower));
        return {0, 0, bend, 0, -bend, bend};
    }
    static Tail tail(const Real& x, const Real& lower, const Real& upper);
    static double draw(Rng& rng, double lower, double upper) { return std::lerp(lower, upper, draw_uniform(rng)); }
};

struct Exponential : BuiltIn {
    static constexpr const char* name = "Exponential";
    static constexpr std::array parameters{positive("rate")};
    static auto support(const auto&) { return above(0.0); }

    static auto log_density(auto x, auto rate) { return log(rate) - rate * x; }
    template <class T>
    static std::array<T, 2> partials(T x, auto rate) {
        return {-rate, 1 / rate - x};
    }
    template <class T>
    static std::array<T, 3> curvatures(T, auto rate) {
        return {0, -1, -square(1 / rate)};
    }
    static Tail tail(const Real& x, const Real& rate);
    static double draw(Rng& rng, double rate) { return finite_draw(draw_exponential(rng) / rate); }
};

struct Gamma : BuiltIn {
    static constexpr const char* name = "Gamma";
    static constexpr std::array parameters{positive("shape"), positive("rate")};
    static auto support(const auto&...) { return above(0.0); }

    template <class T>
    static T log_density(T x, auto shape, auto rate) {
        const T plain = times(shape - 1, log(x)) - rate * x + (shape * log(rate) - log_gamma(shape));
        return density_or<Form::gamma>(shape > large, plain, x, shape, rate);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto shape, auto rate) {
        const std::array<T, 3> plain{over(shape - 1, x) - rate, log(x) + (log(rate) - psi(shape)), shape / rate - x};
        return partials_or<Form::gamma>(shape > large, plain, x, shape, rate);
    }
    template <class T>
    static std::array<T, 6> curvatures(T x, auto shape, auto rate) {
        const T inverse = 1 / x;
        return {times(1 - shape, inverse * inverse), inverse, -trigamma(shape), -1, 1 / rate, -shape / rate / rate};
    }
    static Tail tail(const Real& x, const Real& shape, const Real& rate);
    static double draw(Rng& rng, double shape, double rate) {
        if (shape >= normal_shape) return positive_draw(draw_narrow_gamma(rng, shape) / rate);
        const double exponent = draw_log_gamma(rng, shape);
        return positive_draw(exponent > -700 ? std::exp(exponent) / rate : std::exp(exponent - std::log(rate)));
    }
};

struct ChiSquared : BuiltIn {
    static constexpr const char* name = "ChiSquared";
    static constexpr std::array parameters{positive("df")};
    static auto support(const auto&) { return above(0.0); }

    static auto log_density(auto x, auto df) { return Gamma::log_density(x, 0.5 * df, 0.5); }
    static auto partials(auto x, auto df) {
        const auto of_gamma = Gamma::partials(x, 0.5 * df, 0.5);
        return std::array{of_gamma[0], 0.5 * of_gamma[1]};
    }
    static auto curvatures(auto x, auto df) {
        const auto of_gamma = Gamma::curvatures(x, 0.5 * df, 0.5);
        return std::array{of_gamma[0], 0.5 * of_gamma[1], 0.25 * of_gamma[2]};
    }
    static Tail tail(const Real& x, const Real& df);
    static double draw(Rng& rng, double df) { return Gamma::draw(rng, 0.5 * df, 0.5); }
};

struct InverseGamma : BuiltIn {
    static constexpr const char* name = "InverseGamma";
    static constexpr std::array parameters{positive("shape"), positive("scale")};
    static auto support(const auto&...) { return above(0.0); }

    static auto log_density(auto x, auto shape, auto scale) {
        const auto normaliser = shape * log(scale) - log_gamma(shape);
        const auto plain = where(x == 0, -infinity, normaliser - (shape + 1) * log(x) - scale / x);
        return density_or<Form::inverse_gamma>(shape > large, plain, x, shape, scale);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto shape, auto scale) {
        const std::array<T, 3> plain{(scale / x - (shape + 1)) / x, (log(scale) - psi(shape)) - log(x),
                                     shape / scale - 1 / x};
        return partials_or<Form::inverse_gamma>(shape > large, plain, x, shape, scale);
    }
    template <class T>
    static std::array<T, 6> curvatures(T x, auto shape, auto scale) {
        const T inverse = 1 / x, in_x = (shape + 1 - 2 * scale * inverse) * inverse * inverse;
        return {in_x, -inverse, -trigamma(shape), inverse * inverse, 1 / scale, -shape / scale / scale};
    }
    static Tail tail(const Real& x, const Real& shape, const Real& scale);
    static double draw(Rng& rng, double shape, double scale) {
        if (shape >= normal_shape) return positive_draw(scale / draw_narrow_gamma(rng, shape));
        const double exponent = -draw_log_gamma(rng, shape);
        return scaled_draw(scale * std::exp(exponent), scale, exponent);
    }
};

struct Beta : BuiltIn {
    static constexpr const char* name = "Beta";
    static constexpr std::array parameters{positive("a"), positive("b")};
    static auto support(const auto&...) { return between(0.0, 1.0); }

    static auto log_density(auto x, auto a, auto b) {
        const auto normaliser = log_beta(a, b);  // first, so that no vector is spilled around the call
        const auto plain = times(a - 1, log(x)) + times(b - 1, log1p(-x)) - normaliser;
        return density_or<Form::beta>(a + b > large, plain, x, a, b);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto a, auto b) {
        const auto both = psi(a + b);
        const std::array<T, 3> plain{over(a - 1, x) - over(b - 1, 1 - x), log(x) + (both - psi(a)),
                                     log1p(-x) + (both - psi(b))};
        return partials_or<Form::beta>(a + b > large, plain, x, a, b);
    }
    template <class T>
    static std::array<T, 6> curvatures(T x, auto a, auto b) {
        const auto both = trigamma(a + b);
        const auto in_a = both - trigamma(a) + unknown_if(a > vast), in_b = both - trigamma(b) + unknown_if(b > vast);
        const T left = 1 / x, right = 1 / (1 - x);
        return {times(1 - a, left * left) + times(1 - b, right * right), left, in_a, -right, both, in_b};
    }
    static Tail tail(const Real& x, const Real& a, const Real& b);
    static double draw(Rng& rng, double a, double b) { return draw_beta(rng, a, b); }
};

struct Weibull : BuiltIn {
    static constexpr const char* name = "Weibull";
    static constexpr std::array parameters{positive("shape"), divisor("scale")};
    static auto support(const auto&...) { return above(0.0); }

    static auto is_extreme(const auto& log_ratio, const auto& shape) {
        return abs(log_ratio) > where(shape > large, -1, 600);
    }

    // `lift` is the logarithm of (x / scale)^(shape - 1), which has the right limit at zero for every shape.
    static auto log_density(auto x, auto shape, auto scale) {
        const auto log_ratio = log(x) - log(scale), lift = times(shape - 1, log_ratio);
        const auto plain = (log(shape) - log(scale)) + lift - times(x * (1 / scale), exp(lift));
        return density_or<Form::weibull>(is_extreme(log_ratio, shape), plain, x, shape, scale);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto shape, auto scale) {
        const T log_ratio = log(x) - log(scale), lifted = exp(times(shape - 1, log_ratio));
        const T excess = times(x * (1 / scale), lifted) - 1;
        const std::array<T, 3> plain{over(shape - 1, x) - shape / scale * lifted, 1 / shape - log_ratio * excess,
                                     shape / scale * excess};
        return partials_or<Form::weibull>(is_extreme(log_ratio, shape), plain, x, shape, scale);
    }
    template <class T>
    static std::array<T, 6> curvatures(T x, auto shape, auto scale) {
        const T log_ratio = log(x) - log(scale), inverse = 1 / x;
        const T power = exp(shape * log_ratio) + unknown_if(is_extreme(log_ratio, shape)), pull = shape * power;
        const T mixed = 1 - power - pull * log_ratio, in_x = (1 - shape) * (1 + pull) * inverse * inverse;
        const T in_shape = -square(1 / shape) - square(log_ratio) * power;
        const T in_scale = shape / scale * (1 - power - pull) * (1 / scale);
        return {in_x, mixed * inverse, in_shape, shape / scale * pull * inverse, -mixed * (1 / scale), in_scale};
    }
    static Tail tail(const Real& x, const Real& shape, const Real& scale);
    static double draw(Rng& rng, double shape, double scale) {
        const double wait = draw_exponential(rng);
        return scaled_draw(scale * std::pow(wait, 1 / shape), scale, std::log(wait) / shape);
    }
};

struct Pareto : BuiltIn {
    static constexpr const char* name = "Pareto";
    static constexpr std::array parameters{positive("shape"), positive("scale")};
    static auto support(const auto&, const auto& scale) { return above(scale); }

    static auto log_density(auto x, auto shape, auto scale) {
        const auto plain = (log(shape) - log(scale)) - (shape + 1) * (log(x) - log(scale));
        return density_or<Form::pareto>(shape > large, plain, x, shape, scale);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto shape, auto scale) {
        const std::array<T, 3> plain{-(shape + 1) / x, 1 / shape - (log(x) - log(scale)), shape / scale};
        return partials_or<Form::pareto>(shape > large, plain, x, shape, scale);
    }
    template <class T>
    static std::array<T, 6> curvatures(T x, auto shape, auto scale) {
        const T inverse = 1 / x;
        return {(shape + 1) * inverse * inverse, -inverse, -square(1 / shape), 0, 1 / scale, -shape / scale / scale};
    }
    static Tail tail(const Real& x, const Real& shape, const Real& scale);
    static double draw(Rng& rng, double shape, double scale) {
        const double exponent = draw_exponential(rng) / shape;
        return scaled_draw(scale * std::exp(exponent), scale, exponent);
    }
};

}  // namespace ebb::detail::families
