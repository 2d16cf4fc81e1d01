#include "solvers/dormand_prince.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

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

/// What the first five stages add to the state of the sixth.
constexpr std::array<double, 5> sixth_weights{9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656};

constexpr double safety = 0.9, most_shrinking = 0.2, most_growth = 10;
constexpr double least_log_error = -4 * std::numbers::ln10;

}  // namespace

template <class Jet>
DormandPrince<Jet>::DormandPrince(Dynamics<Jet> f, Jet y0, StepClock& clock)
    : f_(f), clock_(clock), options_(clock.options), state_(std::move(y0)), last_log_error_(least_log_error) {
    if (clock.left() == 0) return;
    const auto require_finite = [&](const char* what, const Value& x) {
        if (!std::isnan(in_tolerances(x, x, x, options_))) return;
        throw SolverError(fmt::format("solve_ode: expected a finite {} at the first time, {}, got {}", what,
                                      clock.start, state_tensor(x)));
    };
    require_finite("y0", state_.value);
    stages_.back() = f_(clock.start, state_);
    require_finite("slope", stages_.back().value);
    clock.length = first_length();
}

/// The guess of Hairer, Norsett and Wanner, from the slope and from its change over a short Euler step.
template <class Jet>
double DormandPrince<Jet>::first_length() const {
    const Jet& first = stages_.back();
    const auto measure = [&](const Jet& x) { return in_tolerances(x.value, state_.value, state_.value, options_); };
    const double size = measure(state_), speed = measure(first);
    const double probe = std::min(size < 1e-5 || speed < 1e-5 ? 1e-6 : 0.01 * size / speed, clock_.left());
    const double h = clock_.direction() * probe;
    const Jet second = f_(clock_.time + h, weighted_sum({1, h}, state_, first));
    const double bend = measure(constant_sum({1, -1}, second, first)) / probe;
    const double guess = std::min(100 * probe, std::pow(0.01 / std::fmax(speed, bend), 0.2));
    return std::max(guess, 100 * shortest_length(clock_.time));
}

template <class Jet>
Jet DormandPrince<Jet>::try_step(double next) {
    const double t = clock_.time, h = next - t;
    const Jet& y = state_;
    auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    k2 = f_(t + h / 5, weighted_sum({1, h / 5}, y, k1));
    k3 = f_(t + h * 0.3, weighted_sum({1, h * (3.0 / 40), h * (9.0 / 40)}, y, k1, k2));
    k4 = f_(t + h * 0.8, weighted_sum({1, h * (44.0 / 45), h * (-56.0 / 15), h * (32.0 / 9)}, y, k1, k2, k3));
    k5 = f_(t + h * (8.0 / 9),
            weighted_sum({1, h * (19372.0 / 6561), h * (-25360.0 / 2187), h * (64448.0 / 6561), h * (-212.0 / 729)}, y,
                         k1, k2, k3, k4));
    const auto& a = sixth_weights;
    k6 = f_(next, weighted_sum({1, h * a[0], h * a[1], h * a[2], h * a[3], h * a[4]}, y, k1, k2, k3, k4, k5));
    const StageWeights& b = step_weights;
    Jet result = weighted_sum({1, h * b[0], h * b[1], h * b[2], h * b[3], h * b[4]}, y, k1, k3, k4, k5, k6);
    k7 = f_(next, result);
    return result;
}

template <class Jet>
double DormandPrince<Jet>::error_of(const Jet& result, double length) const {
    const auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    return length * in_tolerances(constant_sum(error_weights, k1, k3, k4, k5, k6, k7), state_, result, options_);
}

/// The last two stages share a time, so the gap between their slopes over that between their states is the rate of the
/// fastest mode. A step that follows that mode accurately is short against it.
template <class Jet>
bool DormandPrince<Jet>::was_held_back() const {
    const auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    const auto& a = sixth_weights;
    const StageWeights& b = step_weights;
    const auto measure = [&](const Jet& x) { return in_tolerances(x, state_before_, state_, options_); };
    const double gap = measure(
        constant_sum({b[0] - a[0], -a[1], b[1] - a[2], b[2] - a[3], b[3] - a[4], b[4]}, k1, k2, k3, k4, k5, k6));
    const double accurate = std::min(2.5, 20 * std::pow(options_.relative_tolerance, 0.2));
    return measure(constant_sum({1, -1}, k7, k6)) > accurate * gap;
}

template <class Jet>
void DormandPrince<Jet>::look_for_stiffness(double length) {
    const auto size = static_cast<double>(state_.value.size());
    const double affordable = std::min(100 + size * size, static_cast<double>(options_.max_steps - clock_.tries));
    // An estimate costs a tenth of a step, so there is one in every eight until stiffness is suspected.
    if (stiff_steps_ == 0 && ++calm_steps_ % 8 != 0) return;
    if (clock_.left() > affordable * length && was_held_back()) {
        ++stiff_steps_;
        calm_steps_ = 0;
    } else if (stiff_steps_ > 0 && ++calm_steps_ == 6) {
        stiff_steps_ = 0;
    }
}

template <class Jet>
void DormandPrince<Jet>::advance() {
    stages_.front() = std::move(stages_.back());
    disturb(state_, clock_.tries, options_);
    for (double growth = most_growth;; growth = 1) {
        const double next = clock_.next_time(), length = std::abs(next - clock_.time);
        Jet result = try_step(next);
        const double log_error = std::log(error_of(result, length));
        if (log_error <= 0) {
            // The last error damps the swings of the length, which would otherwise cost rejections.
            clock_.length = length * std::min(growth, safety * std::exp(0.04 * last_log_error_ - 0.17 * log_error));
            last_log_error_ = std::max(log_error, least_log_error);
            clock_.move_to(next);
            state_before_ = std::exchange(state_, std::move(result));
            return look_for_stiffness(length);
        }
        clock_.length = length * std::fmax(most_shrinking, safety * std::exp(-0.2 * log_error));
    }
}

template <class Jet>
auto DormandPrince<Jet>::at(double t) const -> Value {
    if (t == clock_.time) return state_.value;
    const double h = clock_.time - clock_.time_before, done = (t - clock_.time_before) / h, left = 1 - done;
    std::array<double, 7> weights{1};
    for (std::size_t i = 0; i < step_weights.size(); ++i) {
        // The cubic that has the states and the slopes at both ends, and the quartic term.
        const double b = step_weights[i], first = i == 0 ? 1 : 0, last = i + 1 == step_weights.size() ? 1 : 0;
        weights[i + 1] =
            h * done * (b + left * (first - b + done * (2 * b - first - last + left * quartic_weights[i])));
    }
    const auto& [k1, k2, k3, k4, k5, k6, k7] = stages_;
    return weighted_sum(weights, state_before_.value, k1.value, k3.value, k4.value, k5.value, k6.value, k7.value);
}

template class DormandPrince<TensorJet>;
template class DormandPrince<RealJet>;

}  // namespace ebb::detail
