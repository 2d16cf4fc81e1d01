#include <algorithm>
#include <numeric>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/gradient.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "solvers/dormand_prince.hpp"
#include "solvers/states.hpp"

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

void require_options(const OdeOptions& options) {
    require_positive("solve_ode", "relative_tolerance", options.relative_tolerance);
    require_positive("solve_ode", "absolute_tolerance", options.absolute_tolerance);
    require_at_least("solve_ode", "max_steps", options.max_steps, 1);
    if (!(options.longest_step > 0)) fail("solve_ode: expected a longest_step above 0, got {}", options.longest_step);
}

Tensor joined_states(std::span<const Tensor> states) { return stack(states); }

Tensor joined_states(std::span<const Reals> states) {
    Reals all;
    for (const Reals& state : states) all.insert(all.end(), state.begin(), state.end());
    return reshape(stack(all), {states.size(), states.front().size()});
}

struct Solution {
    Tensor path;
    bool rests;  ///< Some element moved too little for the control of the error to notice it.
};

template <class State>
Solution follow(Dynamics<State> f, const State& y0, std::span<const double> times, const OdeOptions& options) {
    require_times(times);
    require_options(options);
    DormandPrince<State> stepper(f, y0, times.front(), times.back(), options);
    PoolVector<Index> resting(y0.size());
    std::iota(resting.begin(), resting.end(), Index{0});
    const auto has_moved = [&](Index i) {
        const double start = number_at(y0, i), distance = std::abs(number_at(stepper.state(), i) - start);
        return distance > 100 * options.absolute_tolerance + options.relative_tolerance * std::abs(start);
    };
    PoolVector<State> states;
    states.reserve(times.size());
    for (const double t : times) {
        while (!stepper.has_reached(t)) {
            stepper.advance();
            std::erase_if(resting, has_moved);
        }
        states.push_back(stepper.at(t));
    }
    return {joined_states(states), !resting.empty()};
}

/// An element at rest allows steps of any length, through which its derivatives would be nonsense. So this takes steps
/// that also suit an untracked companion v' = J^T v, for the Jacobian J of `f` in y, which has their time scales.
Tensor follow_with_companion(Dynamics<Tensor> f, const Tensor& y0, std::span<const double> times,
                             const OdeOptions& options) {
    const auto both = [&](double t, const Tensor& pair) {
        const Tensor y = reshape(row(pair, 0), y0.shape());
        const Tensor companion = [&] {
            const Pause pause;
            const auto back = pullback([&](const Tensor& at) { return f(t, at); }, y).second;
            const Tensor slope = back(reshape(row(pair, 1), y0.shape()));
            return where(isfinite(slope), slope, 0);
        }();
        return reshape(stack({f(t, y), companion}), pair.shape());
    };
    const Tensor irregular = cos(arange(y0.size(), y0.dtype()));  // so that it has a share in every mode
    const Tensor pairs = follow<Tensor>(both, stack({reshape(y0, {y0.size()}), irregular}), times, options).path;
    Shape shape{times.size()};
    for (const Index length : y0.shape()) shape.push_back(length);
    return reshape(slice(pairs, 1, 0, 1), shape);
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
    const auto [path, rests] = follow<Tensor>(checked, y0, times, options);
    return rests && is_tracked(path) ? follow_with_companion(checked, y0, times, options) : path;
}

Tensor integrate(Dynamics<Reals> f, const Reals& y0, std::span<const double> times, const OdeOptions& options) {
    const auto on_tensors = [&](double t, const Tensor& y) {
        Reals elements(y.size());
        for (Index i = 0; i < y.size(); ++i) elements[i] = y[i];
        return stack(f(t, elements));
    };
    const auto [path, rests] = follow(f, y0, times, options);
    return rests && is_tracked(path) ? follow_with_companion(on_tensors, stack(y0), times, options) : path;
}

}  // namespace ebb::detail
