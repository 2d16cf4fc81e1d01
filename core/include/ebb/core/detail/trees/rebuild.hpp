#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/tape/cell_map.hpp"
#include "ebb/core/detail/trees/walk.hpp"

namespace ebb::detail {

/// The cells of a tree's `Param`s, in order, each once.
PoolVector<Cell*> param_cells(TreeRef tree);

/// The path of the first place of `cell` in `tree`, if it has one.
std::optional<std::string> path_of(const void* cell, TreeRef tree);

/// The cells of `other` that stand where those of `param_cells(tree)` do.
/// Throws, naming `op` and the path, unless both trees have the same places, shapes and dtypes.
PoolVector<Cell*> matching_cells(const char* op, TreeRef tree, TreeRef other);

/// Finds all the cells that a tree holds, listed or not, by copying it.
class CopyWatcher {
public:
    /// Each cell that was copied, with what stands for it in the copy once the walk has met it.
    CellMap<Cell*> cells;

    template <class T>
    T copy(const T& tree) {
        const Scoped watching(thread_context.copy_watcher, this);
        return copy_of(tree);
    }

    /// The same for its effect alone, if `tree` can be copied.
    template <class T>
    void note_cells_of([[maybe_unused]] const T& tree) {
        if constexpr (Copyable<T>) static_cast<void>(copy(tree));
    }

    /// Notes that the walk has met `cell`, and returns whether for the first time.
    bool note_listed(Cell& cell);

    /// Throws for a cell that was copied and that the walk never met.
    void require_all_listed() const;
};

void require_all_listed(TreeRef tree, CopyWatcher& watcher);

/// Throws if `tree` holds a cell that is not frozen, and that a walk does not meet.
template <class T>
void require_all_listed(const T& tree) {
    CopyWatcher watcher;
    watcher.note_cells_of(tree);
    require_all_listed(tree, watcher);
}

/// Fills the fresh cell that stands for a `Param`'s old one.
using FillParam = FunctionRef<void(const Cell& old, Cell& fresh)>;
/// What a `State` or a constant becomes.
using MapTensor = Tensor (*)(const Tensor& old, DType dtype);

struct Untrained {
    MapTensor map = nullptr;  ///< Null keeps each value.
    DType dtype = f32;
};

void replace_cells(TreeRef copy, CopyWatcher& watcher, FillParam fill, Untrained untrained);

/// A copy of `tree` with fresh cells and the same ties. `fill` meets the cells in the order of `param_cells`.
template <class T>
T rebuild(const T& tree, FillParam fill, Untrained untrained = {}) {
    CopyWatcher watcher;
    T copy = watcher.copy(tree);
    replace_cells(copy, watcher, fill, untrained);
    return copy;
}

}  // namespace ebb::detail
