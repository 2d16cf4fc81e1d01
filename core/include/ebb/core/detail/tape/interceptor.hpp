#pragma once

// Hooks for code that runs a function more than once, and must know or control what it reads and writes.

#include "ebb/core/detail/tape/cell_map.hpp"

namespace ebb::detail {

/// Stands between this thread and all cells while it lives, which must be inside a `Pause`.
/// What it does not override goes to the one around it.
class Interceptor {
public:
    Interceptor() = default;
    Interceptor(const Interceptor&) = delete;
    Interceptor& operator=(const Interceptor&) = delete;

    virtual Tensor read(const Cell& cell) { return outer_ != nullptr ? outer_->read(cell) : cell.snapshot(); }

    /// Returns whether it took the write, which then leaves the cell alone.
    virtual bool write(Cell& cell, const Tensor& tensor) { return outer_ != nullptr && outer_->write(cell, tensor); }

    /// Is told that a value with an id, perhaps that of a paused call, is being used as a constant.
    virtual void note_untracked(Id id) {
        if (outer_ != nullptr) outer_->note_untracked(id);
    }

protected:
    ~Interceptor() = default;

private:
    Scoped<Interceptor*> scope_{thread_context.interceptor, this};
    Interceptor* outer_ = scope_.outer();
};

/// A tensor for each of some cells, which it keeps alive.
class CellValues {
public:
    CellValues() = default;
    CellValues(CellValues&& other) noexcept : values_(std::exchange(other.values_, {})) {}
    ~CellValues() {
        for (const auto& entry : values_) entry.cell->release(Cell::reference);
    }

    const Tensor* find(const Cell& cell) const { return values_.find(&cell); }

    void set(const Cell& cell, Tensor tensor) {
        if (Tensor* known = values_.find(&cell)) {
            *known = std::move(tensor);
            return;
        }
        Cell& counted = const_cast<Cell&>(cell);
        values_.insert(&counted, std::move(tensor));
        counted.retain(Cell::reference);
    }

    auto begin() const { return values_.begin(); }
    auto end() const { return values_.end(); }

private:
    CellMap<Tensor> values_;
};

}  // namespace ebb::detail
