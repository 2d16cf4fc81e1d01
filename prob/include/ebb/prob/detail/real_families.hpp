#pragma once

// The families on the whole real line, and their halves. law.hpp says what the members mean.

#include "ebb/prob/detail/extremes.hpp"
#include "ebb/prob/detail/family.hpp"

namespace ebb::detail::families {

using namespace ebb::laws;  // NOLINT(google-build-using-namespace): the vocabulary that families are written in
using careful::density_or, careful::Form, careful::large, careful::partials_or, careful::unknown_if, careful::vast;
using careful::finite_draw, careful::positive_draw, careful::scaled_draw;
using laws::abs, laws::exp, laws::log, laws::log1p, laws::sigmoid, laws::softplus, laws::square, laws::tanh;
using laws::finite, laws::where, std::numbers::ln2, std::numbers::pi;

inline constexpr double log_pi = 1.1447298858494002, half_log_two_pi = 0.9189385332046728;

/// The reciprocal folds for a constant scale, and is shared by the partials for any other.
auto standardised(auto x, auto location, auto scale) { return (x - location) * (1 / scale); }

/// The partials of log f(z) - log(scale), for z = (x - location) / scale, from the derivative of log f.
template <class T>
std::array<T, 3> location_scale_partials(T z, T derivative, auto scale) {
    const T in_x = derivative * (1 / scale);
    return {in_x, -in_x, -(derivative * z + 1) * (1 / scale)};
}

/// Likewise its second derivatives, from the first two derivatives of log f.
template <class T>
std::array<T, 6> location_scale_curvatures(T z, T derivative, T bend, auto scale) {
    const auto inverse = 1 / scale;
    const T in_x = bend * inverse * inverse, mixed = (bend * z + derivative) * inverse * inverse;
    return {in_x, -in_x, in_x, -mixed, mixed, (z * (bend * z + 2 * derivative) + 1) * inverse * inverse};
}

/// sigmoid(z) sigmoid(-z).
auto sigmoid_derivative(auto z) {
    const auto decay = exp(-abs(z));
    return decay / square(1 + decay);
}

struct Normal : BuiltIn {
    static constexpr const char* name = "Normal";
    static constexpr std::array parameters{location("mean"), divisor("scale")};
    static auto support(const auto&...) { return anywhere(); }

    static auto log_density(auto x, auto mean, auto scale) {
        return -0.5 * square(standardised(x, mean, scale)) - (log(scale) + half_log_two_pi);
    }
    static auto partials(auto x, auto mean, auto scale) {
        const auto z = standardised(x, mean, scale);
        return location_scale_partials(z, -z, scale);
    }
    template <class T>
    static auto curvatures(T x, auto mean, auto scale) {
        const T z = standardised(x, mean, scale);
        return location_scale_curvatures<T>(z, -z, -1, scale);
    }
    static Tail tail(const Real& x, const Real& mean, const Real& scale);
    static Tensor entropy(Arguments given);
    static Tensor kl_divergence(Arguments p, Arguments q);
    static double draw(Rng& rng, double mean, double scale) { return finite_draw(mean + scale * rng.normal()); }
};

struct Cauchy : BuiltIn {
    static constexpr const char* name = "Cauchy";
    static constexpr std::array parameters{location("location"), divisor("scale")};
    static auto support(const auto&...) { return anywhere(); }

