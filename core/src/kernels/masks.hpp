#pragma once

// Kernels that make or read masks, and integer arithmetic. Operands share a dtype and broadcast to `shape`.

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

enum class Comparison { equal, unequal, less, less_or_equal };

Tensor compare(Comparison comparison, const Shape& shape, const Tensor& a, const Tensor& b);

Tensor choose(const Shape& shape, const Tensor& condition, const Tensor& a, const Tensor& b);

/// f(a, b) on i64 tensors, wrapping on overflow. Throws unless f is +, -, *, `maximum` or `minimum`.
Tensor map_integers(Function f, const Shape& shape, const Tensor& a, const Tensor& b);

}  // namespace ebb::detail
