// The No-U-Turn sampler of Hoffman and Gelman, with Betancourt's multinomial choice and generalised criterion.

#include <algorithm>

#include "samplers/adaptation.hpp"
#include "samplers/kernels.hpp"

namespace ebb::detail {
namespace {

/// A stretch of trajectory. `first` and `last` are the momenta at its ends, in the order in which it grows.
struct Subtree {
    void reset(const Phase& phase, double log_weight_there) {
        first = last = momentum_sum = phase.momentum;
        choice = phase;
        log_weight = log_weight_there;
    }

    Coordinates first, last, momentum_sum;
    Phase choice;
    double log_weight = 0;
};

double log_sum(double a, double b) { return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b))); }

class NoUTurn final : public Kernel {
public:
    NoUTurn(const Nuts& settings, Hamiltonian& system, Rng& rng, Index warmup)
        : settings_(settings),
          system_(system),
          rng_(rng),
          warmup_(warmup),
          mass_tuner_(warmup, make_mass_estimator(settings.metric, system)),
          spares_(settings.max_depth) {}

    Transition advance(Phase& phase) override {
        if (iteration_ == 0) restart_step_size(phase);
        const Transition transition = explore(phase);
        if (iteration_ < warmup_) {
            step_size_ = step_tuner_.update(transition);
            if (mass_tuner_.update(iteration_, phase)) restart_step_size(phase);
            if (iteration_ + 1 == warmup_) step_size_ = step_tuner_.settled();
        }
        ++iteration_;
        return transition;
    }

private:
    /// Doubles or halves the step size until one step's acceptance crosses the target.
    void restart_step_size(const Phase& phase) {
        const auto accepts = [&] {
            Phase& probe = ends_[0] = phase;
            system_.draw_momentum(probe, rng_);
            const double before = system_.energy(probe);
            system_.leapfrog(probe, step_size_);
            return std::exp(before - system_.energy(probe)) > settings_.target_acceptance;
        };
        const bool grow = accepts();
        do {
            step_size_ *= grow ? 2 : 0.5;
            if (step_size_ > 1e30) fail("Nuts: steps of any length are accepted, so the posterior is improper");
            if (step_size_ < 1e-300) fail("Nuts: no step is short enough to be accepted; is the density continuous?");
        } while (accepts() == grow);
        if (grow) step_size_ /= 2;
        const auto make_tuner = mass_tuner_.is_midway() ? StepSizeTuner::steady : StepSizeTuner::bold;
        step_tuner_ = make_tuner(settings_.target_acceptance, step_size_);
    }

    Transition explore(Phase& phase) {
        system_.draw_momentum(phase, rng_);
        transition_ = {.step_size = step_size_, .energy = system_.energy(phase)};
        ends_[0] = ends_[1] = phase;
        tree_.reset(phase, 0);
        bool forward = true;
        while (transition_.tree_depth < settings_.max_depth) {
            if (rng_.uniform() < 0.5) {
                forward = !forward;
                std::swap(tree_.first, tree_.last);
            }
            Subtree& extension = spares_[transition_.tree_depth];
            if (!build(extension, transition_.tree_depth, ends_[forward ? 1 : 0], forward ? step_size_ : -step_size_)) {
                break;
            }
            ++transition_.tree_depth;
            // Weighing the new half against the old alone favours long moves, and is still exact.
            if (!join(tree_, extension, tree_.log_weight)) break;
        }
        std::swap(phase, tree_.choice);
        transition_.acceptance /= transition_.steps;
        transition_.energy = system_.energy(phase);
        return transition_;
    }

    /// Takes 2^depth steps from `end`. Returns false if they diverge or turn back.
    bool build(Subtree& tree, int depth, Phase& end, double step) {
        if (depth > 0) {
            Subtree& second = spares_[depth - 1];
            return build(tree, depth - 1, end, step) && build(second, depth - 1, end, step) &&
                   join(tree, second, log_sum(tree.log_weight, second.log_weight));
        }
        system_.leapfrog(end, step);
        const double rise = system_.energy(end) - transition_.energy;
        ++transition_.steps;
        transition_.acceptance += std::exp(-std::max(rise, 0.0));
        transition_.divergent = rise > divergent_energy;
        tree.reset(end, -rise);
        return !transition_.divergent;
    }

    /// Appends `next`, whose choice wins by its weight over `log_rival`. Returns false if the whole turns back.
    bool join(Subtree& tree, Subtree& next, double log_rival) {
        if (rng_.uniform() < std::exp(next.log_weight - log_rival)) std::swap(tree.choice, next.choice);
        tree.log_weight = log_sum(tree.log_weight, next.log_weight);
        // Each half is also tried with one step of the other, which catches a turn that the whole would hide.
        const bool seam_open = is_open(tree.first, next.first, tree.momentum_sum, next.first) &&
                               is_open(tree.last, next.last, tree.last, next.momentum_sum);
        const bool open = seam_open && is_open(tree.first, next.last, tree.momentum_sum, next.momentum_sum);
        std::swap(tree.momentum_sum, span_);
        std::swap(tree.last, next.last);
        return open;
    }

    /// Whether both ends of a stretch still move along its summed momentum, a + b, which is left in `span_`.
    bool is_open(const Coordinates& first, const Coordinates& last, const Coordinates& a, const Coordinates& b) {
        span_.resize(a.size());
        std::transform(a.begin(), a.end(), b.begin(), span_.begin(), std::plus<>());
        return system_.inner(first, span_) > 0 && system_.inner(last, span_) > 0;
    }

    Nuts settings_;
    Hamiltonian& system_;
    Rng& rng_;
    Index warmup_, iteration_ = 0;
    double step_size_ = 1;
    StepSizeTuner step_tuner_ = StepSizeTuner::bold(settings_.target_acceptance, step_size_);
    MassTuner mass_tuner_;

    // Kept between iterations for their memory.
    Transition transition_;
    std::array<Phase, 2> ends_;
    Subtree tree_;
    std::vector<Subtree> spares_;  ///< One for each depth.
    Coordinates span_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Nuts& settings, Hamiltonian& system, Rng& rng, Index warmup) {
    return std::make_unique<NoUTurn>(settings, system, rng, warmup);
}

}  // namespace ebb::detail
