#pragma once

// Arithmetic on the logarithms of probabilities, for `Real`s and f64 tensors.

#include "ebb/core/math.hpp"
#include "ebb/prob/law.hpp"

namespace ebb::detail {

/// log(1 - exp(x)) for x <= 0, to full precision at both ends.
inline Real log_complement(const Real& x) { return x < -std::numbers::ln2 ? log1p(-exp(x)) : log(-expm1(x)); }
inline Tensor log_complement(const Tensor& x) { return where(x < -std::numbers::ln2, log1p(-exp(x)), log(-expm1(x))); }

/// log(exp(a) - exp(b)), or -inf if nothing is left.
template <class Value>
Value log_difference(const Value& a, const Value& b) {
    return where(a <= b, -infinity, a + log_complement(b - a));
}

/// log(1 + zero / exp(log_total)): what a probability that is `zero`, but has derivatives, adds to `log_total`.
template <class Value>
Value vanishing_share(const Value& zero, const Value& log_total) {
    return log1p(strong_product(zero, exp(-log_total)));
}

/// One `side` of two tails that were each worked out as a sum or a ratio, so that only the smaller kept its digits.
/// If the other is -inf it has lost its derivatives, so this side keeps its own.
template <class Value>
Value from_smaller(laws::Side side, const Value& lower, const Value& upper) {
    const Value &own = side == laws::Side::lower ? lower : upper, &other = side == laws::Side::lower ? upper : lower;
    const Value from_other = where(other == -infinity, own - stop_gradient(own), log_complement(other));
    return where(other < own, from_other, where(own == -infinity, -infinity, own));
}

/// The dtype in which a distribution that is made of others answers for `x`.
inline DType dtype_for(const Tensor& x) { return x.dtype() == f32 ? f32 : f64; }

}  // namespace ebb::detail
