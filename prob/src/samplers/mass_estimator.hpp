#pragma once

#include <memory>

#include "ebb/prob/sample.hpp"
#include "samplers/hamiltonian.hpp"

namespace ebb::detail {

/// Learns a system's mass matrix from windows of draws.
class MassEstimator {
public:
    MassEstimator() = default;
    MassEstimator(const MassEstimator&) = delete;
    MassEstimator& operator=(const MassEstimator&) = delete;
    virtual ~MassEstimator() = default;

    /// The length of the first window, 25 at most.
    virtual Index fewest_draws() const = 0;

    virtual void add(const Phase& draw) = 0;

    /// Gives the system the masses that these draws suggest, and forgets them. `current` is where the chain is.
    virtual void end_window(Phase& current) = 0;
};

/// It keeps a reference to `system`. Throws if that has too many coordinates for a dense metric.
std::unique_ptr<MassEstimator> make_mass_estimator(Metric metric, Hamiltonian& system);

}  // namespace ebb::detail
