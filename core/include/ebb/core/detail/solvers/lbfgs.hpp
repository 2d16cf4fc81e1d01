#pragma once

// L-BFGS on a vector of doubles, for the modules that minimise something.

#include <limits>

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/base/index.hpp"
#include "ebb/core/detail/tensor/pool.hpp"

namespace ebb::detail::lbfgs {

using Vector = PoolVector<double>;

struct Point {
    /// Whether the value and the gradient are both finite.
    bool is_finite() const;

    Vector x, gradient{};
    double value = 0;
};

/// Fills in the value and the gradient at `x`. It may first round `x` to what it can hold.
using Objective = FunctionRef<void(Point&)>;

struct Settings {
    Index max_iterations = 1000, history_size = 100;
    double tolerance_grad = 1e-7, tolerance_change = 0;
    double epsilon = std::numeric_limits<double>::epsilon();  ///< Of the objective's arithmetic.
};

struct Outcome {
    Index iterations = 0;
    bool converged = false;
};

/// Goes downhill from `best`, which has been evaluated and is finite. `best` is always the last point accepted, even if
/// the objective throws.
Outcome descend(Objective objective, Point& best, const Settings& settings);

}  // namespace ebb::detail::lbfgs
