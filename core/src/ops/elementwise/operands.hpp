#pragma once

#include "ebb/core/tensor.hpp"
#include "fusion/fusion.hpp"

namespace ebb::detail {

/// `op` of `operands`, which broadcast to `shape`: a pending tensor, if it is large. The op's `save` must call
/// `note_recorded`.
Tensor map_elements(ElementOp op, const Shape& shape, const ElementOperands& operands);

/// dy times the derivative of `f` in operand `k`, in the shape of `dy`: by the fused kernel, or by ops if recording.
Tensor chain_through(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y);

/// The number `x` as an operand beside a tensor of `dtype`, with no axes. An integer dtype needs a whole constant.
Tensor number_beside(const char* op, const Real& x, DType dtype);

/// The dtype in which `a` and `b` meet: a mask or an integer gives way. Throws for f32 beside f64.
DType common_dtype(const char* op, const Tensor& a, const Tensor& b);

}  // namespace ebb::detail
