#pragma once

// The arithmetic on integers that ONNX has and ebb's tensors lack. It is exact, gives i64, and wraps on overflow.

#include "graph.hpp"

namespace ebb::detail::onnx {

/// The values of an integer type that is narrower than i64: `count` of them, from `lowest` on.
struct IntegerRange {
    double lowest, count;
};

/// Nothing for any other element type.
std::optional<IntegerRange> range_of(Index type);

/// `x`, rounded towards zero and wrapped around into the range of `type`. For any other type it is `x` itself.
Tensor wrapped(const Tensor& x, Index type);

/// ebb's arithmetic on bytes gives i64, and ONNX's gives bytes again.
inline Tensor wrapped_like(const Tensor& y, const Tensor& input) { return wrapped(y, element_of(input.dtype())); }

/// a / b, rounded towards zero; and the remainder that has the sign of `b`. They throw for a divisor of 0.
Tensor integer_quotient(const Tensor& a, const Tensor& b);
Tensor integer_modulo(const Tensor& a, const Tensor& b);

/// A negative power is rounded towards zero, and throws for a base of 0.
Tensor integer_power(const Tensor& base, const Tensor& exponent);

}  // namespace ebb::detail::onnx
