// The diagnostics of Vehtari, Gelman, Simpson, Carpenter and Buerkner, "Rank-normalization, folding, and localization:
// an improved R-hat for assessing convergence of MCMC" (2021).

#include <algorithm>
#include <bit>
#include <complex>
#include <numeric>

#include "ebb/prob/draws.hpp"

namespace ebb {
namespace {

using Series = std::vector<double>;
using Spectrum = std::vector<std::complex<double>>;

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

double mean_of(std::span<const double> x) {
    // Taken about the first, so that a constant series has exactly its own value for a mean.
    const auto add = [&](double total, double one) { return total + (one - x[0]); };
    return x[0] + std::accumulate(x.begin(), x.end(), 0.0, add) / static_cast<double>(x.size());
}

double variance_of(std::span<const double> x) {
    const double centre = mean_of(x);
    const auto add = [&](double total, double one) { return total + (one - centre) * (one - centre); };
    return std::accumulate(x.begin(), x.end(), 0.0, add) / static_cast<double>(x.size() - 1);
}

Series sorted(Series x) {
    std::sort(x.begin(), x.end());
    return x;
}

double quantile(const Series& ascending, double share) {
    const double place = share * static_cast<double>(ascending.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    return std::lerp(ascending[below], ascending[std::min(below + 1, ascending.size() - 1)], place - std::floor(place));
}

/// Halley's iteration, from a logistic curve that is near the normal's, or in the far tail from a bound.
double normal_quantile(double share) {
    if (share > 0.5) return -normal_quantile(1 - share);
    double z = std::max(std::log(share / (1 - share)) / 1.7, -std::sqrt(-2 * std::log(share)));
    for (int iteration = 0; iteration < 50; ++iteration) {
        const double density = std::exp(-0.5 * z * z) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
        const double newton = (detail::math::normal_cdf(z) - share) / density;
        z -= newton / (1 + 0.5 * z * newton);
        if (std::abs(newton) < 1e-5) break;  // the error left is about its cube
    }
    return z;
}

/// The discrete Fourier transform, in place, of a power of two of points.
void transform(Spectrum& x) {
    const std::size_t size = x.size();
    for (std::size_t i = 1, reversed = 0; i < size; ++i) {
        std::size_t bit = size / 2;
        for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
        reversed ^= bit;
        if (i < reversed) std::swap(x[i], x[reversed]);
    }
    for (std::size_t half = 1; half < size; half *= 2) {
        const std::complex<double> turn = std::polar(1.0, -std::numbers::pi / static_cast<double>(half));
        for (std::size_t block = 0; block < size; block += 2 * half) {
            std::complex<double> twiddle = 1;
            for (std::size_t i = block; i < block + half; ++i, twiddle *= turn) {
                const std::complex<double> odd = twiddle * x[i + half];
                x[i + half] = x[i] - odd;
                x[i] += odd;
            }
        }
    }
}

/// Chains of one length, end to end.
struct Chains {
    std::size_t count() const { return values.size() / length; }
    std::span<const double> operator[](std::size_t chain) const { return {&values[chain * length], length}; }

    Chains mapped(const auto& f) const {
        Chains result = *this;
        for (double& x : result.values) x = f(x);
        return result;
    }

    /// The normal scores of the ranks, with ties sharing their mean rank.
    Chains rank_normalised() const {
        const Series ascending = sorted(values);
        return mapped([&](double x) {
            const auto ties = std::equal_range(ascending.begin(), ascending.end(), x);
            const auto twice_rank = (ties.first - ascending.begin()) + (ties.second - ascending.begin()) + 1;
            return normal_quantile((0.5 * static_cast<double>(twice_rank) - 0.375) /
                                   (static_cast<double>(values.size()) + 0.25));
        });
    }

    /// The mean variance within a chain, and the estimate of the whole that also counts the variance between them.
    std::pair<double, double> variances() const {
        Series means, within;
        for (std::size_t chain = 0; chain < count(); ++chain) {
            means.push_back(mean_of((*this)[chain]));
            within.push_back(variance_of((*this)[chain]));
        }
        return {mean_of(within), mean_of(within) * (1 - 1 / static_cast<double>(length)) + variance_of(means)};
    }

    double r_hat() const {
        const auto [within, whole] = variances();
        return std::sqrt(whole / within);
    }

    /// At each lag, the mean over the chains.
    Series autocovariances() const {
        Spectrum power(std::bit_ceil(2 * length)), padded;
        for (std::size_t chain = 0; chain < count(); ++chain) {
            const double centre = mean_of((*this)[chain]);
            padded.assign(power.size(), 0);
            for (std::size_t i = 0; i < length; ++i) padded[i] = (*this)[chain][i] - centre;
            transform(padded);
            for (std::size_t i = 0; i < power.size(); ++i) power[i] += std::norm(padded[i]);
        }
        transform(power);  // it is real and even, so this is its inverse too
        Series result(length);
        for (std::size_t lag = 0; lag < length; ++lag) {
            result[lag] = power[lag].real() / static_cast<double>(power.size() * values.size());
        }
        return result;
    }

    /// Sums the autocorrelations in pairs for as long as those stay positive, holding them to a falling sequence.
    double effective_size() const {
        const std::pair<double, double> variance = variances();
        if (!(variance.second > 0)) return unknown;
        const Series covariances = autocovariances();
        const auto correlation = [&](std::size_t lag) {
            return lag == 0 ? 1 : 1 - (variance.first - covariances[lag]) / variance.second;
        };
        double time = -1, ceiling = 2;
        std::size_t lag = 0;
        for (; lag + 4 < length && correlation(lag) + correlation(lag + 1) > 0; lag += 2) {
            ceiling = std::min(ceiling, correlation(lag) + correlation(lag + 1));
            time += 2 * ceiling;
        }
        const auto total = static_cast<double>(values.size());
        return total / std::max(time + std::max(correlation(lag), 0.0), 1 / std::log10(total));
    }

    Series values;
    std::size_t length;
};

/// Each chain's halves as chains of their own, so that a drift shows as a disagreement.
Chains split(const Chains& whole) {
    Chains halves{{}, whole.length / 2};
    for (std::size_t chain = 0; chain < whole.count(); ++chain) {
        for (const auto half : {whole[chain].first(halves.length), whole[chain].last(halves.length)}) {
            halves.values.insert(halves.values.end(), half.begin(), half.end());
        }
    }
    return halves;
}

}  // namespace

Estimate estimate(const Tensor& draws) {
    if (draws.rank() != 2 || draws.size() == 0) detail::fail("estimate: expected [chain, draw], got {}", draws.shape());
    const Chains chains{draws.to_vector(), static_cast<std::size_t>(draws.shape(1))};
    Estimate result{{}, unknown, unknown, unknown, unknown, unknown, unknown, unknown, unknown, unknown};
    if (!std::all_of(chains.values.begin(), chains.values.end(), [](double x) { return std::isfinite(x); })) {
        return result;
    }
    const Series ascending = sorted(chains.values);
    result.mean = mean_of(chains.values);
    result.deviation = std::sqrt(variance_of(chains.values));
    result.q5 = quantile(ascending, 0.05);
    result.median = quantile(ascending, 0.5);
    result.q95 = quantile(ascending, 0.95);
    if (chains.length < 4) return result;

    const Chains halves = split(chains), ranks = halves.rank_normalised();
    const auto quantile_size = [&](double bound) {
        return halves.mapped([&](double x) { return x <= bound ? 1 : 0; }).effective_size();
    };
    const double centre = quantile(sorted(halves.values), 0.5);
    const Chains folded = halves.mapped([&](double x) { return std::abs(x - centre); });
    result.mcse = result.deviation / std::sqrt(halves.effective_size());
    result.ess_bulk = ranks.effective_size();
    result.ess_tail = std::fmin(quantile_size(result.q5), quantile_size(result.q95));
    result.r_hat = std::fmax(ranks.r_hat(), folded.rank_normalised().r_hat());
    return result;
}

}  // namespace ebb
