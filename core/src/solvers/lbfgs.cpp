// L-BFGS by the two-loop recursion, with a line search that brackets a minimum and closes in on it by cubics.

#include "ebb/core/detail/solvers/lbfgs.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>

#include "ebb/core/detail/kernels/vectors.hpp"

namespace ebb::detail::lbfgs {
namespace {

double inner(const Vector& a, const Vector& b) { return tuned<VectorKernels>().dot(a.data(), b.data(), std::ssize(a)); }

Vector plus_scaled(Vector a, double scale, const Vector& b) {
    tuned<VectorKernels>().mix(1, a.data(), scale, b.data(), std::ssize(a));
    return a;
}

double largest(const Vector& a) {
    double most = 0;
    for (const double x : a) most = std::max(most, std::abs(x));
    return most;
}

/// A point on the line that is being searched.
struct Trial : Point {
    double distance = 0, slope = 0;
};

Trial try_step(Objective objective, const Point& start, const Vector& direction, double distance) {
    Trial trial{{plus_scaled(start.x, distance, direction)}, distance};
    objective(trial);
    trial.slope = inner(trial.gradient, direction);
    return trial;
}

/// Values closer than this to `value` may differ from it by rounding alone.
double rounding_of(double value, double epsilon) { return 16 * epsilon * std::abs(value); }

/// The minimum of the cubic through two points and their slopes, kept off both ends; else the middle.
double between(const Trial& a, const Trial& b) {
    const double width = b.distance - a.distance, bend = a.slope + b.slope - 3 * (b.value - a.value) / width;
    const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
    const double share = 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
    return a.distance + width * (std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.5);
}

/// A point along `direction` that is low and flat enough; failing that the lowest found, which may be the start.
/// Where rounding hides the change in the value, the slopes alone decide.
Trial search_line(Objective objective, const Point& start, const Vector& direction, double distance, double epsilon) {
    constexpr double decrease = 1e-4, flatness = 0.9;
    constexpr int max_trials = 50;

    const double start_slope = inner(start.gradient, direction), rounding = rounding_of(start.value, epsilon);
    Trial low{start, 0, start_slope};
    std::optional<Trial> high;  // Once there is one, a minimum lies between the two.
    for (int trials = 0; trials < max_trials; ++trials) {
        Trial trial = try_step(objective, start, direction, distance);
        const bool unmoved = trial.x == low.x;
        if (high && (unmoved || trial.x == high->x)) break;

        const double ceiling = std::min(start.value + decrease * distance * start_slope, low.value) + rounding;
        if (unmoved) {
            // The step was lost in rounding: go further.
        } else if (!trial.is_finite() || trial.value > ceiling) {
            high = std::move(trial);
        } else if (std::abs(trial.slope) <= -flatness * start_slope) {
            return trial;
        } else {
            if (trial.slope * (trial.distance - low.distance) > 0) high = std::move(low);
            low = std::move(trial);
        }
        distance = high ? between(low, *high) : 4 * distance;
    }
    return low;
}

/// Whether the function turns upwards so soon after `point`, on the steepest way down, that the gradient there is only
/// noise. That is so at a smooth minimum. At the edge of a domain the slope never turns, and past a kink it stays as
/// small as it was. The value plays no part, since adding a constant must not change the answer.
bool is_at_minimum(Objective objective, const Point& point, double epsilon) {
    constexpr int max_probes = 10;
    constexpr double least_rise = 10;

    const Vector downhill = plus_scaled(Vector(point.x.size()), -1 / largest(point.gradient), point.gradient);
    const double fall = -inner(point.gradient, downhill);
    double size = 1;
    for (std::size_t i = 0; i < downhill.size(); ++i) size = std::max(size, std::abs(downhill[i] * point.x[i]));
    // A true minimum may lie close to an edge, so the probes come nearer.
    double distance = std::pow(epsilon, 0.2) * size;
    for (int probes = 0; probes < max_probes; ++probes, distance /= 16) {
        const Trial probe = try_step(objective, point, downhill, distance);
        const bool jumped = probe.value - point.value > probe.slope * distance + rounding_of(point.value, epsilon);
        if (probe.is_finite() && !jumped && probe.slope >= least_rise * fall) return true;
    }
    return false;
}

/// The inverse Hessian, as the last few steps show it.
class Curvature {
public:
    explicit Curvature(Index capacity) : capacity_(static_cast<std::size_t>(capacity)) {}

