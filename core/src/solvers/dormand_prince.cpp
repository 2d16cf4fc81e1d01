#include "solvers/dormand_prince.hpp"

#include <algorithm>
#include <cmath>

#include "solvers/weighted_sum.hpp"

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

DormandPrince::DormandPrince(Dynamics f, const Tensor& y0, double start, double end, const OdeOptions& options)
    : f_(f),
      options_(options),
      time_(start),
      end_(end),
      direction_(end < start ? -1 : 1),
      state_(y0),
      error_(uninitialised_like(y0, y0.dtype())),
      time_before_(start) {
    if (start == end) return;
    const auto require_finite = [&](const char* what, const Tensor& x) {
        if (!std::isnan(in_tolerances(x, x))) return;
        throw SolverError(fmt::format("solve_ode: expected a finite {} at the first time, {}, got {}", what, start, x));
    };
    require_finite("y0", y0);
    stages_.back() = slope(start, y0);
    require_finite("slope", stages_.back());
    length_ = first_length();
}

Tensor DormandPrince::slope(double t, const Tensor& y) const {
    Tensor result = f_(t, y);
    if (result.shape() != y.shape() || result.dtype() != y.dtype()) {
        fail("solve_ode: expected f to give a slope like y0, {}{}, got {}{}", y.dtype(), y.shape(), result.dtype(),
             result.shape());
    }
    return result;
}

double DormandPrince::in_tolerances(const Tensor& x, const Tensor& next) const {
    return with_float_type(x.dtype(), [&]<class T>(T) -> double {
        const T absolute = std::max(static_cast<T>(options_.absolute_tolerance), std::numeric_limits<T>::min());
        return tuned<WeightedSumKernels<T>>().largest_ratio(in<T>(x), in<T>(state_), in<T>(next), x.size(), absolute,
                                                            static_cast<T>(options_.relative_tolerance));
    });
}

/// The guess of Hairer, Norsett and Wanner, from the slope and from its change over a short Euler step.
double DormandPrince::first_length() const {
    const Tensor& first = stages_.back();
    const double size = in_tolerances(state_, state_), speed = in_tolerances(first, state_);
    const double probe = std::min(size < 1e-5 || speed < 1e-5 ? 1e-6 : 0.01 * size / speed, std::abs(end_ - time_));
    const Tensor second = slope(time_ + direction_ * probe, weighted_sum({1, direction_ * probe}, state_, first));
    const double bend = in_tolerances(weighted_sum({1, -1}, second, first), state_) / probe;
    const double guess = std::min(100 * probe, std::pow(0.01 / std::fmax(speed, bend), 0.2));
    return std::max(guess, 100 * shortest_length(time_));
}

double DormandPrince::next_time() {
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

Tensor DormandPrince::try_step(double next) {
    const double t = time_, h = next - t;
    const Tensor& y = state_;
    auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    k2 = slope(t + h / 5, weighted_sum({1, h / 5}, y, k1));
    k3 = slope(t + h * 0.3, weighted_sum({1, h * (3.0 / 40), h * (9.0 / 40)}, y, k1, k2));
    k4 = slope(t + h * 0.8, weighted_sum({1, h * (44.0 / 45), h * (-56.0 / 15), h * (32.0 / 9)}, y, k1, k2, k3));
    k5 = slope(t + h * (8.0 / 9),
               weighted_sum({1, h * (19372.0 / 6561), h * (-25360.0 / 2187), h * (64448.0 / 6561), h * (-212.0 / 729)},
                            y, k1, k2, k3, k4));
    k6 = slope(next, weighted_sum({1, h * (9017.0 / 3168), h * (-355.0 / 33), h * (46732.0 / 5247), h * (49.0 / 176),
                                   h * (-5103.0 / 18656)},
                                  y, k1, k2, k3, k4, k5));
    const StageWeights& b = step_weights;
    Tensor result = weighted_sum({1, h * b[0], h * b[1], h * b[2], h * b[3], h * b[4]}, y, k1, k3, k4, k5, k6);
    k7 = slope(next, result);

    WeightedSum<6> estimate{error_weights};
    for (double& weight : estimate.weights) weight *= h;
    estimate.compute(error_, k1, k3, k4, k5, k6, k7);
    return result;
}

void DormandPrince::advance() {
    stages_.front() = std::move(stages_.back());
    for (double growth = most_growth;; growth = 1) {
        const double next = next_time(), length = std::abs(next - time_);
        Tensor result = try_step(next);
        const double error = in_tolerances(error_, result);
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

Tensor DormandPrince::at(double t) const {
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

}  // namespace ebb::detail
