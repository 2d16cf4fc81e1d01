#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/jacobian.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/core/solvers.hpp"

// Here unknowns and residuals are vectors.

namespace ebb::detail {
namespace {

[[noreturn]] void no_root(std::string_view problem, const Tensor& x) {
    throw SolverError(fmt::format("find_root: {}, at x = {}", problem, x));
}

/// `divide(J)`, for the Jacobian J of `f` at `x`, as a constant.
Tensor with_jacobian(Residual f, const Tensor& x, FunctionRef<Tensor(const Tensor&)> divide) {
    const Pause pause;
    const Tensor slopes = jacobian(f, x, {.mode = JacobianMode::reverse});
    if (!all_true(isfinite(slopes))) no_root("the Jacobian is not finite", x);
    try {
        if (Tensor quotient = divide(slopes); all_true(isfinite(quotient))) return quotient;
    } catch (const MatrixError&) {
        // The same failure as a quotient that overflows.
    }
    no_root("the Jacobian is singular", x);
}

/// Newton's method. Each step is halved until it lessens the residual.
class RootSearch {
public:
    RootSearch(Residual f, Tensor start, const RootOptions& options)
        : f_(f), options_(options), x_(std::move(start)), residual_(f(x_)), size_(value(norm(residual_))) {
        if (!all_true(isfinite(residual_))) no_root("f is not finite at the start", x_);
    }

    Tensor root() && {
        for (Index iteration = 0; size_ != 0; ++iteration) {
            if (iteration == options_.max_iterations) {
                no_root(fmt::format("|f| is still {:.3g} after max_iterations = {}", size_, iteration), x_);
            }
            const Tensor step = with_jacobian(f_, x_, [&](const Tensor& slopes) { return solve(slopes, -residual_); });
            const double size_before = size_;
            if (!move_along(step)) {
                if (is_negligible(step) || is_rounding(step)) break;
                no_root(fmt::format("no step lessens |f| = {:.3g}, so there may be no root nearby", size_), x_);
            }
            // Where f is very steep, a step is short even far from a root.
            if (size_ <= size_before / 2 && is_negligible(step)) break;
        }
        return std::move(x_);
    }

private:
    bool move_along(Tensor step) {
        while (true) {
            Tensor trial = x_ + step, residual = f_(trial);
            if (const double size = value(norm(residual)); size < size_) {
                x_ = std::move(trial);
                residual_ = std::move(residual);
                size_ = size;
                return true;
            }
            if (is_negligible(step) || all_true(trial == x_)) return false;
            step *= 0.5;
        }
    }

    bool is_negligible(const Tensor& step) const {
        return all_true(abs(step) <= options_.absolute_tolerance + options_.relative_tolerance * abs(x_));
    }

    /// Whether the rounding errors of `f` could explain a step that fails.
    bool is_rounding(const Tensor& step) const {
        const double epsilon =
            with_float_type(x_.dtype(), []<class T>(T) -> double { return std::numeric_limits<T>::epsilon(); });
        return all_true(abs(step) <= std::sqrt(epsilon) * (1 + abs(x_)));
    }

    Residual f_;
    const RootOptions& options_;
    Tensor x_, residual_;
    double size_;
};

/// `root`, with the derivatives that f(root) = 0 implies. A Newton step with the Jacobian held constant leaves its
/// value alone, and makes one more order of its derivatives exact.
Tensor with_implicit_derivatives(Residual f, Tensor root) {
    const Tensor residual = f(root);
    if (!is_tracked(residual)) return root;
    const Tensor inverted = with_jacobian(f, root, [](const Tensor& slopes) { return inverse(slopes); });
    for (int order = 1; order <= recorder.call->depth(); ++order) {
        const Tensor change = order == 1 ? residual : f(root);
        root -= matmul(inverted, change - stop_gradient(change));
    }
    return root;
}

}  // namespace

Tensor root_of(Residual f, const Tensor& start, const RootOptions& options) {
    require_floating("find_root", start);
    require_not_negative("find_root", "relative_tolerance", options.relative_tolerance);
    require_not_negative("find_root", "absolute_tolerance", options.absolute_tolerance);
    require_at_least("find_root", "max_iterations", options.max_iterations, 1);
    const auto on_vectors = [&](const Tensor& x) {
        Tensor residual = f(reshape(x, start.shape()));
        if (residual.shape() != start.shape() || residual.dtype() != start.dtype()) {
            fail("find_root: expected f to give a residual like the start, {}{}, got {}{}", start.dtype(),
                 start.shape(), residual.dtype(), residual.shape());
        }
        return reshape(std::move(residual), x.shape());
    };
    Tensor root = [&] {
        const Pause pause;
        return RootSearch(on_vectors, reshape(stop_gradient(start), {start.size()}), options).root();
    }();
    if (recorder.call != nullptr) root = with_implicit_derivatives(on_vectors, std::move(root));
    return reshape(std::move(root), start.shape());
}

}  // namespace ebb::detail
