#pragma once

// Solvers of equations, in f32 and f64. Their results are differentiable, to any order, in whatever the function
// captures: `Param`s, and tracked tensors and `Real`s.

#include <array>
#include <limits>
#include <span>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/function_ref.hpp"

namespace ebb {

/// A solver found no answer for these numbers. Samplers take it as a rejection.
class SolverError : public Error {
public:
    using Error::Error;
};

/// How `solve_ode` takes its steps.
enum class OdeMethod {
    automatic,       ///< Explicit steps, and implicit ones from where the system proves stiff.
    dormand_prince,  ///< Explicit, of order 5.
    radau,           ///< Implicit, of order 5, for a state of at most 1,000 elements.
};

struct OdeOptions {
    /// Each step's estimated error in each element y is at most absolute_tolerance + relative_tolerance |y|.
    /// Derivatives that are being taken are held to five times that.
    double relative_tolerance = 1e-6, absolute_tolerance = 1e-8;
    Index max_steps = 10'000;  ///< Of the whole solve, counting those that are rejected.
    double longest_step = std::numeric_limits<double>::infinity();  ///< So that a brief event is not stepped over.
    OdeMethod method = OdeMethod::automatic;
};

struct RootOptions {
    /// The last Newton step in each element x is at most absolute_tolerance + relative_tolerance |x|, or is as small
    /// as rounding lets it be.
    double relative_tolerance = 1e-10, absolute_tolerance = 1e-14;
    Index max_iterations = 100;
};

namespace detail {

using Reals = PoolVector<Real>;
template <class State>
using Dynamics = FunctionRef<State(double, const State&)>;
using Residual = FunctionRef<Tensor(const Tensor&)>;

/// Throws unless a tensor is a constant vector.
PoolVector<double> times_in(const Tensor& times);
inline std::span<const double> times_in(std::span<const double> times) { return times; }

Tensor integrate(Dynamics<Tensor> f, const Tensor& y0, std::span<const double> times, const OdeOptions& options);
Tensor integrate(Dynamics<Reals> f, const Reals& y0, std::span<const double> times, const OdeOptions& options);
Tensor root_of(Residual f, const Tensor& start, const RootOptions& options);

}  // namespace detail

/// The solution of y' = f(t, y) from `y0` at `times[0]`, as [times, ...], in adaptive steps. It may be stiff.
/// `f(double t, const Tensor& y)` gives a tensor of the shape and dtype of `y0`, in which the result is differentiable
/// too. `times` is a constant vector, as a tensor or as doubles, that never falls or never rises.
///
/// Throws a `SolverError` that names the time if the steps run out or vanish, or the start is not finite.
template <class F, class Times>
Tensor solve_ode(F&& f, const Tensor& y0, const Times& times, const OdeOptions& options = {}) {
    const auto slope = [&](double t, const Tensor& y) -> Tensor { return f(t, y); };
    return detail::integrate(slope, y0, detail::times_in(times), options);
}

/// The same, quicker, for a few `Real`s: `f` takes and gives an array like `y0`. The result is f64.
template <class F, std::size_t n, class Times>
Tensor solve_ode(F&& f, const std::array<Real, n>& y0, const Times& times, const OdeOptions& options = {}) {
    const auto slope = [&](double t, const detail::Reals& y) {
        std::array<Real, n> state;
        std::copy_n(y.begin(), n, state.begin());
        const std::array<Real, n> result = f(t, state);
        return detail::Reals(result.begin(), result.end());
    };
    return detail::integrate(slope, detail::Reals(y0.begin(), y0.end()), detail::times_in(times), options);
}

/// An x with f(x) = 0, by Newton's method from `start`, with a line search. `f` gives a tensor of the shape and dtype
/// of `start`. The derivatives are implicit: they depend on neither the start nor the iterations.
///
/// Throws a `SolverError` if the iterations run out, end where f is not zero, or meet a Jacobian that is singular or
/// not finite.
template <class F>
Tensor find_root(F&& f, const Tensor& start, const RootOptions& options = {}) {
    return detail::root_of([&](const Tensor& x) -> Tensor { return f(x); }, start, options);
}

/// The same for a function of one `Real`.
template <class F>
Real find_root(F&& f, const Real& start, const RootOptions& options = {}) {
    return detail::root_of([&](const Tensor& x) { return full({}, f(x()), f64); }, full({}, start, f64), options)();
}

}  // namespace ebb
