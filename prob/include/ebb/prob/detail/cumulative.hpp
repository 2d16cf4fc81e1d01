#pragma once

#include "ebb/core/math.hpp"
#include "ebb/prob/law.hpp"

namespace ebb::detail {

/// The distribution function of any distribution on numbers that has a `log_tail(side, x)`.
template <class Distribution>
class Cumulative {
public:
    /// The probability of a value up to and including `x`, its logarithm, and the logarithm of that of a greater one.
    /// The logarithms stay right where the probabilities underflow, or round to one. Throws for a batch.
    Real cdf(const Real& x) const { return exp(log_cdf(x)); }
    Real log_cdf(const Real& x) const { return self().log_tail(laws::Side::lower, x); }
    Real log_ccdf(const Real& x) const { return self().log_tail(laws::Side::upper, x); }

    /// The same for each element, in the shape and dtype of `pointwise_logpdf(x)`.
    Tensor cdf(const Tensor& x) const { return exp(log_cdf(x)); }
    Tensor log_cdf(const Tensor& x) const { return self().log_tail(laws::Side::lower, x); }
    Tensor log_ccdf(const Tensor& x) const { return self().log_tail(laws::Side::upper, x); }

private:
    const Distribution& self() const { return static_cast<const Distribution&>(*this); }
};

template <class Value>
Value tail_of(const auto& distribution, laws::Side side, const Value& x) {
    return side == laws::Side::lower ? distribution.log_cdf(x) : distribution.log_ccdf(x);
}

/// Throws, naming `owner`, if the distribution function of a batch is asked for as one number.
void require_one_tail(const char* owner, const Shape& batch);

}  // namespace ebb::detail
