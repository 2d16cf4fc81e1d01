#pragma once

// Elementwise ops on tensors. Operands broadcast as in NumPy, and throw an error with both shapes where they cannot.
// f32 and f64 do not mix. A number, a `Real`, a mask or an integer tensor takes the other operand's floating dtype.
// i64 tensors alone have +, -, *, `maximum` and `minimum`; for anything else, cast them.

#include "ebb/core/tensor.hpp"

namespace ebb {

// abs, sqrt, cbrt, exp, exp2, expm1, log, log2, log10, log1p, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh,
// acosh, atanh, erf, erfc, lgamma, tgamma, digamma, floor, ceil, round, trunc, negative, square, sign, and the
// activations sigmoid, softplus, relu, leaky_relu, elu, selu, gelu, silu and mish.
#define EBB_ROW(name, ...) Tensor name(const Tensor& x);
EBB_UNARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

#define EBB_BINARY(name)                           \
    Tensor name(const Tensor& a, const Tensor& b); \
    Tensor name(const Tensor& a, const Real& b);   \
    Tensor name(const Real& a, const Tensor& b);

// pow, atan2, hypot, fmod, copysign, maximum, minimum, leaky_relu(x, slope), elu(x, alpha), polygamma(order, x), and
// strong_product: the product of the chain rule, in which an exact zero beats an infinity or a NaN.
#define EBB_ROW(name, ...) EBB_BINARY(name)
EBB_NAMED_BINARY_FUNCTIONS(EBB_ROW)
#undef EBB_ROW

// +, -, * and /. The assigning forms throw where broadcasting would change the shape on the left.
#define EBB_ROW(name, da, db, op)                       \
    EBB_BINARY(operator op)                             \
    Tensor& operator op##=(Tensor& a, const Tensor& b); \
    Tensor& operator op##=(Tensor& a, const Real& b);
EBB_OPERATORS(EBB_ROW)
#undef EBB_ROW

inline Tensor operator-(const Tensor& x) { return negative(x); }

// Comparisons give `boolean` tensors.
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
Tensor clamp(const Tensor& x, const Real& low, const Real& high);

}  // namespace ebb