    static auto log_density(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale);
        const auto plain = -log1p(z * z) - (log(scale) + log_pi);
        return density_or<Form::student_t>(z * z > 1e200, plain, x, 1.0, centre, scale);
    }
    template <class T>
    static std::array<T, 3> partials(T x, auto centre, auto scale) {
        const T z = standardised(x, centre, scale);
        const auto plain = location_scale_partials(z, -2 * z / (1 + z * z), scale);
        const auto of_student = partials_or<Form::student_t>(z * z > 1e200, std::array<T, 4>{plain[0], 0, 0, plain[2]},
                                                             x, 1.0, centre, scale);
        return {of_student[0], -of_student[0], of_student[3]};
    }
    static auto curvatures(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale), height = 1 / (1 + z * z) + unknown_if(z * z > 1e100);
        return location_scale_curvatures(z, -2 * z * height, 2 * height * (1 - 2 * height), scale);
    }
    static Tail tail(const Real& x, const Real& centre, const Real& scale);
    static double draw(Rng& rng, double centre, double scale) {
        return finite_draw(centre + scale * std::tan(pi * (draw_uniform(rng) - 0.5)));
    }
};

struct StudentT : BuiltIn {
    static constexpr const char* name = "StudentT";
    static constexpr std::array parameters{positive("df"), location("location"), divisor("scale")};
    static auto support(const auto&...) { return anywhere(); }

    static auto is_extreme(const auto& z, const auto& df) { return !(z * z <= where(df + 1 / df > large, -1, 1e200)); }

    static auto log_density(auto x, auto df, auto centre, auto scale) {
        using std::sqrt;
        const auto width = scale * sqrt(df);
        const auto z = standardised(x, centre, width);
        const auto plain = -0.5 * (df + 1) * log1p(z * z) - (log(width) + log_beta(0.5 * df, 0.5));
        return density_or<Form::student_t>(is_extreme(z, df), plain, x, df, centre, scale);
    }
    template <class T>
    static std::array<T, 4> partials(T x, auto df, auto centre, auto scale) {
        using std::sqrt;
        const auto width = scale * sqrt(df);
        const T z = standardised(x, centre, width), derivative = -(df + 1) * z / (1 + z * z),
                in_log_width = -(derivative * z + 1);
        const T in_df = 0.5 * (in_log_width / df - log1p(z * z) + (psi(0.5 * df + 0.5) - psi(0.5 * df)));
        const std::array<T, 4> plain{derivative / width, in_df, -derivative / width, in_log_width / scale};
        return partials_or<Form::student_t>(is_extreme(z, df), plain, x, df, centre, scale);
    }
    template <class T>
    static std::array<T, 10> curvatures(T x, auto df, auto centre, auto scale) {
        using std::sqrt;
        // The density depends on `df` directly, and through the logarithm of the width.
        const auto inverse = 1 / (scale * sqrt(df));
        const auto half = 0.5 / df;
        const auto of_normaliser = 0.25 * (trigamma(0.5 * df + 0.5) - trigamma(0.5 * df)) + unknown_if(df > vast);
        const T z = (x - centre) * inverse, height = 1 / (1 + z * z) + unknown_if(z * z > 1e100);
        const T pull = (df + 1) * height, share = z * z * height, mixed = 2 * z * pull * height;
        const T in_log_width = z * z * pull - 1, log_width_twice = -z * mixed;
        const T xx = pull * (1 - 2 * height) * inverse * inverse, x_df = (mixed * half - z * height) * inverse;
        const T df_df = of_normaliser + half * (2 * share + half * (log_width_twice - 2 * in_log_width));
        const T x_scale = mixed * inverse * (1 / scale), df_scale = (share + half * log_width_twice) * (1 / scale);
        const T scale_scale = (log_width_twice - in_log_width) * (1 / scale) * (1 / scale);
        return {xx, x_df, df_df, -xx, -x_df, xx, x_scale, df_scale, -x_scale, scale_scale};
    }
    static Tail tail(const Real& x, const Real& df, const Real& centre, const Real& scale);
    static double draw(Rng& rng, double df, double centre, double scale) {
        const double normal = rng.normal(), size = scale * std::abs(normal);
        const double shape = std::max(0.5 * df, vanishing_shape);
        const double stretch = 0.5 * (std::log(shape) - draw_log_gamma(rng, shape));
        return finite_draw(centre + std::copysign(scaled_draw(size * std::exp(stretch), size, stretch), normal));
    }
};

