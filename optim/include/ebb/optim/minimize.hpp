#pragma once

#include "ebb/core/gradient.hpp"

namespace ebb {

struct MinimizeOptions {
    Index max_iterations = 1000;
    double tolerance_grad = 1e-7;  ///< Done when no element of the gradient is larger.
    double tolerance_change = 0;  ///< Also done, near a minimum, when a step changes the value by less than this share.
    Index history_size = 100;     ///< How many steps shape the curvature. Each holds two f64 copies of the unknowns.
};

/// Where `minimize` stopped, and why.
struct MinimizeResult {
    double value;
    Index iterations, evaluations;
    /// Whether a tolerance was met, or the point is as close to a minimum as rounding allows. It is false where the
    /// search was stopped by the edge of the function's domain, by a kink, or by `max_iterations`.
    bool converged;
};

namespace detail {
using FinishLoss = FunctionRef<Real(const Real& loss)>;
using TakeGradient = FunctionRef<void(double loss, TreeRef gradients)>;
/// Differentiates `finish` of the loss, at the parameters as they are now, and hands the result to `take`.
using Evaluate = FunctionRef<void(FinishLoss finish, TakeGradient take)>;
MinimizeResult minimize_tree(TreeRef tree, Evaluate evaluate, const MinimizeOptions& options);

/// Zero, but tracked if `x` is. Added to a constant loss, it says that the zero gradient is meant.
Real zero_function_of(const Tensor& x);
}  // namespace detail

/// L-BFGS with a strong Wolfe line search, for a smooth `f` that draws no noise: `f(tree)`, or `f()` for a `Params`.
/// It leaves the best point in the parameters, even if `f` throws; frozen ones stay. A trial point where `f` is not
/// finite is backed away from. Throws if the start is such a point.
template <class F, detail::Tree T>
MinimizeResult minimize(F&& f, const T& tree, const MinimizeOptions& options = {}) {
    const auto evaluate = [&](detail::FinishLoss finish, detail::TakeGradient take) {
        const auto loss = [&](const auto&... at) -> Real { return finish(detail::as_loss(f(at...))); };
        const auto result = value_and_gradient(loss, tree);
        take(result.value, result.gradient);
    };
    return detail::minimize_tree(tree, evaluate, options);
}

/// The same for `f(x)`. It writes the best point into `x`.
template <class F>
MinimizeResult minimize(F&& f, Tensor& x, const MinimizeOptions& options = {}) {
    const Param unknowns{x};
    const auto loss = [&](const Param& p) {
        const Real y = detail::as_loss(f(p.tensor()));
        return detail::is_tracked(y) ? y : y + detail::zero_function_of(p);
    };
    const MinimizeResult result = minimize(loss, unknowns, options);
    x = unknowns;
    return result;
}

}  // namespace ebb
