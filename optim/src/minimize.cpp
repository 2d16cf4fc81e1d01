// The search is in double precision, whatever the parameters' dtype.

#include "ebb/optim/minimize.hpp"

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/solvers/lbfgs.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {

namespace {

using lbfgs::Point, lbfgs::Vector;

/// The function, on the elements of the parameters that are not frozen.
class TreeObjective {
public:
    TreeObjective(TreeRef tree, Evaluate evaluate) : cells_(param_cells(tree)), evaluate_(evaluate) {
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

    void evaluate(Point& point) {
        move_to(point.x);
        point.x = position();
        const auto finish = [&](const Real& loss) {
            // A finite loss at the start must reach a parameter. Later, a constant only marks a place to avoid.
            return evaluations == 0 && isfinite(loss) ? loss : attached(loss);
        };
        evaluate_(finish, [&](double loss, TreeRef gradients) {
            point.value = loss;
            point.gradient = gather(param_cells(gradients));
        });
        ++evaluations;
    }

    Index evaluations = 0;
    double epsilon = std::numeric_limits<double>::epsilon();

private:
    Real attached(Real loss) const {
        if (is_tracked(loss)) return loss;
        for (const Cell* cell : cells_) loss += zero_function_of(read_cell(*cell));
        return loss;
    }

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

}  // namespace

Real zero_function_of(const Tensor& x) { return strong_product(Real(0), sum(x)); }

MinimizeResult minimize_tree(TreeRef tree, Evaluate evaluate, const MinimizeOptions& options) {
    require_at_least("minimize", "max_iterations", options.max_iterations, 0);
    require_at_least("minimize", "history_size", options.history_size, 1);
    require_not_negative("minimize", "tolerance_grad", options.tolerance_grad);
    require_not_negative("minimize", "tolerance_change", options.tolerance_change);

    TreeObjective objective(tree, evaluate);
    const lbfgs::Settings settings{options.max_iterations, options.history_size, options.tolerance_grad,
                                   options.tolerance_change, objective.epsilon};
    Point best{objective.position()};
    try {
        objective.evaluate(best);
        if (!best.is_finite()) {
            fail("minimize: expected a finite value and gradient at the start; the value is {}", best.value);
        }
        const lbfgs::Outcome outcome = lbfgs::descend([&](Point& point) { objective.evaluate(point); }, best, settings);
        objective.move_to(best.x);
        return {best.value, outcome.iterations, objective.evaluations, outcome.converged};
    } catch (...) {
        objective.move_to(best.x);
        throw;
    }
}

}  // namespace ebb::detail
