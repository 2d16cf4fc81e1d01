#pragma once

#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/rounding.hpp"
#include "ebb/core/matmul.hpp"

namespace ebb::detail {

/// The product of all lengths but the last.
inline Index row_count(const Tensor& x) {
    Index rows = 1;
    for (int axis = 0; axis + 1 < x.rank(); ++axis) rows *= x.shape().begin()[axis];
    return rows;
}

/// `batch` products of [m, k] by [k, n], either of which may be stored transposed. It reads its inputs as flat arrays,
/// so their shapes do not matter, and gives [batch, m, n]. Beside an f32 input, the second may be bf16.
struct FlatProduct {
    static constexpr const char* name = "matmul";
    Index batch, m, n, k;
    Transposed transposed = {};
    bool rounds = false;  ///< Its operands, to bf16. `compute` sets it under mixed precision.
    Tensor a = {}, b = {};

    void list(Attributes& attributes) const;
    Shape shape(const Tensor&, const Tensor&) const { return {batch, m, n}; }
    /// `bias`, [n], may be null.
    void compute(Tensor& y, const Tensor& left, const Tensor& right, const Tensor* bias = nullptr);

    void save(Needs needs, const Tensor&, const Tensor& left, const Tensor& right) {
        if (rounds) [[unlikely]] {
            a = kept_operand(needs(1), a, left);
            b = kept_operand(needs(0), b, right);
            return;
        }
        if (needs(1)) a = left;
        if (needs(0)) b = right;
    }
    void backward(Backward& back, const Tensor& dy) const;
    void backward_in_ops(Backward& back, const Tensor& dy) const;

    /// The kernel alone, on operands of any dtypes that go together.
    void multiply(Tensor& y, const Tensor& left, const Tensor& right, const Tensor* bias = nullptr) const;
    void backward_rounded(Backward& back, const Tensor& dy) const;

    /// Calls `send(k, product, left, right)` for the product that is the adjoint of each needed input k.
    template <class Send>
    [[gnu::always_inline]] inline void for_each_adjoint(Backward& back, const Tensor& dy, Send send) const;
};

}  // namespace ebb::detail
