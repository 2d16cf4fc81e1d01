#include "solvers/radau.hpp"

#include <numbers>

#include "ebb/core/indexing.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

using Triple = std::array<double, 3>;

constexpr double root_six = std::numbers::sqrt2 * std::numbers::sqrt3;
constexpr Triple nodes{(4 - root_six) / 10, (4 + root_six) / 10, 1};

/// The weights of a cubic's changes in its own change at `s`, where the step runs from 0 to 1.
constexpr Triple change_weights(double s) {
    Triple weights{};
    for (std::size_t i = 0; i < 3; ++i) {
        const double a = nodes[(i + 1) % 3], b = nodes[(i + 2) % 3];
        weights[i] = s * (s - a) * (s - b) / (nodes[i] * (nodes[i] - a) * (nodes[i] - b));
    }
    return weights;
}

/// Their weights in its slope there.
constexpr Triple slope_weights(double s) {
    Triple weights{};
    for (std::size_t i = 0; i < 3; ++i) {
        const double a = nodes[(i + 1) % 3], b = nodes[(i + 2) % 3];
        weights[i] = ((s - a) * (s - b) + s * (2 * s - a - b)) / (nodes[i] * (nodes[i] - a) * (nodes[i] - b));
    }
    return weights;
}

// The matrix of the slope weights at the nodes has the eigenvalues gamma and alpha +- i beta. In the basis of its
// eigenvectors, Newton's system for the three nodes falls into a real one and a complex one, each of the state's size.
constexpr double eigenvalue_gamma = 3.637834252744496, eigenvalue_alpha = 2.681082873627752,
                 eigenvalue_beta = 3.050430199247411;
constexpr std::array<Triple, 3> from_modes{{{0.0944387624889752, -0.1412552950209542, 0.0300291941051474},
                                            {0.2502131229653333, 0.2041293522937999, -0.3829421127572619},
                                            {1, 1, 0}}};
constexpr std::array<Triple, 3> to_modes{{{4.178718591551905, 0.3276828207610624, 0.5233764454994495},
                                          {-4.178718591551905, -0.3276828207610624, 0.4766235545005505},
                                          {0.5028726349457868, -2.571926949855605, 0.5960392048282249}}};

constexpr int most_iterations = 10;

Tensor times_state(const Tensor& matrix, const Tensor& y) {
    return reshape(matmul(matrix, reshape(y, {y.size()})), y.shape());
}

}  // namespace

Radau::Radau(Dynamics<TensorJet> f, Dynamics<Tensor> plain, TensorJet y, TensorJet slope, StepClock& clock)
    : f_(f), plain_(plain), clock_(clock), options_(clock.options), state_(std::move(y)), slope_(std::move(slope)) {
    // The iterations cannot settle below the rounding errors of f.
    options_.relative_tolerance = std::max(options_.relative_tolerance, 100 * epsilon_of(state_.value.dtype()));
}

/// How far to move each element for a difference: past the rounding errors of f, and no further.
Tensor Radau::increments(const Tensor& y) const {
    const double epsilon = epsilon_of(y.dtype()), relative = options_.relative_tolerance;
    const double share = std::max(1e-3, 1000 * epsilon / relative);
    return maximum(std::sqrt(epsilon) * abs(y), share * (options_.absolute_tolerance + relative * abs(y)));
}

void Radau::find_jacobian() {
    const Pause pause;
    const Tensor& y = state_.value;
    const Tensor slope = plain_(clock_.time, y), moved = y + increments(y);
    PoolVector<Tensor> columns;
    for (Index j = 0; j < y.size(); ++j) {
        Tensor beside = y;
        write_element(beside, j, read_element(moved, j));
        const Real distance = read_element(moved, j) - read_element(y, j);
        columns.push_back(cast(reshape(plain_(clock_.time, beside) - slope, {y.size()}), f64) / distance);
    }
    const Tensor jacobian = stack(columns, 1);
    jacobian_ = where(isfinite(jacobian), jacobian, 0);  // a difference may have left the domain of f
    jacobian_is_fresh_ = true;
    inverses_.reset();
}

