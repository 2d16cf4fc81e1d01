#include "ebb/optim/gradients.hpp"

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {

namespace {

/// It leaves zeros as they are, so a gradient that is kept as rows stays so.
using Change = FunctionRef<Tensor(const Tensor&)>;

Tensor changed(const Tensor& gradient, Change change) {
    const std::optional<TableRows> rows = rows_of(gradient);
    return rows ? table_of(gradient.shape(), {rows->positions, change(rows->values)}) : change(gradient);
}

Tensor scaled_by(const Tensor& gradient, double factor) {
    return changed(gradient, [=](const Tensor& g) { return g * factor; });
}

/// Replaces each used gradient by `change(gradient)`.
void change_gradients(const char* op, TreeRef gradients, Change change) {
    const PoolVector<Cell*> cells = param_cells(gradients);
    for (const Cell* cell : cells) cell->require_writable(op);
    for (Cell* cell : cells) {
        if (!cell->unused) cell->tensor = changed(cell->tensor, change);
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
        change_gradients(op, gradients, [&](const Tensor& g) { return g * (max_norm / total); });
    }
    return total;
}

void clip_tree_values(TreeRef gradients, double limit) {
    if (!(limit > 0)) fail("clip_by_value: expected a limit above 0, got {}", limit);
    change_gradients("clip_by_value", gradients, [&](const Tensor& g) { return clamp(g, -limit, limit); });
}

void mix_gradients(TreeRef total, TreeRef gradients, double share) {
    const PoolVector<Cell*> means = param_cells(total), added = matching_cells("Accumulator::add", total, gradients);
    for (std::size_t i = 0; i < means.size(); ++i) {
        Cell &mean = *means[i], &more = *added[i];
        if (more.unused) {
            if (!mean.unused) mean.tensor = scaled_by(mean.tensor, 1 - share);
        } else if (mean.unused) {
            mean.tensor = scaled_by(more.tensor, share);
            mean.unused = false;
        } else {
            Tensor old = scaled_by(mean.tensor, 1 - share);
            const Tensor fresh = scaled_by(more.tensor, share);
            mean.tensor = add_rows(old, fresh) ? old : old + fresh;
        }
    }
}

void require_weight(double weight) { require_positive("Accumulator::add", "weight", weight); }

}  // namespace ebb::detail
