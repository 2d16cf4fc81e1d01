// The special functions and the basic draws that families are written with.

#include "densities/saddle.hpp"
#include "ebb/core/detail/tape/track.hpp"
#include "ebb/prob/detail/real_families.hpp"

namespace ebb::laws {
namespace {

/// From here up, the asymptotic series below are exact to rounding.
constexpr int series_from = detail::careful::stirling_from;

using detail::careful::stirling_remainder;

/// log_beta for a large b >= a, where the three log-gammas would cancel.
template <class T>
T log_beta_of_large(const T& a, const T& b) {
    const T ratio = log1p(a / b), remainders = stirling_remainder(b) - stirling_remainder(a + b);
    if (a < series_from) return log_gamma(a) + remainders + a - a * log(a + b) - (b - 0.5) * ratio;
    return detail::families::half_log_two_pi - 0.5 * log(b) + (stirling_remainder(a) + remainders) +
           (a - 0.5) * log(a / (a + b)) - b * ratio;
}

template <class T>
T any_log_beta(const T& a, const T& b) {
    if (a < 100 && b < 100) return log_gamma(a) + log_gamma(b) - log_gamma(a + b);
    return a < b ? log_beta_of_large(a, b) : log_beta_of_large(b, a);
}

}  // namespace

double log_gamma(double x) noexcept {
    static const auto of_whole_numbers = [] {
        std::array<double, 256> table{};
        int sign = 0;
        for (std::size_t i = 0; i < table.size(); ++i) table[i] = ::lgamma_r(static_cast<double>(i), &sign);
        return table;
    }();
    if (x >= 0 && x < of_whole_numbers.size() && x == std::floor(x)) return of_whole_numbers[static_cast<int>(x)];
    int sign = 0;
    return ::lgamma_r(x, &sign);
}

double psi(double x) noexcept { return x > 0 ? digamma(x) : std::numeric_limits<double>::quiet_NaN(); }

double trigamma(double x) noexcept { return x > 0 ? polygamma(1, x) : std::numeric_limits<double>::quiet_NaN(); }

double log_beta(double a, double b) noexcept { return any_log_beta(a, b); }

Real log_gamma(const Real& x) { return detail::is_tracked(x) ? lgamma(x) : log_gamma(value(x)); }

Real log_beta(const Real& a, const Real& b) { return any_log_beta(a, b); }

double draw_log_gamma(Rng& rng, double shape) {
    if (shape < 1) {
        const double boosted = draw_log_gamma(rng, shape + 1);
        return boosted - draw_exponential(rng) / shape;
    }
    // Marsaglia and Tsang's method: d (1 + c z)^3 for a normal z is nearly right, and rejection makes it exact.
    const double d = shape - 1.0 / 3, c = 1 / std::sqrt(9 * d);
    for (;;) {
        const double z = rng.normal();
        if (c * z <= -1) continue;
        const double log_cube = 3 * std::log1p(c * z);
        if (d > 1e16) return std::log(d) + log_cube;  // It would reject one in 36 d, but by rounding many more.
        if (-draw_exponential(rng) < 0.5 * z * z + d * (log_cube - std::expm1(log_cube))) return std::log(d) + log_cube;
    }
}

double draw_beta(Rng& rng, double a, double b) {
    if (const double larger = std::max(a, b); larger < vanishing_shape) {
        return draw_beta(rng, a / larger * vanishing_shape, b / larger * vanishing_shape);
    }
    const bool narrow = std::min(a, b) >= normal_shape;
    const double first = narrow ? draw_narrow_gamma(rng, a) : draw_log_gamma(rng, a);
    const double share = narrow ? 1 / (1 + draw_narrow_gamma(rng, b) / first) : sigmoid(first - draw_log_gamma(rng, b));
    return std::clamp(share, std::numeric_limits<double>::min(), 1 - 0x1p-53);
}

double draw_binomial(Rng& rng, double trials, double chance) {
    // Near one, the chance would lose its last digits on the way.
    if (trials > 1e9 && chance > 0.5) return trials - draw_binomial(rng, trials, 1 - chance);
    // Successes are the uniforms below `chance`. Their median is a Beta draw, and settles half of them at once.
    double successes = 0;
    while (trials > 16 && chance > 0 && chance < 1) {
        const double rank = std::floor(trials / 2) + 1, median = draw_beta(rng, rank, trials - rank + 1);
        if (median < chance) {
            successes += rank;
            trials -= rank;
            chance = (chance - median) / (1 - median);
        } else {
            trials = rank - 1;
            chance /= median;
        }
    }
    if (chance <= 0 || chance >= 1) return successes + (chance >= 1 ? trials : 0);
    for (int trial = 0; trial < static_cast<int>(trials); ++trial) successes += rng.uniform() < chance ? 1 : 0;
    return successes;
}

double draw_poisson(Rng& rng, double rate) {
    if (rate > 0x1p52) throw InvalidParameter(fmt::format("Poisson: expected a rate up to 2^52 to draw, got {}", rate));
    // The count of a unit process's arrivals by time `rate`. The time of the k-th is a Gamma draw.
    double arrivals = 0;
    while (rate > 16) {
        const double k = std::floor(0.875 * rate), time = std::exp(draw_log_gamma(rng, k));
        if (time > rate) return arrivals + draw_binomial(rng, k - 1, rate / time);
        arrivals += k;
        rate -= time;
    }
    while ((rate -= draw_exponential(rng)) > 0) ++arrivals;
    return arrivals;
}

}  // namespace ebb::laws
