#pragma once

#include <optional>

#include "solvers/clock.hpp"
#include "solvers/states.hpp"

namespace ebb::detail {

/// The implicit method Radau IIA of order 5: a step is the cubic whose slope is f at three nodes, the last at its end.
///
/// Newton's iterations find that cubic. They are recorded, with their matrix as a constant, and go on until the whole
/// jet has settled. So the derivatives need no rule, and the Jacobian may come from differences: it only sets the pace.
class Radau {
public:
    using Value = Tensor;

    /// Goes on from the clock's time, at which the state is `y` and has `slope`. `plain` is `f` for a state alone.
    Radau(Dynamics<TensorJet> f, Dynamics<Tensor> plain, TensorJet y, TensorJet slope, StepClock& clock);

    /// Takes one step towards the end, trying shorter ones until one is accurate.
    void advance();

    /// The solution at a time within the last step.
    Tensor at(double t) const;

private:
    /// A cubic, as its change from the start of a step to each node.
    using Changes = std::array<TensorJet, 3>;

    /// For a step h: the inverse of gamma - h J, and the two parts of that of alpha + i beta - h J.
    struct Inverses {
        double h;
        Tensor single, real, imaginary;
    };

    Tensor increments(const Tensor& y) const;
    void find_jacobian();
    bool invert(double h);
    Changes first_guess(double h) const;
    std::optional<Changes> collocate(double next);
    Changes correction(const Changes& changes, const Changes& slopes, double h) const;
    bool iteration_contracts(double t, const Tensor& y, const Tensor& slope) const;

    Dynamics<TensorJet> f_;
    Dynamics<Tensor> plain_;
    StepClock& clock_;
    OdeOptions options_;

    TensorJet state_, slope_;
    Tensor value_before_;
    std::optional<Changes> last_step_;

    std::optional<Tensor> jacobian_;  ///< [n, n], in f64.
    bool jacobian_is_fresh_ = false;
    std::optional<Inverses> inverses_;
    int iterations_ = 0;
};

}  // namespace ebb::detail
