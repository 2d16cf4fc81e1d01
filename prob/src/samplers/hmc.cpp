#include "samplers/kernels.hpp"

namespace ebb::detail {
namespace {

class FixedTrajectory final : public Kernel {
public:
    FixedTrajectory(const Hmc& settings, Hamiltonian& system, Rng& rng)
        : settings_(settings), system_(system), rng_(rng) {}

    Transition advance(Phase& phase) override {
        system_.draw_momentum(phase, rng_);
        Transition transition{.step_size = settings_.step_size, .energy = system_.energy(phase)};
        proposal_ = phase;
        while (transition.steps < settings_.steps && std::isfinite(proposal_.log_density)) {
            system_.leapfrog(proposal_, settings_.step_size);
            ++transition.steps;
        }
        const double energy = system_.energy(proposal_), rise = energy - transition.energy;
        transition.divergent = rise > divergent_energy;
        transition.acceptance = std::exp(-std::max(rise, 0.0));
        if (rng_.uniform() < transition.acceptance) {
            std::swap(phase, proposal_);
            transition.energy = energy;
        }
        return transition;
    }

private:
    Hmc settings_;
    Hamiltonian& system_;
    Rng& rng_;
    Phase proposal_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Hmc& settings, Hamiltonian& system, Rng& rng, Index) {
    return std::make_unique<FixedTrajectory>(settings, system, rng);
}

}  // namespace ebb::detail
