#include "ebb/prob/mode.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "models/peak.hpp"
#include "models/survey.hpp"

namespace ebb {
namespace detail {
namespace {

/// A link flattens the density towards a bound, so a search that overshoots finds no derivative there, although the
/// density rises inwards. This walks each such coordinate back for as long as the density does not fall, and says if it
/// rose.
bool leave_plateaus(const LogDensity& density, lbfgs::Point& point) {
    constexpr double flat_beyond = 8, stride = 2, farthest = 750;
    const double noise = 1e-9 + 1e-13 * std::abs(point.value);
    bool moved = false;
    std::size_t next = 0;
    for (const Site& site : Survey::sites_of(density)) {
        if (site.role != Site::Role::latent) continue;
        const std::size_t first = std::exchange(next, next + site.free_size);
        for (std::size_t i = first; i < next && !site.unconstrained; ++i) {
            if (std::abs(point.x[i]) <= flat_beyond) continue;
            lbfgs::Vector x = point.x;
            x[i] = std::clamp(x[i], -farthest, farthest);
            while (std::abs(x[i]) > stride) {
                x[i] -= std::copysign(stride, x[i]);
                const double depth = -value(density(from_coordinates(x)));
                if (!(depth <= point.value + noise)) break;
                if (!(depth < point.value - noise) || std::isinf(depth)) continue;
                point.x[i] = x[i];
                point.value = depth;
                moved = true;
            }
        }
    }
    return moved;
}

Peak climb(const LogDensity& density, const Tensor& start, Index max_iterations) {
    const auto objective = [&](lbfgs::Point& point) {
        point.gradient.resize(point.x.size());
        point.value = -density.value_and_gradient(point.x, point.gradient);
        for (double& derivative : point.gradient) derivative = -derivative;
    };
    lbfgs::Point best{to_coordinates(start)};
    bool converged = false;
    for (Index left = max_iterations; left > 0 && !converged;) {
        objective(best);
        if (!best.is_finite()) break;
        const lbfgs::Outcome outcome = lbfgs::descend(objective, best, {.max_iterations = left});
        if (!outcome.converged) break;
        left -= outcome.iterations + 1;
        converged = !leave_plateaus(density, best);
    }
    return {from_coordinates(best.x), -best.value, converged};
}

}  // namespace

lbfgs::Vector to_coordinates(const Tensor& x) { return {in<double>(x), in<double>(x) + x.size()}; }

Tensor from_coordinates(const lbfgs::Vector& x) { return tensor(x, f64); }

Peak find_peak(const char* owner, const LogDensity& density, int starts, Index max_iterations, Rng& rng) {
    require_at_least(owner, "starts", starts, 1);
    require_at_least(owner, "max_iterations", max_iterations, 1);
    const Tensor first = density.start(rng);
    Peak best = climb(density, first, max_iterations);
    for (int search = 1; search < starts; ++search) {
        const Tensor start = density.start(rng);
        if (start.to_vector() == first.to_vector()) break;  // Every site's start was given.
        Peak peak = climb(density, start, max_iterations);
        if (std::pair{peak.converged, peak.log_density} > std::pair{best.converged, best.log_density}) {
            best = std::move(peak);
        }
    }
    return best;
}

}  // namespace detail

ModeResult find_mode(Model model, const ModeOptions& options) {
    const LogDensity density(std::move(model), {.start = options.start, .jacobian = false});
    if (density.size() == 0) detail::fail("find_mode: expected a model with something to find, got no latent numbers");
    Rng rng(detail::seed_from(options.seed), 1);
    const detail::Peak peak = detail::find_peak("find_mode", density, options.starts, options.max_iterations, rng);
    return {density.values(peak.position), peak.log_density, peak.converged};
}

}  // namespace ebb