    bool empty() const { return pairs_.empty(); }
    void clear() { pairs_.clear(); }

    void learn(const Point& from, const Point& to) {
        Pair pair{plus_scaled(to.x, -1, from.x), plus_scaled(to.gradient, -1, from.gradient)};
        pair.product = inner(pair.step, pair.change);
        if (!(pair.product > 0)) return;  // It would make the matrix indefinite.
        if (pairs_.size() == capacity_) pairs_.pop_front();
        pairs_.push_back(std::move(pair));
    }

    Vector descent(const Vector& gradient) const {
        Vector direction = plus_scaled(Vector(gradient.size()), -1, gradient), weights(pairs_.size());
        if (pairs_.empty()) return direction;
        for (std::size_t i = pairs_.size(); i-- > 0;) {
            weights[i] = inner(pairs_[i].step, direction) / pairs_[i].product;
            direction = plus_scaled(std::move(direction), -weights[i], pairs_[i].change);
        }
        const double scale = pairs_.back().product / inner(pairs_.back().change, pairs_.back().change);
        for (double& element : direction) element *= scale;
        for (std::size_t i = 0; i < pairs_.size(); ++i) {
            const double correction = weights[i] - inner(pairs_[i].change, direction) / pairs_[i].product;
            direction = plus_scaled(std::move(direction), correction, pairs_[i].step);
        }
        return direction;
    }

private:
    struct Pair {
        Vector step, change;
        double product = 0;
    };

    std::size_t capacity_;
    std::deque<Pair> pairs_;
};

}  // namespace

bool Point::is_finite() const { return std::isfinite(value) && std::isfinite(inner(gradient, gradient)); }

Outcome descend(Objective objective, Point& best, const Settings& settings) {
    // After this many steps that lower neither the value nor the gradient, the search is only following noise.
    // Steps as small as the rounding of the point show that sooner.
    constexpr int patience = 10;

    Curvature curvature(settings.history_size);
    double least_value = best.value, least_gradient = largest(best.gradient);
    int idle_steps = 0;
    Index iterations = 0;
    while (largest(best.gradient) > settings.tolerance_grad) {
        if (iterations == settings.max_iterations) return {iterations, false};
        const Vector direction = curvature.descent(best.gradient);
        const double distance = curvature.empty() ? std::min(1.0, 1 / std::sqrt(inner(direction, direction))) : 1;
        Trial next = search_line(objective, best, direction, distance, settings.epsilon);
        if (next.distance == 0 && !curvature.empty()) {
            curvature.clear();
            continue;
        }
        if (next.distance == 0 || idle_steps >= patience) {
            return {iterations, is_at_minimum(objective, best, settings.epsilon)};
        }
        ++iterations;
        const bool small_change = std::abs(best.value - next.value) < settings.tolerance_change * std::abs(best.value);
        const bool tiny_step = next.distance * largest(direction) <= 64 * settings.epsilon * largest(best.x);
        curvature.learn(best, next);
        best = std::move(static_cast<Point&>(next));

        const double steepness = largest(best.gradient);
        if (best.value < least_value || (steepness < least_gradient && !tiny_step)) {
            idle_steps = 0;
        } else {
            idle_steps += tiny_step ? patience / 2 : 1;
        }
        least_value = std::min(least_value, best.value);
        least_gradient = std::min(least_gradient, steepness);
        if (small_change && steepness > 0 && is_at_minimum(objective, best, settings.epsilon)) break;
    }
    return {iterations, true};
}

}  // namespace ebb::detail::lbfgs
