#pragma once

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The derivative of the row `f` in its operand `k`, as ops that can be differentiated again.
/// `y` is f(a, b); whatever the derivative does not mention is ignored.
Real derivative_of(Function f, int k, const Real& a, const Real& b, const Real& y);
Tensor derivative_of(Function f, int k, const Tensor& a, const Tensor& b, const Tensor& y);

}  // namespace ebb::detail