/// False if a matrix is singular.
bool Radau::invert(double h) {
    if (inverses_ && std::abs(inverses_->h / h - 1) < 0.01) return true;
    const Index n = state_.value.size();
    const DType dtype = state_.value.dtype();
    const Tensor identity = eye(n, f64), scaled = h * *jacobian_;
    const Tensor shifted = eigenvalue_alpha * identity - scaled, turn = eigenvalue_beta * identity;
    try {
        const Tensor parts = cast(solve(concat({concat({shifted, -turn}, 1), concat({turn, shifted}, 1)}),
                                        concat({identity, zeros_like(identity)})),
                                  dtype);
        inverses_ = {h, cast(inverse(eigenvalue_gamma * identity - scaled), dtype), slice(parts, 0, 0, n),
                     slice(parts, 0, n, 2 * n)};
    } catch (const MatrixError&) {
        return false;
    }
    return true;
}

/// The last cubic carried on; or at first no change, since a stiff slope points far past the solution.
Radau::Changes Radau::first_guess(double h) const {
    Changes guess;
    for (std::size_t i = 0; i < 3; ++i) {
        if (!last_step_) {
            guess[i] = each_order([](const Tensor& y) { return zeros_like(y); }, state_);
            continue;
        }
        const auto& [z1, z2, z3] = *last_step_;
        const Triple w = change_weights(1 + nodes[i] * h / (clock_.time - clock_.time_before));
        guess[i] = weighted_sum({w[0], w[1], w[2] - 1}, z1, z2, z3);
    }
    return guess;
}

/// Newton's step, from the gaps between the cubic's slopes at the nodes and those of f.
Radau::Changes Radau::correction(const Changes& changes, const Changes& slopes, double h) const {
    Changes gaps;
    for (std::size_t mode = 0; mode < 3; ++mode) {
        TermWeights<6> weights{};
        for (std::size_t i = 0; i < 3; ++i) {
            weights[i] = h * to_modes[mode][i];
            for (std::size_t k = 0; k < 3; ++k) weights[3 + k] -= to_modes[mode][i] * slope_weights(nodes[i])[k];
        }
        gaps[mode] = weighted_sum(weights, slopes[0], slopes[1], slopes[2], changes[0], changes[1], changes[2]);
    }
    const auto times = [](const Tensor& matrix, const TensorJet& jet) {
        return each_order([&](const Tensor& y) { return times_state(matrix, y); }, jet);
    };
    const auto& [length, single, real, imaginary] = *inverses_;
    const TensorJet first = times(single, gaps[0]);
    const TensorJet second = weighted_sum({1, 1}, times(real, gaps[1]), times(imaginary, gaps[2]));
    const TensorJet third = weighted_sum({1, -1}, times(real, gaps[2]), times(imaginary, gaps[1]));
    Changes step;
    for (std::size_t i = 0; i < 3; ++i) step[i] = weighted_sum(from_modes[i], first, second, third);
    return step;
}

/// A Jacobian that is stiffer than f makes short corrections, which would pass for convergence. So this follows a
/// disturbance of every element through a few iterations, and tells whether it shrinks.
bool Radau::iteration_contracts(double t, const Tensor& y, const Tensor& slope) const {
    const Pause pause;
    const Tensor units = increments(y);
    Tensor disturbance = abs(irregular(y.shape(), y.dtype(), clock_.tries));
    double left = 1;
    for (int turn = 0; turn < 4; ++turn) {
        const Tensor beside = y + disturbance * units;
        const Tensor expected = cast(times_state(*jacobian_, cast(beside - y, f64)), y.dtype());
        const Tensor miss = plain_(t, beside) - slope - expected;
        disturbance = inverses_->h * times_state(inverses_->single, where(isfinite(miss), miss, 0)) / units;
        const double size = value(max(abs(disturbance)));
        left *= size;
        if (left < 0.3) return true;
        disturbance /= size;
    }
    return false;
}

