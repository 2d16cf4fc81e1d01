#pragma once

#include "ebb/core/activation.hpp"

namespace ebb {

/// The matrix product, as NumPy's: [..., m, k] by [..., k, n] gives [..., m, n], and the leading axes broadcast.
/// A vector counts as a row on the left and a column on the right, and that axis is dropped from the result.
/// Throws unless the inner lengths agree and both are f32 or both f64. bf16 counts as f32, and a matrix of it
/// on the right is never widened as a whole.
Tensor matmul(const Tensor& a, const Tensor& b);

namespace detail {

struct Transposed {
    bool a = false, b = false;
};

/// `matmul` of matrices, or of batches with the same leading axes, either of which is read transposed at no cost.
Tensor product(const Tensor& a, const Tensor& b, Transposed transposed = {});

/// activation(x weight^T + bias) as one op, for `x` [..., in], `weight` [out, in] and `bias` [out].
/// The bias and the activation may be null. The caller checks shapes and dtypes: beside an f32 `x`, the
/// weight and the bias may be bf16.
/// An elementwise activation is fused into the product's pass; any other is called on the result.
/// With `by_inputs` the weight is [in, out].
Tensor affine(const Tensor& x, const Tensor& weight, const Tensor* bias, Activation activation, bool by_inputs = false);

}  // namespace detail
}  // namespace ebb
