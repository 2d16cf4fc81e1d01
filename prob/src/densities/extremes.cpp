#include "ebb/prob/detail/extremes.hpp"

#include "densities/saddle.hpp"

namespace ebb::detail::careful {
namespace {

constexpr double on_the_edge = std::numeric_limits<double>::quiet_NaN();

using Partials = PerOperand<double>;

/// log(1 + t) for t = (gap / scale)^2 / df, which may overflow.
template <class T>
T student_decay(const T& gap, const T& df, const T& scale) {
    using std::sqrt;
    const T t = square(gap / scale / sqrt(df));
    return t < 1e100 ? log1p(t) : 2 * (log(abs(gap)) - log(scale)) - log(df);
}

template <class T>
T student_density(const T& gap, const T& df, const T& scale) {
    const T normaliser = log(scale) + 0.5 * log(df) + laws::log_beta(0.5 * df, T(0.5));
    return -0.5 * (df + 1) * student_decay(gap, df, scale) - normaliser;
}

Partials student_partials(double gap, double df, double scale) {
    // `share` is t / (1 + t).
    const double decay = student_decay(gap, df, scale), share = -expm1(-decay), pull = (df + 1) * share;
    const double in_x = share < 0.5 ? -(df + 1) / df * (1 - share) * (gap / scale) / scale : -pull / gap;
    const double lag = share <= 0.25 ? log1p_less(-share) : share - decay;
    return {in_x, 0.5 * (share / df + lag + half_step_excess(0.5 * df)), -in_x, (df * share - exp(-decay)) / scale};
}

template <class T>
T binomial_density(const TwoSaddles<T>& counts) {
    return counts.log_value() + log(counts.total / counts.first.a / counts.second.a);
}

/// `stretch` is the derivative of the last parameter in the logarithm of the mean.
Partials overdispersed_partials(const TwoSaddles<double>& counts, double stretch) {
    const Saddle<double>& stops = counts.first;
    const double ratio = stops.excess / stops.a, lag = stops.is_near() ? log1p_less(ratio) : stops.log_ratio() - ratio;
    return {0, lag + (saddle_derivative(stops.a) - saddle_derivative(counts.total)), stops.excess / stretch};
}

/// Whether `x` is off the edge of its support, given the first parameter.
bool is_inside(Form form, double x, double a) {
    if (form == Form::student_t) return true;
    if (form == Form::binomial || form == Form::binomial_logit) return x > 0 && x < a;
    return x > 0 && (form != Form::beta || x < 1);
}

template <class T>
T any_density(Form form, const T& x, const T& a, const T& b, const T& c) {
    if (!is_inside(form, value(x), value(a))) return on_the_edge;
    switch (form) {
        case Form::student_t: return student_density(x - b, a, c);
        case Form::gamma: return gamma_saddle(x, a, b).log_value() - log(x);
        case Form::inverse_gamma: return inverse_gamma_saddle(x, a, b).log_value() - log(x);
        case Form::beta: return share_saddles(a, b, x).log_value() - log(x) - log1p(-x);
        case Form::weibull: {
            const T power = a * log_quotient(x, b);
            return power > 710 ? T(-infinity) : log(a) - log(x) + power - exp(power);
        }
        case Form::pareto: return log(a) - log(x) - a * log_quotient(x, b);
        case Form::binomial: return binomial_density(share_saddles(x, a - x, b));
        case Form::binomial_logit: return binomial_density(logit_saddles(x, a - x, b));
        case Form::negative_binomial: return mean_saddles(a, x, b).log_value() - log(x);
        case Form::negative_binomial_log: return logit_saddles(a, x, log(a) - b).log_value() - log(x);
        case Form::poisson: return Saddle<T>{x, a - x, log(a)}.log_value() - log(x);
        default: return Saddle<T>{x, exp(a) - x, a}.log_value() - log(x);
    }
}

Partials any_partials(Form form, double x, double a, double b, double c) {
    switch (form) {
        case Form::student_t: return student_partials(x - b, a, c);
        case Form::gamma: {
            const Saddle<double> saddle = gamma_saddle(x, a, b);
            return {-(saddle.excess + 1) / x, saddle.derivative(), -saddle.excess / b};
        }
        case Form::inverse_gamma: {
            const Saddle<double> saddle = inverse_gamma_saddle(x, a, b);
            return {(saddle.excess - 1) / x, saddle.derivative(), -saddle.excess / b};
        }
        case Form::beta: {
            const auto [total, first, second] = share_saddles(a, b, x);
            const double both = saddle_derivative(total);
            return {((2 * x - 1) - first.excess) / x / (1 - x), first.derivative() - both, second.derivative() - both};
        }
        case Form::weibull: {
            const double log_ratio = log_quotient(x, b), power = a * log_ratio, excess = expm1(power);
            return {(power > -1 ? -(a * excess + 1) : (a - 1) - a * exp(power)) / x, 1 / a - log_ratio * excess,
                    a * excess / b};
        }
        case Form::pareto: return {-(a + 1) / x, 1 / a - log_quotient(x, b), a / b};
        case Form::binomial: return {0, 0, std::fma(-a, b, x) / b / (1 - b)};
        case Form::negative_binomial: return overdispersed_partials(mean_saddles(a, x, b), b);
        case Form::negative_binomial_log: return overdispersed_partials(logit_saddles(a, x, log(a) - b), 1);
        default: return {on_the_edge, on_the_edge, on_the_edge};  // Their textbook partials are as good.
    }
}

}  // namespace

double log_density(Form form, double x, double a, double b, double c) noexcept { return any_density(form, x, a, b, c); }

Real log_density(Form form, const Real& x, const Real& a, const Real& b, const Real& c) {
    return any_density(form, x, a, b, c);
}

double partial(Form form, std::size_t k, double x, double a, double b, double c) noexcept {
    return is_inside(form, x, a) ? any_partials(form, x, a, b, c)[k] : on_the_edge;
}

}  // namespace ebb::detail::careful
