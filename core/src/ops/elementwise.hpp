#pragma once

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// dy times the derivative of f in operand `k`, as a constant of dy's shape. It reuses `dy` if nobody else holds it.
Tensor map_adjoints(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y);

/// dy times the derivative of `f` in operand `k`, in the shape of `dy`: by the fused kernel, or by ops if recording.
Tensor chain_through(Function f, int k, Tensor dy, const Tensor& a, const Tensor& b, const Tensor& y);

/// The number `x` as an operand beside `other`: no axes, and its dtype. An i64 partner needs a whole constant.
Tensor number_beside(const char* op, const Real& x, const Tensor& other);

/// The dtype in which `a` and `b` meet: a mask or an integer gives way. Throws for f32 beside f64.
DType common_dtype(const char* op, const Tensor& a, const Tensor& b);

}  // namespace ebb::detail
