#include "ebb/optim/gradients.hpp"

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {

namespace {

/// Replaces each used gradient by `change(gradient)`.
template <class Change>
void change_gradients(const char* op, TreeRef gradients, const Change& change) {
    const PoolVector<Cell*> cells = param_cells(gradients);
    for (const Cell* cell : cells) cell->require_writable(op);
    for (Cell* cell : cells) {
        if (!cell->unused) cell->tensor = change(cell->tensor);
    }
}

}  // namespace

double tree_norm(TreeRef gradients) {
    double total = 0;
    for (const Cell* cell : param_cells(gradients)) {
        if (cell->unused) continue;
        const double part = value(norm(stop_gradient(cell->tensor)));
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
        if (means[i]->unused && added[i]->unused) continue;
        means[i]->tensor = means[i]->tensor * (1 - share) + added[i]->tensor * share;
        means[i]->unused = false;
    }
}

void require_weight(double weight) { require_positive("Accumulator::add", "weight", weight); }

}  // namespace ebb::detail
