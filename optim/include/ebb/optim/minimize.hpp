#pragma once

#include "ebb/core/gradient.hpp"

namespace ebb {

struct MinimizeOptions {
    Index max_iterations = 1000;
    double tolerance_grad = 1e-7;    ///< Done when no element of the gradient is larger.
    double tolerance_change = 1e-9;  ///< Done when a step changes the value by no more than this share of it.
    Index history_size = 100;        ///< How many steps shape the curvature. Each holds two f64 copies of the unknowns.
};

struct MinimizeResult {
    double value;
    Index iterations, evaluations;
    /// Whether a tolerance was met, or no step could lower the value by more than its rounding error.
    bool converged;
};

namespace detail {
/// Hands the value and the gradient, at the parameters as they are now, to its argument.
using Evaluate = FunctionRef<void(FunctionRef<void(double loss, TreeRef gradients)>)>;
MinimizeResult minimize_tree(TreeRef tree, Evaluate evaluate, const MinimizeOptions& options);
}  // namespace detail

/// L-BFGS with a strong Wolfe line search, for a smooth `f` that draws no noise: `f(tree)`, or `f()` for a `Params`.
/// It leaves the best point in the parameters, even if `f` throws; frozen ones stay. A trial point where `f` is not
/// finite is backed away from. Throws if the start is such a point.
template <class F, detail::Tree T>
MinimizeResult minimize(F&& f, const T& tree, const MinimizeOptions& options = {}) {
    const auto evaluate = [&](detail::FunctionRef<void(double, detail::TreeRef)> take) {
        const auto result = value_and_gradient(f, tree);
        take(result.value, result.gradient);
    };
    return detail::minimize_tree(tree, evaluate, options);
}

/// The same for `f(x)`. It writes the best point into `x`.
template <class F>
MinimizeResult minimize(F&& f, Tensor& x, const MinimizeOptions& options = {}) {
    const Param unknowns{x};
    const MinimizeResult result = minimize([&](const Param& p) { return f(p.tensor()); }, unknowns, options);
    x = unknowns;
    return result;
}

}  // namespace ebb
