#pragma once

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/matmul.hpp"

namespace ebb::detail {

/// `batch` products of [m, k] by [k, n], either of which may be stored transposed. It reads its inputs as flat arrays,
/// so their shapes do not matter, and gives [batch, m, n].
struct FlatProduct {
    static constexpr const char* name = "matmul";
    Index batch, m, n, k;
    Transposed transposed = {};
    Tensor a = {}, b = {};

    void list(Attributes& attributes) const;
    Shape shape(const Tensor&, const Tensor&) const { return {batch, m, n}; }
    /// `bias`, [n], may be null.
    void compute(Tensor& y, const Tensor& left, const Tensor& right, const Tensor* bias = nullptr) const;

    void save(Needs needs, const Tensor&, const Tensor& left, const Tensor& right) {
        if (needs(1)) a = left;
        if (needs(0)) b = right;
    }
    void backward(Backward& back, const Tensor& dy) const;
};

}  // namespace ebb::detail
