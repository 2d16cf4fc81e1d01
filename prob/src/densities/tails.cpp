// The tails of the built-in families. They branch where `abs` would do, since that would lose the derivatives at zero.

#include "densities/first_order.hpp"
#include "densities/incomplete.hpp"
#include "densities/log_chances.hpp"
#include "ebb/prob/detail/bounded_families.hpp"
#include "ebb/prob/detail/count_families.hpp"
#include "ebb/prob/detail/cumulative.hpp"

namespace ebb::detail {

Real log_chance_of(laws::Side side, const laws::Tail& tail) {
    const Real given = tail.log_chance > 0 ? 0 : settled(tail.log_chance);  // Rounding may carry it past certainty.
    return side == tail.side ? given : given == -infinity ? 0 : settled(log_complement(given));
}

Tensor cdf_from(const Tensor& log_cdf, FunctionRef<Tensor()> log_ccdf) {
    const Tensor impossible = log_cdf == -infinity;
    if (recorder.tape == nullptr || !any_true(impossible)) return exp(log_cdf);
    return where(impossible, 0 - expm1(log_ccdf()), exp(log_cdf));
}

void require_one_tail(const char* owner, const Shape& batch) {
    if (batch.empty()) return;
    fail("{}: expected one distribution for a cdf at a number, got a batch of shape {}; give a tensor for one each",
         owner, batch);
}

}  // namespace ebb::detail

