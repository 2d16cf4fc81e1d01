#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/math.hpp"
#include "ebb/prob/law.hpp"

namespace ebb::detail {

/// A probability of zero may have a derivative, which its logarithm cannot carry. There it comes from the other tail.
Tensor cdf_from(const Tensor& log_cdf, FunctionRef<Tensor()> log_ccdf);

/// Whether a distribution can be at an end of a parameter's range, as a `Poisson` is at a rate of 0. Values that are
/// impossible there become possible as the parameter moves.
template <class Distribution>
constexpr bool has_edges_of() {
    if constexpr (requires { Distribution::has_edges; }) return Distribution::has_edges;
    return false;
}

/// The distribution function of any distribution on numbers that has a `log_tail(side, x)`.
template <class Distribution>
class Cumulative {
public:
    /// The probability of a value up to and including `x`, its logarithm, and the logarithm of that of a greater one.
    /// The logarithms stay right where the probabilities underflow, or round to one. Throws for a batch.
    Real cdf(const Real& x) const {
        const Real lower = log_cdf(x);
        return lower == -infinity ? 0 - expm1(log_ccdf(x)) : exp(lower);
    }
    Real log_cdf(const Real& x) const { return self().log_tail(laws::Side::lower, x); }
    Real log_ccdf(const Real& x) const { return self().log_tail(laws::Side::upper, x); }

    /// The same for each element, in the shape and dtype of `pointwise_logpdf(x)`.
    Tensor cdf(const Tensor& x) const {
        return cdf_from(log_cdf(x), [&] { return log_ccdf(x); });
    }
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
