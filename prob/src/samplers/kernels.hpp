#pragma once

#include <memory>

#include "ebb/prob/sample.hpp"
#include "samplers/hamiltonian.hpp"

namespace ebb::detail {

/// Each keeps references to `system` and `rng`. The first `warmup` transitions may adapt.
std::unique_ptr<Kernel> make_kernel(const Hmc& settings, Hamiltonian& system, Rng& rng, Index warmup);
std::unique_ptr<Kernel> make_kernel(const Nuts& settings, Hamiltonian& system, Rng& rng, Index warmup);

}  // namespace ebb::detail
