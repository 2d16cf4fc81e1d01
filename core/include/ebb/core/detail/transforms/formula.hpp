#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {

/// A `backward_in_ops` for any fused op: differentiates `formula`, the op written in other ops, at its saved `inputs`.
void backward_by_formula(Backward& back, const Tensor& dy, std::span<const Tensor> inputs,
                         FunctionRef<Tensor(std::span<const Tensor>)> formula);

}  // namespace ebb::detail
