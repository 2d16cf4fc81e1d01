#include "ebb/core/jacobian.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "models/geometry.hpp"
#include "models/peak.hpp"
#include "samplers/gaussian.hpp"
#include "samplers/kernels.hpp"

namespace ebb {

Draws sample(Model model, const LaplaceApproximation& sampler, const SampleOptions& options) {
    constexpr const char* name = "LaplaceApproximation";
    const auto fit = [&](const LogDensity& density, Rng& rng) -> detail::Gaussian {
        detail::require_within(name, "a count of latent numbers", density.size(), 1, 4096);
        const detail::Peak peak = detail::find_peak(name, density, sampler.starts, sampler.max_iterations, rng);
        const Tensor precision = -hessian(density, peak.position);
        const std::optional<Tensor> factor = detail::factor_of(0.5 * (precision + transpose(precision)));
        // The length of Newton's step, in standard deviations, says how near the peak is, whatever the search said.
        const Tensor derivative = density.value_and_gradient(peak.position).gradient;
        if (factor && norm(solve_triangular(*factor, derivative)) < 0.03) {
            return {peak.position, solve_triangular(*factor, eye(density.size(), f64), {.transposed = true})};
        }
        detail::fail("{}: expected a smooth peak, but {}; use Variational or Nuts", name,
                     peak.converged ? "the density does not curve down in every direction from the point found"
                                    : "the search found none: the density may have a kink, an edge or no bound, or "
                                      "need more than max_iterations");
    };
    return detail::sample_gaussian(std::move(model), options, fit);
}

}  // namespace ebb
