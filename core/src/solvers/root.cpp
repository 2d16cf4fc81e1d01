#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/jacobian.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/core/solvers.hpp"
#include "solvers/states.hpp"

// Here unknowns and residuals are vectors.

namespace ebb::detail {
namespace {

[[noreturn]] void no_root(std::string_view problem, const Tensor& x) {
    throw SolverError(fmt::format("find_root: {}, at x = {}", problem, x));
}

/// The Jacobian of `f` at `x`, as a constant.
Tensor jacobian_at(Residual f, const Tensor& x) {
    const Pause pause;
    Tensor slopes = jacobian(f, x, {.mode = JacobianMode::reverse});
    if (!all_true(isfinite(slopes))) no_root("the Jacobian is not finite", x);
    return slopes;
}

/// The solution of slopes z = `right`, for the Jacobian at `x`.
Tensor divided(const Tensor& slopes, const Tensor& right, const Tensor& x) {
    try {
        if (Tensor quotient = solve(slopes, right); all_true(isfinite(quotient))) return quotient;
    } catch (const MatrixError&) {
        // The same failure as a quotient that overflows.
    }
    no_root("the Jacobian is singular", x);
}

/// Newton's method. Each step is halved until it lessens the residual.
class RootSearch {
public:
    RootSearch(Residual f, Tensor start, const RootOptions& options)
        : f_(f),
          options_(options),
          x_(std::move(start)),
          residual_(f(x_)),
          size_(value(norm(residual_))),
          epsilon_(epsilon_of(x_.dtype())),
          tiny_(std::max(1e-14, 4 * epsilon_) * std::min(1.0, size_)) {
        if (!all_true(isfinite(residual_))) no_root("f is not finite at the start", x_);
    }

    Tensor root() && {
        for (Index iteration = 0; size_ != 0; ++iteration) {
            if (iteration == options_.max_iterations) {
                no_root(fmt::format("|f| is still {:.3g} after max_iterations = {}", size_, iteration), x_);
            }
            const Tensor slopes = jacobian_at(f_, x_), step = divided(slopes, -residual_, x_);
            const double size_before = size_;
            if (!move_along(step)) {
                if (is_near(step) && is_root(slopes)) break;
                no_root(fmt::format("no step lessens |f| = {:.3g}, so there may be no root nearby", size_), x_);
            }
            if (size_ == 0 && size_before <= tiny_ && !is_near(step) && all_true(f_(x_ + 1000 * step) == 0)) {
                no_root("f only tends to zero, and has been rounded to it", x_);
            }
            if (size_ <= size_before / 2 && is_negligible(step) && is_root(slopes)) break;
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

    /// Whether a step is negligible, or so short that the rounding errors of `f` could make it fail.
    bool is_near(const Tensor& step) const {
        return is_negligible(step) || all_true(abs(step) <= std::sqrt(epsilon_) * (1 + abs(x_)));
    }

    /// Where f is steep, a step is short however far f is from zero. So each of its elements must be tiny, or else pass
    /// through zero close by, and not in a jump.
    bool is_root(const Tensor& slopes) const {
        const Tensor size = abs(residual_), tiny = size <= tiny_;
        if (all_true(tiny)) return true;
        const Tensor step = divided(slopes, -residual_, x_);
        if (!any_true(step != 0)) return false;

        // Beside a jump, f is as straight as its Jacobian says and yet the step fails. Rounding is rough everywhere.
        Tensor continuous = tiny | (abs(f_(x_ + step)) <= size / 2);
        for (const double back : {0.37, 1.6, 5.3}) {
            if (all_true(continuous)) break;
            continuous = continuous | (abs(f_(x_ - back * step) - (1 + back) * residual_) > 0.01 * size);
        }
        Tensor crosses = tiny;
        for (Tensor reach = step; !all_true(crosses) && all_true(isfinite(reach)) && is_near(reach); reach *= 8) {
            crosses = crosses | (sign(residual_) * f_(x_ + 8 * reach) <= 0);
        }
        return all_true(continuous & crosses);
    }

    Residual f_;
    const RootOptions& options_;
    Tensor x_, residual_;
    double size_, epsilon_;
    double tiny_;  ///< An element of f that is no larger counts as zero.
};

/// `root`, with the derivatives that f(root) = 0 implies. A Newton step with the Jacobian held constant leaves its
/// value alone, and makes one more order of its derivatives exact.
Tensor with_implicit_derivatives(Residual f, Tensor root) {
    const Tensor residual = f(root);
    if (!is_tracked(residual)) return root;
    const Tensor inverted = divided(jacobian_at(f, root), eye(root.size(), root.dtype()), root);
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
