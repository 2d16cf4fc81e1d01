#pragma once

#include "ebb/core/detail/tape/interceptor.hpp"
#include "ebb/core/random.hpp"

namespace ebb::detail {

/// While it lives, this thread draws from a copy of `rng`, and its writes to cells are seen by itself alone.
class Sandbox final : public Interceptor {
public:
    explicit Sandbox(const Rng& rng) : rng_outside_(std::exchange(default_rng(), rng)) {}
    ~Sandbox() { default_rng() = rng_outside_; }

    /// Makes `cell` read as `tensor`.
    void set(const Cell& cell, Tensor tensor) { values_.set(cell, std::move(tensor)); }

    Tensor read(const Cell& cell) override {
        const Tensor* own = values_.find(cell);
        return own != nullptr ? *own : Interceptor::read(cell);
    }

    bool write(Cell& cell, const Tensor& tensor) override {
        set(cell, tensor);
        return true;
    }

private:
    Rng rng_outside_;
    CellValues values_;
};

}  // namespace ebb::detail