/// The cubic of a step to `next`, unless the iterations fail.
std::optional<Radau::Changes> Radau::collocate(double next) {
    const double t = clock_.time, h = next - t;
    if (!invert(h)) return std::nullopt;
    Changes changes = first_guess(h), slopes;
    // What the iterations may leave undone, in tolerances. It is little, as a step's end is far better than its
    // estimate.
    const double settled = std::max(3e-4, 10 * epsilon_of(state_.value.dtype()) / options_.relative_tolerance);
    double last_size = 0;
    for (iterations_ = 1; iterations_ <= most_iterations; ++iterations_) {
        TensorJet stage;
        for (std::size_t i = 0; i < 3; ++i) {
            stage = weighted_sum({1, 1}, state_, changes[i]);
            slopes[i] = f_(i == 2 ? next : t + nodes[i] * h, stage);
        }
        const Changes step = correction(changes, slopes, h);
        double size = 0;
        for (std::size_t i = 0; i < 3; ++i) {
            changes[i] = weighted_sum({1, 1}, changes[i], step[i]);
            size = worse_of(size, in_tolerances(step[i], state_, stage, options_));
        }
        // What is left is the sum of a geometric series. Corrections that are small and stop shrinking are rounding.
        const bool shrinks = size<last_size, stalls = iterations_> 2 && !shrinks;
        if (size <= (stalls ? 0.2 : settled) || (shrinks && size < 1 && size * size < settled * (last_size - size))) {
            if (!iteration_contracts(next, stage.value, slopes[2].value)) break;
            return changes;
        }
        if (stalls || std::isnan(size)) break;
        last_size = size;
    }
    return std::nullopt;
}

void Radau::advance() {
    disturb(state_, clock_.tries, options_);
    while (true) {
        const double next = clock_.next_time(), h = next - clock_.time;
        if (!jacobian_) find_jacobian();
        std::optional<Changes> changes = collocate(next);
        if (!changes) {
            clock_.length = std::abs(h) * (jacobian_is_fresh_ ? 0.5 : 1);
            if (!jacobian_is_fresh_) jacobian_.reset();
            continue;
        }
        // The cubic misses the slope at its start by five times its error or more, anywhere within the step.
        const auto& [z1, z2, z3] = *changes;
        constexpr Triple at_start = slope_weights(0), at_end = slope_weights(1);
        TensorJet result = weighted_sum({1, 1}, state_, z3);
        const TensorJet miss = constant_sum({-h, at_start[0], at_start[1], at_start[2]}, slope_, z1, z2, z3);
        const double error = 0.2 * in_tolerances(miss, state_, result, options_);
        const double growth = std::fmin(5, std::fmax(0.2, 0.9 * std::pow(error, -0.25)));
        clock_.length = std::abs(h) * growth;
        if (!(error <= 1)) continue;

        if (iterations_ > 4) jacobian_.reset();
        if (jacobian_ && growth < 1.5) clock_.length = std::abs(h);  // another length would need other inverses
        jacobian_is_fresh_ = false;
        slope_ = constant_sum({at_end[0] / h, at_end[1] / h, at_end[2] / h}, z1, z2, z3);
        value_before_ = std::exchange(state_, std::move(result)).value;
        last_step_ = std::move(changes);
        clock_.move_to(next);
        return;
    }
}

Tensor Radau::at(double t) const {
    if (t == clock_.time) return state_.value;
    const auto& [z1, z2, z3] = *last_step_;
    const Triple w = change_weights((t - clock_.time_before) / (clock_.time - clock_.time_before));
    return weighted_sum({1, w[0], w[1], w[2]}, value_before_, z1.value, z2.value, z3.value);
}

}  // namespace ebb::detail
