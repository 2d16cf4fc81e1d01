#pragma once

#include "ebb/core/solvers.hpp"

namespace ebb::detail {

/// The Runge-Kutta pair of orders 5 and 4 of Dormand and Prince, with Shampine's interpolant. The stages are recorded,
/// and the lengths of the steps are constants. No result depends on a rejected step, so a sweep runs none of its rules.
template <class State>
class DormandPrince {
public:
    /// Keeps a reference to `options`.
    DormandPrince(Dynamics<State> f, const State& y0, double start, double end, const OdeOptions& options);

    /// Takes one step towards the end, trying shorter ones until one is accurate.
    void advance();

    bool has_reached(double t) const { return direction_ * (t - time_) <= 0; }
    const State& state() const { return state_; }

    /// The state at a time within the last step.
    State at(double t) const;

private:
    double first_length() const;
    double next_time();
    /// Fills the stages, and gives the state at `next`.
    State try_step(double next);
    /// That step's estimated error, in units of the tolerance. It is NaN if a stage is not finite.
    double error_of(const State& result, double length) const;

    Dynamics<State> f_;
    const OdeOptions& options_;
    double time_, end_, direction_;
    State state_;

    double time_before_;
    State state_before_;
    std::array<State, 7> stages_;  ///< The slopes within the last step. The last is the first of the next.

    double length_ = 0, last_error_ = 1e-4;
    Index tries_ = 0;
};

extern template class DormandPrince<Tensor>;
extern template class DormandPrince<Reals>;

}  // namespace ebb::detail