namespace ebb::detail::families {
namespace {

Tail mirrored(const Tail& tail) { return {tail.side == Side::lower ? Side::upper : Side::lower, tail.log_chance}; }

/// The tail of a family that is symmetric about zero, from `log_beyond(z)` for z >= 0.
Tail symmetric_tail(const Real& z, const auto& log_beyond) {
    if (isinf(z)) return {z < 0 ? Side::lower : Side::upper, -infinity};
    return z < 0 ? Tail{Side::lower, log_beyond(-z)} : Tail{Side::upper, log_beyond(z)};
}

Real normal_beyond(const Real& z) {
    if (z < 10) return log(0.5 * erfc(z * (0.5 * std::numbers::sqrt2)));
    // Laplace's continued fraction for the density over the tail.
    Real hazard = z;
    for (int m = 14; m > 0; --m) hazard = z + m / hazard;
    return -0.5 * z * z - half_log_two_pi - log(hazard);
}

Real cauchy_beyond(const Real& z) {
    if (z > 1e8) return -log(z) - log_pi;  // The derivative of 1 / z may underflow.
    return z > 1 ? log(atan(1 / z)) - log_pi : log(0.5 - atan(z) / pi);
}

/// The tail of a waiting time that is exceeded with the probability exp(-exp(log_hazard)).
Tail waiting_tail(const Real& log_hazard) {
    const Real hazard = exp(log_hazard);
    if (log_hazard > -20) return {Side::upper, -hazard};
    return {Side::lower, log_hazard - 0.5 * hazard};
}

Tail logit_tail(const char* owner, const Real& a, const Real& b, const Real& logit) {
    if (isinf(logit)) return {logit < 0 ? Side::lower : Side::upper, -infinity};
    return incomplete_beta(owner, careful::logit_saddles(a, b, logit), sigmoid(logit), sigmoid(-logit));
}

Tail share_tail(const char* owner, const Real& a, const Real& b, const Real& p) {
    return incomplete_beta(owner, careful::share_saddles(a, b, p), p, 1 - p);
}

/// The tail at an end of a parameter's range, where the count is certain to be 0. The other side's logarithm is -inf,
/// and has lost its derivatives. So this sums the chances up to `count`, from the first and each one's `ratio` to the
/// last. Later terms would only change derivatives beyond the sixteenth.
Tail tail_at_edge(const Real& count, const Real& log_first, const auto& ratio) {
    Real term = 1, rest = 0;
    for (int k = 1; k <= 16 && count >= k; ++k) rest += term *= ratio(k);
    return {Side::lower, log_first + log1p(rest)};
}

Tail binomial_at_edge(const Real& count, const Real& n, const Real& p) {
    return tail_at_edge(count, n * log1p(-p), [&](int k) { return (n - (k - 1)) / k * p / (1 - p); });
}

/// There are more than `count` arrivals if the next comes in time.
Tail arrivals_tail(const Real& count, const Real& rate, const Real& log_rate) {
    if (count == 0) return mirrored(waiting_tail(log_rate));
    if (log_rate == -infinity) return {Side::upper, -infinity};
    return mirrored(incomplete_gamma("Poisson", {count + 1, rate - (count + 1), log_rate}, rate));
}

}  // namespace

Tail Normal::tail(const Real& x, const Real& mean, const Real& scale) {
    return symmetric_tail((x - mean) / scale, normal_beyond);
}

Tail Cauchy::tail(const Real& x, const Real& centre, const Real& scale) {
    return symmetric_tail((x - centre) / scale, cauchy_beyond);
}

Tail StudentT::tail(const Real& x, const Real& df, const Real& centre, const Real& scale) {
    // An incomplete beta function at df / (df + z^2), whose leading factor is z times the density.
    return symmetric_tail((x - centre) / scale, [&](const Real& z) {
        const Real log_height = log_density(z, df, Real(0), Real(1)), half = 0.5 * df;
        if (z * z < 3 * df / (df + 2)) {
            const Real share = z * z / (df + z * z), shortfall = 0.5 - (half + 0.5) * share;
            return log(0.5 - 0.5 * z * exp(log_height) / beta_fraction(name, 0.5, half, share, shortfall));
        }
        const Real odds = df / z / z, share = odds / (1 + odds), shortfall = (half - 0.5 * odds) / (1 + odds);
        return log(0.5 * z) + log_height - log(beta_fraction(name, half, 0.5, share, shortfall));
    });
}

Tail Laplace::tail(const Real& x, const Real& centre, const Real& scale) {
    return symmetric_tail((x - centre) / scale, [](const Real& z) { return -z - ln2; });
}

Tail Logistic::tail(const Real& x, const Real& centre, const Real& scale) {
    return symmetric_tail((x - centre) / scale, [](const Real& z) { return -z - log1p(exp(-z)); });
}

Tail Gumbel::tail(const Real& x, const Real& centre, const Real& scale) {
    return mirrored(waiting_tail((centre - x) / scale));
}

Tail HalfNormal::tail(const Real& x, const Real& scale) {
    const Real z = x / scale;
    if (z < 1) return {Side::lower, log(erf(z * (0.5 * std::numbers::sqrt2)))};
    return {Side::upper, ln2 + normal_beyond(z)};
}

Tail HalfCauchy::tail(const Real& x, const Real& scale) {
    const Real z = x / scale;
    return z < 1 ? Tail{Side::lower, log(2 / pi * atan(z))} : Tail{Side::upper, ln2 + cauchy_beyond(z)};
}

Tail LogNormal::tail(const Real& x, const Real& mean, const Real& scale) { return Normal::tail(log(x), mean, scale); }

Tail Uniform::tail(const Real& x, const Real& lower, const Real& upper) {
    // The whole width may overflow.
    const Real rise = 0.5 * x - 0.5 * lower, fall = 0.5 * upper - 0.5 * x, log_width = log(0.5 * upper - 0.5 * lower);
    return rise < fall ? Tail{Side::lower, log(rise) - log_width} : Tail{Side::upper, log(fall) - log_width};
}

Tail Exponential::tail(const Real& x, const Real& rate) {
    return rate * x > 1e-9 ? Tail{Side::upper, -rate * x} : waiting_tail(log(rate) + log(x));
}

Tail Gamma::tail(const Real& x, const Real& shape, const Real& rate) {
    return incomplete_gamma(name, careful::gamma_saddle(x, shape, rate), rate * x);
}

Tail ChiSquared::tail(const Real& x, const Real& df) {
    return incomplete_gamma(name, careful::gamma_saddle(x, 0.5 * df, Real(0.5)), 0.5 * x);
}

Tail InverseGamma::tail(const Real& x, const Real& shape, const Real& scale) {
    return mirrored(incomplete_gamma(name, careful::inverse_gamma_saddle(x, shape, scale), scale / x));
}

Tail Beta::tail(const Real& x, const Real& a, const Real& b) { return share_tail(name, a, b, x); }

Tail Weibull::tail(const Real& x, const Real& shape, const Real& scale) {
    return waiting_tail(shape * careful::log_quotient(x, scale));
}

Tail Pareto::tail(const Real& x, const Real& shape, const Real& scale) {
    return {Side::upper, -shape * careful::log_quotient(x, scale)};
}

Tail Bernoulli::tail(const Real& /*x*/, const Real& p) {
    return p < 0.5 ? Tail{Side::lower, log1p(-p)} : Tail{Side::upper, log(p)};
}

Tail BernoulliLogit::tail(const Real& /*x*/, const Real& logit) { return Logistic::tail(0, logit, 1); }

Tail Binomial::tail(const Real& x, const Real& n, const Real& p) {
    if (p == 0) return binomial_at_edge(x, n, p);
    if (p == 1) return mirrored(binomial_at_edge(n - x - 1, n, 1 - p));
    if (x == 0) return {Side::lower, n * log1p(-p)};
    return mirrored(share_tail(name, x + 1, n - x, p));
}

Tail BinomialLogit::tail(const Real& x, const Real& n, const Real& logit) {
    return mirrored(logit_tail(name, x + 1, n - x, logit));
}

Tail Poisson::tail(const Real& x, const Real& rate) {
    if (rate == 0 || x == 0) return tail_at_edge(x, -rate, [&](int k) { return rate / k; });
    return arrivals_tail(x, rate, log(rate));
}

Tail PoissonLog::tail(const Real& x, const Real& log_rate) { return arrivals_tail(x, exp(log_rate), log_rate); }

Tail NegativeBinomial::tail(const Real& x, const Real& r, const Real& mean) {
    return incomplete_beta(name, careful::mean_saddles(r, x + 1, mean), r / (r + mean), mean / (r + mean));
}

Tail NegativeBinomialLog::tail(const Real& x, const Real& r, const Real& log_mean) {
    return logit_tail(name, r, x + 1, log(r) - log_mean);
}

}  // namespace ebb::detail::families
