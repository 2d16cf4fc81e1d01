#include "solvers/dormand_prince.hpp"

#include <algorithm>
#include <cmath>

#include "solvers/states.hpp"

namespace ebb::detail {
namespace {

/// What the stages but the second add to the step, to its error estimate, and to the interpolant's quartic term.
using StageWeights = std::array<double, 6>;
constexpr StageWeights step_weights{35.0 / 384, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84, 0};
constexpr StageWeights error_weights{71.0 / 57600,      -71.0 / 16695, 71.0 / 1920,
                                     -17253.0 / 339200, 22.0 / 525,    -1.0 / 40};
constexpr StageWeights quartic_weights{-12715105075.0 / 11282082432, 87487479700.0 / 32700410799,
                                       -10690763975.0 / 1880347072,  701980252875.0 / 199316789632,
                                       -1453857185.0 / 822651844,    69997945.0 / 29380423};

constexpr double safety = 0.9, most_shrinking = 0.2, most_growth = 10;

/// The shortest step whose stages have times of their own.
double shortest_length(double t) {
    return std::max(16 * std::numeric_limits<double>::epsilon() * std::abs(t), std::numeric_limits<double>::min());
}

}  // namespace

template <class State>
DormandPrince<State>::DormandPrince(Dynamics<State> f, const State& y0, double start, double end,
                                    const OdeOptions& options)
    : f_(f),
      options_(options),
      time_(start),
      end_(end),
      direction_(end < start ? -1 : 1),
      state_(y0),
      time_before_(start) {
    if (start == end) return;
    const auto require_finite = [&](const char* what, const State& x) {
        if (!std::isnan(in_tolerances(x, x, x, options))) return;
        throw SolverError(
            fmt::format("solve_ode: expected a finite {} at the first time, {}, got {}", what, start, state_tensor(x)));
    };
    require_finite("y0", y0);
    stages_.back() = f_(start, y0);
    require_finite("slope", stages_.back());
    length_ = first_length();
}

/// The guess of Hairer, Norsett and Wanner, from the slope and from its change over a short Euler step.
template <class State>
double DormandPrince<State>::first_length() const {
    const State& first = stages_.back();
    const auto measure = [&](const State& x) { return in_tolerances(x, state_, state_, options_); };
    const double size = measure(state_), speed = measure(first);
    const double probe = std::min(size < 1e-5 || speed < 1e-5 ? 1e-6 : 0.01 * size / speed, std::abs(end_ - time_));
    const State second = f_(time_ + direction_ * probe, weighted_sum({1, direction_ * probe}, state_, first));
    const double bend = measure(constant_sum({1, -1}, second, first)) / probe;
    const double guess = std::min(100 * probe, std::pow(0.01 / std::fmax(speed, bend), 0.2));
    return std::max(guess, 100 * shortest_length(time_));
}

template <class State>
double DormandPrince<State>::next_time() {
    length_ = std::min(length_, options_.longest_step);
    if (++tries_ > options_.max_steps) {
        throw SolverError(
            fmt::format("solve_ode: reached only time {:g} of {:g} in max_steps = {} steps, now of length {:.2g}; the "
                        "system may be stiff. If it is not, raise max_steps or the tolerances",
                        time_, end_, options_.max_steps, length_));
    }
    if (length_ >= std::abs(end_ - time_)) return end_;
    if (length_ < shortest_length(time_)) {
        throw SolverError(fmt::format(
            "solve_ode: the steps vanish at time {:g}; the solution may blow up there, or leave the domain of f",
            time_));
    }
    return time_ + direction_ * length_;
}

template <class State>
State DormandPrince<State>::try_step(double next) {
    const double t = time_, h = next - t;
    const State& y = state_;
    auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    k2 = f_(t + h / 5, weighted_sum({1, h / 5}, y, k1));
    k3 = f_(t + h * 0.3, weighted_sum({1, h * (3.0 / 40), h * (9.0 / 40)}, y, k1, k2));
    k4 = f_(t + h * 0.8, weighted_sum({1, h * (44.0 / 45), h * (-56.0 / 15), h * (32.0 / 9)}, y, k1, k2, k3));
    k5 = f_(t + h * (8.0 / 9),
            weighted_sum({1, h * (19372.0 / 6561), h * (-25360.0 / 2187), h * (64448.0 / 6561), h * (-212.0 / 729)}, y,
                         k1, k2, k3, k4));
    k6 = f_(next, weighted_sum({1, h * (9017.0 / 3168), h * (-355.0 / 33), h * (46732.0 / 5247), h * (49.0 / 176),
                                h * (-5103.0 / 18656)},
                               y, k1, k2, k3, k4, k5));
    const StageWeights& b = step_weights;
    State result = weighted_sum({1, h * b[0], h * b[1], h * b[2], h * b[3], h * b[4]}, y, k1, k3, k4, k5, k6);
    k7 = f_(next, result);
    return result;
}

template <class State>
double DormandPrince<State>::error_of(const State& result, double length) const {
    const auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    return length * in_tolerances(constant_sum(error_weights, k1, k3, k4, k5, k6, k7), state_, result, options_);
}

template <class State>
void DormandPrince<State>::advance() {
    stages_.front() = std::move(stages_.back());
    for (double growth = most_growth;; growth = 1) {
        const double next = next_time(), length = std::abs(next - time_);
        State result = try_step(next);
        const double error = error_of(result, length);
        if (error <= 1) {
            // The last error damps the swings of the length, which would otherwise cost rejections.
            length_ = length * std::min(growth, safety * std::pow(error, -0.17) * std::pow(last_error_, 0.04));
            last_error_ = std::max(error, 1e-4);
            time_before_ = std::exchange(time_, next);
            state_before_ = std::exchange(state_, std::move(result));
            return;
        }
        length_ = length * std::fmax(most_shrinking, safety * std::pow(error, -0.2));
    }
}

template <class State>
State DormandPrince<State>::at(double t) const {
    if (t == time_) return state_;
    const double h = time_ - time_before_, done = (t - time_before_) / h, left = 1 - done;
    std::array<double, 7> weights{1};
    for (std::size_t i = 0; i < step_weights.size(); ++i) {
        // The cubic that has the states and the slopes at both ends, and the quartic term.
        const double b = step_weights[i], first = i == 0 ? 1 : 0, last = i + 1 == step_weights.size() ? 1 : 0;
        weights[i + 1] =
            h * done * (b + left * (first - b + done * (2 * b - first - last + left * quartic_weights[i])));
    }
    const auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    return weighted_sum(weights, state_before_, k1, k3, k4, k5, k6, k7);
}

template class DormandPrince<Tensor>;
template class DormandPrince<Reals>;

}  // namespace ebb::detail
