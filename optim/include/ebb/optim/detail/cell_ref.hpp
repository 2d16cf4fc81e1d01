#pragma once

#include "ebb/core/param.hpp"

namespace ebb::detail {

/// Keeps a cell alive, and so its address from being reused, without being a `Param` of the struct that holds it.
class CellRef {
public:
    explicit CellRef(Cell* cell) : cell_(cell) { cell_->retain(Cell::reference); }
    CellRef(const CellRef& other) noexcept : CellRef(other.cell_) {}
    CellRef& operator=(CellRef other) noexcept {
        std::swap(cell_, other.cell_);
        return *this;
    }
    ~CellRef() { cell_->release(Cell::reference); }

    Cell* get() const { return cell_; }
    Cell* operator->() const { return cell_; }

    /// Whether nothing else holds the cell, so that it can never be met again.
    bool abandoned() const { return cell_->users.load(std::memory_order_acquire) == Cell::reference; }

private:
    Cell* cell_;
};

}  // namespace ebb::detail
