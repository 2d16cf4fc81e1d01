#include "samplers/gaussian.hpp"

#include "ebb/core/layout.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "models/peak.hpp"
#include "models/survey.hpp"
#include "samplers/kernels.hpp"

namespace ebb::detail {
namespace {

/// A position that the model rejects is drawn again, which only changes the approximation's density by a constant.
class IndependentDraws : public Kernel {
public:
    IndependentDraws(const LogDensity& density, const Gaussian& gaussian, Rng& rng)
        : density_(density), gaussian_(gaussian), rng_(rng) {}

    Transition advance(Phase& phase) override {
        constexpr int max_tries = 1000;
        for (int tries = 0; tries < max_tries; ++tries) {
            const Tensor noise = randn({density_.size()}, f64, rng_), position = gaussian_.points(noise);
            phase.log_density = value(density_(position));
            if (!std::isfinite(phase.log_density)) continue;
            phase.position = to_coordinates(position);
            return {.acceptance = 1, .energy = 0.5 * value(dot(noise, noise))};
        }
        fail("sample: the model rejected {} draws in a row from the approximation; use Nuts", max_tries);
    }

private:
    const LogDensity& density_;
    const Gaussian& gaussian_;
    Rng& rng_;
};

}  // namespace

Tensor Gaussian::points(const Tensor& noise) const {
    if (scale.rank() == 1) return mean + noise * scale;
    return mean + (noise.rank() == 1 ? matmul(scale, noise) : matmul(noise, transpose(scale)));
}

Draws sample_gaussian(Model model, SampleOptions options, FunctionRef<Gaussian(const LogDensity&, Rng&)> fit) {
    const LogDensity density = density_to_sample(std::move(model), options);
    const std::uint64_t seed = seed_from(options.seed);
    Rng fitting(seed, ~std::uint64_t{0});  // No chain has this stream.
    const Gaussian gaussian = fit(density, fitting);
    const auto make_kernel = [&](Hamiltonian&, Rng& rng) -> std::unique_ptr<Kernel> {
        return std::make_unique<IndependentDraws>(density, gaussian, rng);
    };
    options.warmup = 0;
    return run_chains(density, options, seed, {.make_kernel = make_kernel, .is_approximation = true});
}

}  // namespace ebb::detail
