#pragma once

#include <memory>

#include "ebb/prob/sample.hpp"
#include "samplers/hamiltonian.hpp"

namespace ebb::detail {

/// Each keeps references to `system` and `rng`. The first `warmup` transitions may adapt.
std::unique_ptr<Kernel> make_kernel(const Hmc& settings, Hamiltonian& system, Rng& rng, Index warmup);
std::unique_ptr<Kernel> make_kernel(const Nuts& settings, Hamiltonian& system, Rng& rng, Index warmup);

/// What a run needs to know of its sampler.
struct Method {
    FunctionRef<std::unique_ptr<Kernel>(Hamiltonian&, Rng&)> make_kernel;
    int depth_limit = 0;  ///< 0 stands for none.
    bool is_approximation = false;
};

void require_within(const char* owner, const char* name, Index given, Index least, Index most);

/// Throws for bad options, and for a model with no latent numbers.
LogDensity density_to_sample(Model model, const SampleOptions& options);

/// `seed` stands in for that of the options.
Draws run_chains(const LogDensity& density, const SampleOptions& options, std::uint64_t seed, const Method& method);

}  // namespace ebb::detail
