#include <algorithm>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/tape/interceptor.hpp"
#include "ebb/core/math.hpp"
#include "solvers/dormand_prince.hpp"
#include "solvers/radau.hpp"
#include "solvers/sensitivity.hpp"

namespace ebb::detail {
namespace {

void require_times(std::span<const double> times) {
    if (times.empty()) fail("solve_ode: expected at least one time, got none");
    for (const double t : times) {
        if (!std::isfinite(t)) fail("solve_ode: expected finite times, got {}", t);
    }
    const auto turn = times.back() < times.front() ? std::is_sorted_until(times.begin(), times.end(), std::greater<>())
                                                   : std::is_sorted_until(times.begin(), times.end());
    if (turn != times.end()) {
        fail("solve_ode: expected times that never fall or never rise, got {} after {}, at position {}", turn[0],
             turn[-1], turn - times.begin());
    }
}

void require_options(const OdeOptions& options, Index size) {
    require_positive("solve_ode", "relative_tolerance", options.relative_tolerance);
    require_positive("solve_ode", "absolute_tolerance", options.absolute_tolerance);
    require_at_least("solve_ode", "max_steps", options.max_steps, 1);
    if (!(options.longest_step > 0)) fail("solve_ode: expected a longest_step above 0, got {}", options.longest_step);
    if (options.method == OdeMethod::radau && size > most_implicit_elements) {
        fail("solve_ode: expected at most {} elements for OdeMethod::radau, got {}; solve independent systems apart",
             most_implicit_elements, size);
    }
}

Tensor joined_states(std::span<const Tensor> states) { return stack(states); }

Tensor joined_states(std::span<const Reals> states) {
    Reals all;
    for (const Reals& state : states) all.insert(all.end(), state.begin(), state.end());
    return reshape(stack(all), {states.size(), states.front().size()});
}

/// The solution at the first of `times`, which it takes off, until they run out or `stops()` before a step.
template <class Stepper>
Tensor follow(Stepper& stepper, const StepClock& clock, std::span<const double>& times, const auto& stops) {
    PoolVector<typename Stepper::Value> states;
    states.reserve(times.size());
    while (!times.empty()) {
        if (clock.has_reached(times.front())) {
            states.push_back(stepper.at(times.front()));
            times = times.subspan(1);
        } else if (stops()) {
            break;
        } else {
            stepper.advance();
        }
    }
    return joined_states(states);
}

/// Explicit steps, and implicit ones from where the system proves stiff. `on_tensors` is `f` for those.
template <class State>
Tensor solve_in_steps(Dynamics<State> f, Dynamics<Tensor> on_tensors, const State& y0, std::span<const double> times,
                      const OdeOptions& options) {
    StepClock clock{options, times.front(), times.back()};
    Sensitivity sensitivity;
    using Jet = decltype(sensitivity.start(y0));
    const auto slope = [&](double t, const Jet& y) { return sensitivity.slope(f, t, y); };
    DormandPrince<Jet> first(slope, sensitivity.start(y0), clock);

    const auto size = static_cast<Index>(y0.size());
    const bool may_change = options.method != OdeMethod::dormand_prince && size > 0 && size <= most_implicit_elements;
    Tensor path = follow(first, clock, times, [&] {
        clock.is_stuck_stiff = !may_change && first.is_stiff();
        return may_change && (options.method == OdeMethod::radau || first.is_stiff());
    });
    if (times.empty()) return path;

    const auto tensor_slope = [&](double t, const TensorJet& y) { return sensitivity.slope(on_tensors, t, y); };
    Radau second(tensor_slope, on_tensors, tensor_jet(first.state()), tensor_jet(first.slope()), clock);
    return concat({path, follow(second, clock, times, [] { return false; })});
}

template <class State>
Tensor solution_of(Dynamics<State> f, Dynamics<Tensor> on_tensors, const State& y0, std::span<const double> times,
                   const OdeOptions& options) {
    require_times(times);
    require_options(options, static_cast<Index>(y0.size()));
    Tensor path = solve_in_steps(f, on_tensors, y0, times, options);
    if (thread_context.interceptor == nullptr || !is_tracked(path)) return path;

    // Both runs of a checkpoint must give the same numbers, and the steps depend on where the inputs lie on the tape.
    const Tensor untracked = [&] {
        const Pause pause;
        return stop_gradient(solve_in_steps(f, on_tensors, y0, times, options));
    }();
    return untracked + (path - stop_gradient(path));
}

}  // namespace

PoolVector<double> times_in(const Tensor& times) {
    if (times.rank() != 1) fail("solve_ode: expected a vector of times, got shape {}", times.shape());
    if (is_tracked(times)) {
        fail("solve_ode: expected constant times, got ones that are being differentiated; scale time inside f instead");
    }
    const Tensor widened = cast(times, f64);
    const std::span<const double> numbers = widened.data<double>();
    return {numbers.begin(), numbers.end()};
}

Tensor integrate(Dynamics<Tensor> f, const Tensor& y0, std::span<const double> times, const OdeOptions& options) {
    require_floating("solve_ode", y0);
    if (y0.rank() == Shape::max_rank) {
        fail("solve_ode: expected y0 to have fewer than {} axes, got {}", Shape::max_rank, y0.shape());
    }
    const auto checked = [&](double t, const Tensor& y) {
        Tensor slope = f(t, y);
        if (slope.shape() != y.shape() || slope.dtype() != y.dtype()) {
            fail("solve_ode: expected f to give a slope like y0, {}{}, got {}{}", y.dtype(), y.shape(), slope.dtype(),
                 slope.shape());
        }
        return slope;
    };
    return solution_of<Tensor>(checked, checked, y0, times, options);
}

Tensor integrate(Dynamics<Reals> f, const Reals& y0, std::span<const double> times, const OdeOptions& options) {
    const auto on_tensors = [&](double t, const Tensor& y) {
        Reals elements(y.size());
        for (Index i = 0; i < y.size(); ++i) elements[i] = y[i];
        return stack(f(t, elements));
    };
    if (is_nested()) return solution_of<Tensor>(on_tensors, on_tensors, stack(y0), times, options);
    return solution_of<Reals>(f, on_tensors, y0, times, options);
}

}  // namespace ebb::detail
