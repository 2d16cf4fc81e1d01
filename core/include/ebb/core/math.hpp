#pragma once

// Elementwise ops on tensors. Operands broadcast as in NumPy, and throw an error with both shapes where they cannot.
// f32 and f64 do not mix. A number, a `Real`, a mask or an integer tensor takes the other operand's floating dtype.
// Without one, masks and integers have +, -, *, `abs`, `square`, `maximum` and `minimum`, in i64. For more, cast them.

#include "ebb/core/tensor.hpp"

namespace ebb {

namespace detail {

/// The function `f` of each element.
Tensor map(Function f, const Tensor& x);
Tensor map(Function f, const Tensor& a, const Tensor& b);
Tensor map(Function f, const Tensor& a, const Real& b);
Tensor map(Function f, const Real& a, const Tensor& b);

/// Assigns `result`. Throws, naming `op`, unless it has the shape and dtype of `target`.
Tensor& assign_result(const char* op, Tensor& target, Tensor result);

}  // namespace detail

#define EBB_TENSOR_UNARY(name, ...) \
    inline Tensor name(const Tensor& x) { return detail::map(detail::Function::name, x); }
#define EBB_TENSOR_OF_TWO(name, row)                                                                              \
    inline Tensor name(const Tensor& a, const Tensor& b) { return detail::map(detail::Function::row##_2, a, b); } \
    inline Tensor name(const Tensor& a, const Real& b) { return detail::map(detail::Function::row##_2, a, b); }   \
    inline Tensor name(const Real& a, const Tensor& b) { return detail::map(detail::Function::row##_2, a, b); }
#define EBB_TENSOR_BINARY(name, ...) EBB_TENSOR_OF_TWO(name, name)
#define EBB_TENSOR_OPERATOR(name, a_reads, da, b_reads, db, op)                                                     \
    EBB_TENSOR_OF_TWO(operator op, name)                                                                            \
    inline Tensor& operator op##=(Tensor& a, const Tensor& b) { return detail::assign_result(#op "=", a, a op b); } \
    inline Tensor& operator op##=(Tensor& a, const Real& b) { return detail::assign_result(#op "=", a, a op b); }

/// abs, sqrt, cbrt, exp, exp2, expm1, log, log2, log10, log1p, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh,
/// asinh, acosh, atanh, erf, erfc, lgamma, tgamma, digamma, floor, ceil, trunc, round (halves away from zero),
/// round_even, negative, square, sign, and the activations sigmoid, softplus, relu, leaky_relu, elu, selu, gelu,
/// gelu_tanh (its approximation by tanh), hard_swish, silu and mish.
EBB_UNARY_FUNCTIONS(EBB_TENSOR_UNARY)

/// pow, atan2, hypot, fmod, copysign, maximum, minimum, logaddexp, leaky_relu(x, slope), elu(x, alpha),
/// polygamma(order, x), and strong_product: the product of the chain rule, in which an exact zero beats an infinity or
/// a NaN.
EBB_NAMED_BINARY_FUNCTIONS(EBB_TENSOR_BINARY)

/// +, -, * and /. The assigning forms throw where broadcasting would change the shape on the left.
EBB_OPERATORS(EBB_TENSOR_OPERATOR)

inline Tensor operator-(const Tensor& x) { return negative(x); }

#define EBB_BINARY(name)                           \
    Tensor name(const Tensor& a, const Tensor& b); \
    Tensor name(const Tensor& a, const Real& b);   \
    Tensor name(const Real& a, const Tensor& b);
/// Comparisons broadcast, and give `boolean` tensors.
EBB_BINARY(operator==)
EBB_BINARY(operator!=)
EBB_BINARY(operator<)
EBB_BINARY(operator<=)
EBB_BINARY(operator>)
EBB_BINARY(operator>=)
#undef EBB_BINARY

Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

/// Logic on `boolean` tensors.
Tensor operator!(const Tensor& mask);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);

/// `a` where the `boolean` condition holds, else `b`. The side not taken gets a gradient of exactly zero.
/// With two numbers the result is f32.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, const Real& b);
Tensor where(const Tensor& condition, const Real& a, const Tensor& b);
Tensor where(const Tensor& condition, const Real& a, const Real& b);

/// `x` held within [low, high]; a NaN stays. On a bound the gradient goes to `x`. Throws unless low <= high.
[[nodiscard]] Tensor clamp(const Tensor& x, const Real& low, const Real& high);

}  // namespace ebb
