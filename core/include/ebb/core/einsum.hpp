#pragma once

#include <string_view>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// Sums of products, in Einstein's notation, as NumPy's: `einsum("bij,bjk->bik", a, b)`.
///
/// Each operand has a letter for each axis, and "..." stands for any others, which broadcast. So does a length of 1.
/// A letter that is repeated in an operand takes the diagonal, and one that is not in the output is summed over.
/// Without "->" the output is "..." and then the letters that occur once, in ASCII order.
///
/// Masks and integers take the floating dtype of the others; on their own they give i64.
/// Throws for a malformed equation, for operands that do not match it or each other, and for f32 beside f64.
Tensor einsum(std::string_view equation, std::span<const Tensor> operands);

template <std::convertible_to<Tensor>... Tensors>
Tensor einsum(std::string_view equation, const Tensors&... operands) {
    return einsum(equation, std::span<const Tensor>(std::array<Tensor, sizeof...(Tensors)>{operands...}));
}

}  // namespace ebb
