#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The numbers as an f64 tensor [count, 1, ...], to broadcast as a new first axis against tensors of `rank` axes.
Tensor as_first_axis(std::span<const double> numbers, int rank);

/// The logarithm of the integral of exp(log_f(t)) over t from 0 to 1, for a batch of functions, differentiable in what
/// they capture. `log_f` takes points as [count, 1, ...] and gives [count, ...]. `wanted` is a mask in the batch's
/// shape: the other elements may be anything. Throws an `InvalidParameter`, naming `owner`, if one is too rough.
Tensor log_integral(const char* owner, FunctionRef<Tensor(const Tensor&)> log_f, const Tensor& wanted);

}  // namespace ebb::detail
