#pragma once

#include "solvers/clock.hpp"
#include "solvers/states.hpp"

namespace ebb::detail {

/// The Runge-Kutta pair of orders 5 and 4 of Dormand and Prince, with Shampine's interpolant. The stages are recorded,
/// and the lengths of the steps are constants. No result depends on a rejected step, so a sweep runs none of its rules.
template <class Jet>
class DormandPrince {
public:
    using Value = decltype(Jet::value);

    /// Sets the length of the clock's first step.
    DormandPrince(Dynamics<Jet> f, Jet y0, StepClock& clock);

    /// Takes one step towards the end, trying shorter ones until one is accurate.
    void advance();

    /// The solution at a time within the last step.
    Value at(double t) const;

    /// Whether stability has been holding the steps back, and so many remain that an implicit method would be quicker.
    bool is_stiff() const { return stiff_steps_ >= 15; }

    const Jet& state() const { return state_; }
    const Jet& slope() const { return stages_.back(); }

private:
    double first_length() const;
    /// Fills the stages, and gives the state at `next`.
    Jet try_step(double next);
    /// That step's estimated error, in units of the tolerance. It is NaN if a stage is not finite.
    double error_of(const Jet& result, double length) const;
    bool was_held_back() const;
    void look_for_stiffness(double length);

    Dynamics<Jet> f_;
    StepClock& clock_;
    const OdeOptions& options_;
    Jet state_, state_before_;
    std::array<Jet, 7> stages_;  ///< The slopes within the last step. The last is the first of the next.

    double last_log_error_;
    Index stiff_steps_ = 0, calm_steps_ = 0;
};

extern template class DormandPrince<TensorJet>;
extern template class DormandPrince<RealJet>;

}  // namespace ebb::detail
