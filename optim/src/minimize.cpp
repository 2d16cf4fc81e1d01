// L-BFGS by the two-loop recursion, with a line search that brackets a minimum and closes in on it by cubics.
// The search itself is in double precision, whatever the parameters' dtype.

#include "ebb/optim/minimize.hpp"

#include <algorithm>
#include <deque>
#include <limits>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/kernels/vectors.hpp"

namespace ebb::detail {

namespace {

using Vector = PoolVector<double>;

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

struct Point {
    Vector x, gradient{};
    double value = 0;
    double distance = 0, slope = 0;  ///< Along the line being searched.

    bool finite() const { return std::isfinite(value) && std::isfinite(inner(gradient, gradient)); }
};

/// The function, on the elements of the parameters that are not frozen.
class Objective {
public:
    Objective(TreeRef tree, Evaluate evaluate) : cells_(param_cells(tree)), evaluate_(evaluate) {
        for (const Cell* cell : cells_) {
            cell->require_writable("minimize");
            if (cell->tensor.dtype() == f32) epsilon = std::numeric_limits<float>::epsilon();
        }
    }

    Vector position() const { return gather(cells_); }

    void move_to(const Vector& x) const {
        const double* from = x.data();
        for (Cell* cell : cells_) {
            if (cell->frozen) continue;
            with_float_type(cell->tensor.dtype(), [&]<class T>(T) {
                for (T& element : cell->tensor.mutable_data<T>()) element = static_cast<T>(*from++);
            });
        }
    }

    Point at(const Vector& x) {
        move_to(x);
        Point point{position()};
        evaluate_([&](double loss, TreeRef gradients) {
            point.value = loss;
            point.gradient = gather(param_cells(gradients));
        });
        ++evaluations;
        return point;
    }

    Index evaluations = 0;
    double epsilon = std::numeric_limits<double>::epsilon();

private:
    Vector gather(const PoolVector<Cell*>& sources) const {
        Vector flat;
        for (std::size_t i = 0; i < cells_.size(); ++i) {
            if (cells_[i]->frozen) continue;
            with_float_type(sources[i]->tensor.dtype(), [&]<class T>(T) {
                const std::span<const T> elements = sources[i]->tensor.data<T>();
                flat.insert(flat.end(), elements.begin(), elements.end());
            });
        }
        return flat;
    }

    PoolVector<Cell*> cells_;
    Evaluate evaluate_;
};

/// The minimum of the cubic through two points and their slopes, kept off both ends; else the middle.
double between(const Point& a, const Point& b) {
    const double width = b.distance - a.distance, bend = a.slope + b.slope - 3 * (b.value - a.value) / width;
    const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
    const double share = 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
    return a.distance + width * (std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.5);
}

/// A point along `direction` that is low and flat enough; failing that the lowest found, which may be the start.
Point search_line(Objective& objective, const Point& start, const Vector& direction, double distance) {
    constexpr double decrease = 1e-4, flatness = 0.9;
    constexpr int max_trials = 50;

    const double start_slope = inner(start.gradient, direction);
    Point low{start.x, start.gradient, start.value, 0, start_slope};
    std::optional<Point> high;  // Once there is one, a minimum lies between the two.
    for (int trials = 0; trials < max_trials; ++trials) {
        Point trial = objective.at(plus_scaled(start.x, distance, direction));
        trial.distance = distance;
        trial.slope = inner(trial.gradient, direction);
        const bool unmoved = trial.x == low.x;
        if (unmoved && high) break;

        if (unmoved) {
            // The step was lost in rounding: go further.
        } else if (!trial.finite() || trial.value > start.value + decrease * distance * start_slope ||
                   trial.value > low.value) {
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

MinimizeResult descend(Objective& objective, Point& best, const MinimizeOptions& options) {
    best = objective.at(best.x);
    if (!best.finite())
        fail("minimize: expected a finite value and gradient at the start; the value is {}", best.value);

    Curvature curvature(options.history_size);
    Index iterations = 0;
    bool converged = largest(best.gradient) <= options.tolerance_grad;
    while (!converged && iterations < options.max_iterations) {
        const Vector direction = curvature.descent(best.gradient);
        const double distance = curvature.empty() ? std::min(1.0, 1 / std::sqrt(inner(direction, direction))) : 1;
        Point next = search_line(objective, best, direction, distance);
        if (next.distance == 0) {
            if (!curvature.empty()) {
                curvature.clear();
                continue;
            }
            // Not even the steepest way leads down: either rounding hides the slope, or `f` is not smooth here.
            const double scale = std::max(1.0, std::abs(best.value));
            converged = largest(best.gradient) <= std::cbrt(objective.epsilon) * scale;
            break;
        }
        ++iterations;
        converged = largest(next.gradient) <= options.tolerance_grad ||
                    best.value - next.value <= options.tolerance_change * std::abs(best.value);
        curvature.learn(best, next);
        best = std::move(next);
    }
    return {best.value, iterations, objective.evaluations, converged};
}

}  // namespace

MinimizeResult minimize_tree(TreeRef tree, Evaluate evaluate, const MinimizeOptions& options) {
    require_at_least("minimize", "max_iterations", options.max_iterations, 0);
    require_at_least("minimize", "history_size", options.history_size, 1);
    require_not_negative("minimize", "tolerance_grad", options.tolerance_grad);
    require_not_negative("minimize", "tolerance_change", options.tolerance_change);

    Objective objective(tree, evaluate);
    Point best{objective.position()};
    try {
        const MinimizeResult result = descend(objective, best, options);
        objective.move_to(best.x);
        return result;
    } catch (...) {
        objective.move_to(best.x);
        throw;
    }
}

}  // namespace ebb::detail
