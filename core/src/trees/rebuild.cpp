#include "ebb/core/detail/trees/rebuild.hpp"

#include "trees/leaves.hpp"

namespace ebb::detail {

namespace {

class Replacer final : public Visitor {
public:
    Replacer(CopyWatcher& copied, FillParam fill, Untrained untrained) : fill_(fill), untrained_(untrained) {
        watcher = &copied;
        detaches = true;
    }

    void param(Param& param) override {
        replace(param, [&](const Cell& old, Cell& fresh) {
            fresh.frozen = old.frozen;
            fresh.lineage = old.lineage;
            fresh.sparse.store(old.sparse, std::memory_order_relaxed);
            fresh.trainable = old.trainable;
            fill_(old, fresh);
            if (is_origin(id_of(fresh.tensor))) set_id(fresh.tensor, 0);  // the copy is a model of its own
        });
    }
    void state(State& state) override {
        replace(state, [&](const Cell& old, Cell& fresh) {
            fresh.is_state = true;
            fresh.is_mode = old.is_mode;
            fresh.frozen = old.frozen;
            fresh.tensor = mapped(old.snapshot());
        });
    }
    void mode(Mode& mode) override { state(mode); }
    void constant(Tensor& tensor) override { tensor = mapped(tensor); }

private:
    Tensor mapped(const Tensor& x) const { return untrained_.map != nullptr ? untrained_.map(x, untrained_.dtype) : x; }

    template <class Fill>
    void replace(CellHandle& handle, Fill fill) {
        Cell& old = cell_of(handle);  // the original tree keeps it alive
        Cell** known = watcher->cells.find(&old);
        Cell*& fresh = known != nullptr ? *known : watcher->cells.insert(&old, nullptr);
        if (fresh != nullptr) {
            fresh->retain(Cell::reference);
            point_at(handle, fresh);
        } else {
            fresh = new Cell(Tensor{});
            point_at(handle, fresh);
            fill(old, *fresh);
        }
    }

    FillParam fill_;
    Untrained untrained_;
};

}  // namespace

[[gnu::noinline]] Visitor::Step::Step(Visitor& visitor, std::string_view name, std::size_t index)
    : visitor_(visitor), parent_(std::exchange(visitor.last_, this)), name_(name), index_(index) {}

std::string Visitor::path() const {
    std::string text;
    for (const Step* step = last_; step != nullptr; step = step->parent_) {
        if (step != last_) text.insert(0, ".");
        text.insert(0, step->name_.data() != nullptr ? std::string(step->name_) : std::to_string(step->index_));
    }
    return text;
}

void note_copy(CopyWatcher& watcher, Cell& cell) {
    if (watcher.cells.find(&cell) == nullptr) watcher.cells.insert(&cell, nullptr);
}

void bad_pointee(const char* problem) {
    fail("a pointer in this tree holds an object {}; hold the layer by value, or in an AnyLayer", problem);
}

void refuse_pointer(const char* fields) {
    fail(
        "{} points to parameters or state that are not in its tree, and so would be neither trained nor saved. Hold "
        "them by value, in an AnyLayer, or by a shared_ptr or unique_ptr to their own type, and list that member in "
        "EBB_FIELDS; freeze what is not to be trained",
        fields != nullptr ? fmt::format("a struct with EBB_FIELDS({})", fields) : "a layer");
}

bool CopyWatcher::note_listed(Cell& cell) {
    note_copy(*this, cell);
    return std::exchange(*cells.find(&cell), &cell) == nullptr;
}

void CopyWatcher::require_all_listed() const {
    for (const auto& [cell, replacement] : cells) {
        if (replacement != nullptr || cell->frozen) continue;
        const std::string held =
            cell->is_mode ? "a Mode, such as a Dropout's,"
                          : fmt::format("a {} of shape {}", cell->is_state ? "State" : "Param", cell->tensor.shape());
        fail(
            "{} is in the model but not in its tree: list its member in EBB_FIELDS, or freeze it. Of the containers, "
            "only vector, array, tuple, pair, optional and map by string are trees",
            held);
    }
}

void require_all_listed(TreeRef tree, CopyWatcher& watcher) {
    const auto note = [&](CellHandle& handle, LeafKind, const Visitor&) { watcher.note_listed(cell_of(handle)); };
    for_each_cell(tree, note, &watcher);
    watcher.require_all_listed();
}

void replace_cells(TreeRef copy, CopyWatcher& watcher, FillParam fill, Untrained untrained) {
    Replacer replacer(watcher, fill, untrained);
    copy.walk(replacer);
    watcher.require_all_listed();
}

PoolVector<Cell*> param_cells(TreeRef tree) {
    CellMap<bool> seen;
    for_each_param(tree, [&](Param& param, const Visitor&) {
        if (seen.find(&cell_of(param)) == nullptr) seen.insert(&cell_of(param), true);
    });
    PoolVector<Cell*> cells;
    cells.reserve(seen.size());
    for (const auto& entry : seen) cells.push_back(entry.cell);
    return cells;
}

std::optional<std::string> path_of(const void* cell, TreeRef tree) {
    std::optional<std::string> path;
    for_each_cell(tree, [&](CellHandle& handle, LeafKind, const Visitor& where) {
        if (!path && identity(handle) == cell) path = where.path();
    });
    return path;
}

PoolVector<CellPair> paired_cells(const char* op, TreeRef tree, TreeRef other, LeafKind kind) {
    const auto places = [kind](TreeRef of) {
        PoolVector<Cell*> cells;
        cells.reserve(32);
        for_each_cell(of, [&](CellHandle& handle, LeafKind found, const Visitor&) {
            if (found == kind) cells.push_back(&cell_of(handle));
        });
        return cells;
    };
    const PoolVector<Cell*> ours = places(tree), theirs = places(other);
    if (ours.size() != theirs.size()) {
        fail("{}: expected trees that match, got one with {} and one with {} {}", op, ours.size(), theirs.size(),
             kind == LeafKind::param ? "parameters" : "states");
    }
    CellMap<bool> seen;
    PoolVector<CellPair> pairs;
    pairs.reserve(ours.size());
    for (std::size_t i = 0; i < ours.size(); ++i) {
        const Tensor &a = ours[i]->tensor, &b = theirs[i]->tensor;
        if (a.shape() != b.shape() || a.dtype() != b.dtype()) {
            fail("{}: expected {}{} at {}, got {}{}", op, a.dtype(), a.shape(), path_of(ours[i], tree).value_or(""),
                 b.dtype(), b.shape());
        }
        if (seen.find(ours[i]) != nullptr) continue;
        seen.insert(ours[i], true);
        pairs.push_back({ours[i], theirs[i]});
    }
    return pairs;
}

PoolVector<Cell*> matching_cells(const char* op, TreeRef tree, TreeRef other) {
    const PoolVector<CellPair> pairs = paired_cells(op, tree, other, LeafKind::param);
    PoolVector<Cell*> cells;
    cells.reserve(pairs.size());
    for (const CellPair& pair : pairs) cells.push_back(pair.theirs);
    return cells;
}

}  // namespace ebb::detail
