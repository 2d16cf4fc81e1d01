#include <algorithm>
#include <numeric>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/gradient.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "solvers/dormand_prince.hpp"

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

/// The elements of the state that have so far moved too little for the control of the error to notice.
class RestingElements {
public:
    RestingElements(const Tensor& y0, const OdeOptions& options) : y0_(y0), options_(options), positions_(y0.size()) {
        std::iota(positions_.begin(), positions_.end(), Index{0});
    }

    void see(const Tensor& y) {
        with_float_type(y.dtype(), [&]<class T>(T) {
            std::erase_if(positions_, [&](Index i) {
                const double start = in<T>(y0_)[i], moved = std::abs(in<T>(y)[i] - start);
                return moved > 100 * options_.absolute_tolerance + options_.relative_tolerance * std::abs(start);
            });
        });
    }

    bool any() const { return !positions_.empty(); }

private:
    const Tensor& y0_;
    const OdeOptions& options_;
    PoolVector<Index> positions_;
};

/// The states at `times`. It shows `see` the state after each step.
Tensor follow(Dynamics f, const Tensor& y0, std::span<const double> times, const OdeOptions& options,
              FunctionRef<void(const Tensor&)> see) {
    DormandPrince stepper(f, y0, times.front(), times.back(), options);
    PoolVector<Tensor> states;
    states.reserve(times.size());
    for (const double t : times) {
        while (!stepper.has_reached(t)) {
            stepper.advance();
            see(stepper.state());
        }
        states.push_back(stepper.at(t));
    }
    return stack(states);
}

/// The same, in steps that also suit a constant companion v' = J^T v, where J is the Jacobian of `f` in y. That has the
/// time scales of the solution's derivatives, whether or not the solution itself shows them.
Tensor follow_with_companion(Dynamics f, const Tensor& y0, std::span<const double> times, const OdeOptions& options) {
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
    const Tensor pairs =
        follow(both, stack({reshape(y0, {y0.size()}), irregular}), times, options, [](const Tensor&) {});
    Shape shape{times.size()};
    for (const Index length : y0.shape()) shape.push_back(length);
    return reshape(slice(pairs, 1, 0, 1), shape);
}

}  // namespace

Tensor integrate(Dynamics f, const Tensor& y0, std::span<const double> times, const OdeOptions& options) {
    require_floating("solve_ode", y0);
    if (y0.rank() == Shape::max_rank) {
        fail("solve_ode: expected y0 to have fewer than {} axes, got {}", Shape::max_rank, y0.shape());
    }
    require_times(times);
    require_options(options);
    RestingElements resting(y0, options);
    const Tensor path = follow(f, y0, times, options, [&](const Tensor& y) { resting.see(y); });
    // An element at rest allows steps of any length, through which its derivatives would be nonsense.
    return resting.any() && is_tracked(path) ? follow_with_companion(f, y0, times, options) : path;
}

Tensor integrate(Dynamics f, const Tensor& y0, const Tensor& times, const OdeOptions& options) {
    if (times.rank() != 1) fail("solve_ode: expected a vector of times, got shape {}", times.shape());
    if (is_tracked(times)) {
        fail("solve_ode: expected constant times, got ones that are being differentiated; scale time inside f instead");
    }
    const Tensor numbers = cast(times, f64);
    return integrate(f, y0, numbers.data<double>(), options);
}

}  // namespace ebb::detail
