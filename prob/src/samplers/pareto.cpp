// The diagnostic of Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry), with Zhang and
// Stephens's estimate of the shape.

#include "samplers/pareto.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/prob/draws.hpp"

namespace ebb {
namespace {

/// For ascending `excesses`. Given b = -k / scale, the likeliest k has a closed form. So this averages b over a grid of
/// its prior's quantiles, weighted by that likelihood.
double pareto_shape(const Tensor& excesses) {
    const Index count = excesses.size();
    const auto n = static_cast<double>(count);
    const double quartile = value(excesses[(count + 2) / 4 - 1]), grid = 30 + std::floor(std::sqrt(n));
    if (quartile < 1e-300) return HUGE_VAL;  // A few ratios dwarf all the others.
    const Tensor places = arange(static_cast<Index>(grid), f64) + 0.5;
    const Tensor b = 1 / excesses[count - 1] + (1 - sqrt(grid / places)) / (3 * quartile);
    const Tensor k = mean(log1p(-outer(b, excesses)), 1);
    const Tensor log_likelihood = where(k == 0, -HUGE_VAL, n * (log(-b / k) - k - 1));
    const double shape = value(mean(log1p(-dot(b, softmax(log_likelihood)) * excesses)));
    return (n * shape + 10 * 0.5) / (n + 10);  // A weak prior at 0.5 steadies a short tail.
}

}  // namespace

double pareto_k(const Tensor& log_ratios) {
    std::vector<double> logs = log_ratios.to_vector();
    for (const double one : logs) {
        if (!(one < HUGE_VAL)) detail::fail("pareto_k: expected log-ratios below infinity, got {}", one);
    }
    const auto count = static_cast<double>(logs.size());
    const auto tail = static_cast<Index>(std::ceil(std::min(count / 5, 3 * std::sqrt(count))));
    if (tail < 5) return std::numeric_limits<double>::quiet_NaN();
    std::sort(logs.begin(), logs.end());
    const double cutoff = logs.end()[-tail - 1], greatest = logs.back();
    // An exact approximation leaves only rounding errors, whose shape means nothing.
    if (greatest - cutoff < 1e-5) return 0;
    const std::span<const double> largest(std::upper_bound(logs.begin(), logs.end(), cutoff), logs.end());
    if (largest.size() < 5) return HUGE_VAL;
    return pareto_shape(exp(tensor(largest, f64) - greatest) - std::exp(cutoff - greatest));
}

std::optional<std::string> detail::doubt_of_approximation(double k, Index draws) {
    if (std::isnan(k)) return fmt::format("{} draws are too few to judge the approximation: draw more", draws);
    // With fewer draws, only a lighter tail can be trusted.
    const double limit = std::min(0.7, 1 - 1 / std::log10(static_cast<double>(draws)));
    if (k <= limit) return std::nullopt;
    return fmt::format("the approximation is poor: its Pareto k is {:.2f}, above {:.2g}; use Nuts", k, limit);
}

}  // namespace ebb
