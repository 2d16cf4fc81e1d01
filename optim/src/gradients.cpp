#include "ebb/optim/gradients.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {

namespace {

constexpr double update_nanoseconds = 0.15;

/// Whether the elements of `x` may be changed in place, with nothing to record and no copy to make.
bool is_plain(const Tensor& x) { return !is_tracked(x) && !is_tracing() && is_unique(x); }

/// Applies `in_ops` to a gradient, or its twin `on_element` in place where it can.
/// They leave zeros as they are, so a gradient that is kept as rows stays so.
void change(Tensor& gradient, FunctionRef<Tensor(const Tensor&)> in_ops, auto on_element) {
    if (const std::optional<TableRows> rows = rows_of(gradient)) {
        gradient = table_of(gradient.shape(), {rows->positions, in_ops(rows->values)});
    } else if (!is_plain(gradient)) {
        gradient = in_ops(gradient);
    } else {
        with_float_type(gradient.dtype(), [&]<class T>(T) {
            parallel_for(gradient.size(), update_nanoseconds, [=, x = out<T>(gradient)](Index begin, Index end) {
                const auto f = on_element;  // A copy that no element can alias.
#pragma omp simd
                for (Index i = begin; i < end; ++i) x[i] = f(x[i]);
            });
        });
    }
}

void scale(Tensor& gradient, double factor) {
    if (factor == 1) return;
    change(
        gradient, [=](const Tensor& g) { return g * factor; },
        [=]<class T>(T g) { return g * static_cast<T>(factor); });
}

/// total += share more.
void add_share(Tensor& total, Tensor more, double share) {
    if (is_tracked(more) || !is_plain(total)) {
        scale(more, share);
        if (add_rows(total, more)) return;
        total = total + more;
        settle(storage_of(total));  // While it is pending it holds the gradients of earlier batches.
        return;
    }
    with_float_type(total.dtype(), [&]<class T>(T) {
        const auto add = [sums = out<T>(total), terms = in<T>(more), share](Index begin, Index end) {
            const auto factor = static_cast<T>(share);
#pragma omp simd
            for (Index i = begin; i < end; ++i) sums[i] += factor * terms[i];
        };
        parallel_for(total.size(), update_nanoseconds, add);
    });
}

/// Calls `visit` with each gradient that was used. Throws first, naming `op`, if any may not be written.
void for_each_used(const char* op, TreeRef gradients, FunctionRef<void(Tensor&)> visit) {
    const PoolVector<Cell*> cells = param_cells(gradients);
    for (const Cell* cell : cells) cell->require_writable(op);
    for (Cell* cell : cells) {
        if (!cell->unused) visit(cell->tensor);
    }
}

}  // namespace

double tree_norm(TreeRef gradients) {
    double total = 0;
    for (const Cell* cell : param_cells(gradients)) {
        if (cell->unused) continue;
        const std::optional<TableRows> rows = rows_of(cell->tensor);
        const double part = value(norm(rows ? rows->values : stop_gradient(cell->tensor)));
        total = std::isfinite(total + part) ? std::hypot(total, part) : total + part;
    }
    return total;
}

double clip_tree_norm(TreeRef gradients, double max_norm) {
    const char* const op = "clip_by_norm";
    if (!(max_norm > 0)) fail("{}: expected a max_norm above 0, got {}", op, max_norm);
    for (const Cell* cell : param_cells(gradients)) {
        if (is_tracked(cell->tensor))
            fail("{}: not differentiable, and a running gradient call tracks the gradients", op);
    }
    const double total = tree_norm(gradients);
    if (total > max_norm && std::isfinite(total)) {
        for_each_used(op, gradients, [&](Tensor& g) { scale(g, max_norm / total); });
    }
    return total;
}

void clip_tree_values(TreeRef gradients, double limit) {
    if (!(limit > 0)) fail("clip_by_value: expected a limit above 0, got {}", limit);
    const auto in_ops = [=](const Tensor& g) { return clamp(g, -limit, limit); };
    const auto on_element = [=]<class T>(T g) {
        const auto bound = static_cast<T>(limit);
        return std::min(std::max(g, -bound), bound);
    };
    for_each_used("clip_by_value", gradients, [&](Tensor& g) { change(g, in_ops, on_element); });
}

void mix_gradients(TreeRef total, double keep, TreeRef gradients, double share) {
    const PoolVector<Cell*> sums = param_cells(total), added = matching_cells("Accumulator::add", total, gradients);
    scale_gradients(total, keep);
    for (std::size_t i = 0; i < sums.size(); ++i) {
        if (added[i]->unused) continue;
        if (std::exchange(sums[i]->unused, false)) {
            scale(sums[i]->tensor = added[i]->tensor, share);
        } else {
            add_share(sums[i]->tensor, added[i]->tensor, share);
        }
    }
}

void scale_gradients(TreeRef gradients, double factor) {
    for (Cell* cell : param_cells(gradients)) {
        if (!cell->unused) scale(cell->tensor, factor);
    }
}

void require_weight(double weight) { require_positive("Accumulator::add", "weight", weight); }

}  // namespace ebb::detail
