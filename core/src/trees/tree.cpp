#include "ebb/core/tree.hpp"

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "trees/leaves.hpp"

namespace ebb::detail {

Index count_parameters(TreeRef tree) {
    Index count = 0;
    for (const Cell* cell : param_cells(tree)) count += cell->tensor.size();
    return count;
}

Tensor flatten_tree(TreeRef tree) {
    PoolVector<Tensor> parts;
    for (const Cell* cell : param_cells(tree)) {
        if (cell->tensor.size() == 0) continue;
        parts.push_back(reshape(read_cell(*cell), {cell->tensor.size()}));
        require_same_dtype("flatten", parts.front(), parts.back());
    }
    return parts.empty() ? Tensor{} : concat(parts);
}

void require_flat_vector(TreeRef tree, const Tensor& flat) {
    require_floating("unflatten", flat);
    const Shape expected{count_parameters(tree)};
    if (flat.shape() != expected) fail("unflatten: expected shape {}, got {}", expected, flat.shape());
}

Tensor cast_if_floating(const Tensor& x, DType dtype) {
    Tensor y = is_integral(x.dtype()) ? x : cast(x, dtype);
    settle(storage_of(y));
    return y;
}

Tensor constant_copy(const Tensor& x, DType) { return stop_gradient(x); }

void fill_mapped(Cell& fresh, Tensor mapped) {
    if (mapped.dtype() != bf16) require_floating("map_params", mapped);
    settle(storage_of(mapped));
    fresh.tensor = std::move(mapped);
}

/// Whether nothing but this thread sees the numbers of `cell`, and nothing needs to see the op. Other threads may be
/// reading a `State`.
static bool blends_in_place(const Cell& cell) {
    return !cell.is_state && is_floating(cell.tensor.dtype()) && is_unique(cell.tensor) && is_outside_calls() &&
           !is_observed();
}

static void blend_in_place(Tensor& old, const Tensor& target, double tau) {
    with_float_type(old.dtype(), [&]<class T>(T) {
        parallel_for(old.size(), 0.15, [x = out<T>(old), to = in<T>(target), tau](Index begin, Index end) {
            const auto share = static_cast<T>(tau);
#pragma omp simd
            for (Index i = begin; i < end; ++i) x[i] += share * (to[i] - x[i]);
        });
    });
}

void blend_trees(const char* op, TreeRef to, TreeRef from, double tau) {
    if (!(tau >= 0 && tau <= 1)) fail("{}: expected tau from 0 to 1, got {}", op, tau);
    PoolVector<CellPair> pairs = paired_cells(op, to, from, LeafKind::param);
    const PoolVector<CellPair> states = paired_cells(op, to, from, LeafKind::state);
    for (const auto& [ours, theirs] : pairs) {
        if (ours != theirs || ours->frozen) continue;
        fail(
            "{}: both trees hold the same cell at \"{}\", so it would never change. Copying a model shares its cells: "
            "make the second one with clone. Freeze a part that is meant to be shared, or leave it out",
            op, path_of(ours, to).value_or(""));
    }
    pairs.insert(pairs.end(), states.begin(), states.end());

    // The trees may share cells, and an op may throw. So all is read, and then computed, before anything is written.
    struct Change {
        Tensor target;
        bool unused;
        std::optional<Tensor> result = {};  ///< None for a cell that is blended in place.
    };
    PoolVector<Change> changes;
    for (const auto& [ours, theirs] : pairs) {
        ours->require_writable(op);
        changes.push_back({read_cell(*theirs), theirs->unused && (tau == 1 || ours->unused)});
    }
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        if (tau != 0 && tau != 1 && blends_in_place(*pairs[i].ours)) continue;
        const Tensor old = read_cell(*pairs[i].ours), &target = changes[i].target;
        changes[i].result = tau == 0                               ? old
                            : tau == 1 || is_integral(old.dtype()) ? target
                                                                   : cast(old + tau * (target - old), old.dtype());
    }
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        auto& [target, unused, result] = changes[i];
        Cell& cell = *pairs[i].ours;
        result ? cell.replace(std::move(*result)) : blend_in_place(cell.tensor, target, tau);
        cell.unused = unused;
    }
}

void set_frozen(TreeRef tree, bool frozen) {
    PoolVector<Cell*> cells;
    for_each_cell(tree, [&](CellHandle& handle, LeafKind, const Visitor&) { cells.push_back(&cell_of(handle)); });
    for (const Cell* cell : cells) cell->require_writable(frozen ? "freeze" : "unfreeze");
    for (Cell* cell : cells) cell->frozen = frozen;
}

void set_training(TreeRef tree, bool training) {
    for_each_cell(tree, [&](CellHandle& handle, LeafKind kind, const Visitor&) {
        if (kind == LeafKind::mode) static_cast<Mode&>(handle).set_training(training);
    });
}

}  // namespace ebb::detail
