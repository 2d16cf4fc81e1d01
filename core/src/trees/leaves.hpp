#pragma once

#include "ebb/core/detail/trees/walk.hpp"

namespace ebb::detail {

enum class LeafKind { param, state, mode };

/// Calls `body(handle, kind, visitor)` at each place that holds a cell; the visitor knows the path.
template <class Body>
void for_each_cell(TreeRef tree, Body body, CopyWatcher* watcher = nullptr) {
    struct Adapter final : Visitor {
        explicit Adapter(Body& f) : call(f) {}
        void param(Param& param) override { call(param, LeafKind::param, *this); }
        void state(State& state) override { call(state, LeafKind::state, *this); }
        void mode(Mode& mode) override { call(mode, LeafKind::mode, *this); }
        Body& call;
    } adapter(body);
    adapter.watcher = watcher;
    tree.walk(adapter);
}

/// Calls `body(param, visitor)` at each place that holds a `Param`.
template <class Body>
void for_each_param(TreeRef tree, Body body) {
    const auto if_param = [&](CellHandle& handle, LeafKind kind, const Visitor& where) {
        if (kind == LeafKind::param) body(static_cast<Param&>(handle), where);
    };
    for_each_cell(tree, if_param);
}

struct CellPair {
    Cell *ours, *theirs;
};

/// Each cell of `tree` with the given kind, once, beside the one in its place in `other`. Throws unless they match.
PoolVector<CellPair> paired_cells(const char* op, TreeRef tree, TreeRef other, LeafKind kind);

}  // namespace ebb::detail
