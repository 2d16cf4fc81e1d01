#pragma once

#include "ebb/core/solvers.hpp"

namespace ebb::detail {

/// The Runge-Kutta pair of orders 5 and 4 of Dormand and Prince, with Shampine's interpolant. The stages are recorded,
/// and the lengths of the steps are constants. No result depends on a rejected step, so a sweep runs none of its rules.
class DormandPrince {
public:
    /// Keeps a reference to `options`.
    DormandPrince(Dynamics f, const Tensor& y0, double start, double end, const OdeOptions& options);

    /// Takes one step towards the end, trying shorter ones until one is accurate.
    void advance();

    bool has_reached(double t) const { return direction_ * (t - time_) <= 0; }
    const Tensor& state() const { return state_; }

    /// The state at a time within the last step.
    Tensor at(double t) const;

private:
    Tensor slope(double t, const Tensor& y) const;
    /// The largest element of `x` in units of the tolerance, for a step that ends at `next`. NaN if either isn't
    /// finite.
    double in_tolerances(const Tensor& x, const Tensor& next) const;
    double first_length() const;
    double next_time();
    /// Fills the stages, and gives the state at `next`.
    Tensor try_step(double next);

    Dynamics f_;
    const OdeOptions& options_;
    double time_, end_, direction_;
    Tensor state_, error_;

    double time_before_;
    Tensor state_before_;
    std::array<Tensor, 7> stages_;  ///< The slopes within the last step. The last is the first of the next.

    double length_ = 0, last_error_ = 1e-4;
    Index tries_ = 0;
};

}  // namespace ebb::detail