struct Laplace : BuiltIn {
    static constexpr const char* name = "Laplace";
    static constexpr std::array parameters{location("location"), divisor("scale")};
    static auto support(const auto&...) { return anywhere(); }

    static auto log_density(auto x, auto centre, auto scale) {
        return -abs(standardised(x, centre, scale)) - (log(scale) + ln2);
    }
    static auto partials(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale);
        return location_scale_partials(z, -math::sign(z), scale);
    }
    template <class T>
    static auto curvatures(T x, auto centre, auto scale) {
        const T z = standardised(x, centre, scale);
        return location_scale_curvatures<T>(z, -math::sign(z), 0, scale);
    }
    static Tail tail(const Real& x, const Real& centre, const Real& scale);
    static double draw(Rng& rng, double centre, double scale) {
        const double distance = scale * draw_exponential(rng);
        return finite_draw(rng.uniform() < 0.5 ? centre - distance : centre + distance);
    }
};

struct Logistic : BuiltIn {
    static constexpr const char* name = "Logistic";
    static constexpr std::array parameters{location("location"), divisor("scale")};
    static auto support(const auto&...) { return anywhere(); }

    static auto log_density(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale);
        const auto left = where(z < 0, z, -z);  // -abs(z) would lose the second derivative at zero
        return left - 2 * log1p(exp(left)) - log(scale);
    }
    static auto partials(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale);
        return location_scale_partials(z, -tanh(0.5 * z), scale);
    }
    static auto curvatures(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale);
        return location_scale_curvatures(z, -tanh(0.5 * z), -2 * sigmoid_derivative(z), scale);
    }
    static Tail tail(const Real& x, const Real& centre, const Real& scale);
    static double draw(Rng& rng, double centre, double scale) {
        const double u = draw_uniform(rng);
        return finite_draw(centre + scale * std::log(u / (1 - u)));
    }
};

struct Gumbel : BuiltIn {
    static constexpr const char* name = "Gumbel";
    static constexpr std::array parameters{location("location"), divisor("scale")};
    static auto support(const auto&...) { return anywhere(); }

    static auto log_density(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale);
        return where(z == -infinity, z, -z - exp(-z) - log(scale));
    }
    static auto partials(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale);
        return location_scale_partials(z, exp(-z) - 1, scale);
    }
    static auto curvatures(auto x, auto centre, auto scale) {
        const auto z = standardised(x, centre, scale), decay = exp(-z);
        return location_scale_curvatures(z, decay - 1, -decay, scale);
    }
    static Tail tail(const Real& x, const Real& centre, const Real& scale);
    static double draw(Rng& rng, double centre, double scale) {
        return finite_draw(centre - scale * std::log(draw_exponential(rng)));
    }
};

/// The distance from zero of a symmetric family that is centred there.
template <class Whole>
struct Folded : BuiltIn {
    static constexpr std::array parameters{divisor("scale")};
    static auto support(const auto&) { return above(0.0); }

    static auto log_density(auto x, auto scale) { return Whole::log_density(x, 0.0, scale) + ln2; }
    static auto partials(auto x, auto scale) {
        const auto whole = Whole::partials(x, 0.0, scale);
        return std::array{whole[0], whole[2]};
    }
    static auto curvatures(auto x, auto scale) {
        const auto whole = Whole::curvatures(x, 0.0, scale);
        return std::array{whole[0], whole[3], whole[5]};
    }
    static double draw(Rng& rng, double scale) { return std::abs(Whole::draw(rng, 0, scale)); }
};

struct HalfNormal : Folded<Normal> {
    static constexpr const char* name = "HalfNormal";
    static Tail tail(const Real& x, const Real& scale);
};

struct HalfCauchy : Folded<Cauchy> {
    static constexpr const char* name = "HalfCauchy";
    static Tail tail(const Real& x, const Real& scale);
};

}  // namespace ebb::detail::families
