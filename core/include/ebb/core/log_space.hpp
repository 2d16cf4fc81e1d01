#pragma once

// Sums of numbers that are held as their logarithms, as in a mixture. None overflows. A sum of nothing but -inf is
// -inf with a zero gradient, and terms of +inf share the gradient evenly, as in `logaddexp`.

#include <variant>

#include "ebb/core/tensor.hpp"

namespace ebb {

namespace detail {

[[gnu::cold]] Real sum_of_infinite_logs(std::span<const Real> terms, double largest);

[[noreturn, gnu::cold]] void bad_mixing_weight(double weight);

/// `log_mix` for a weight of 0 or 1 and for infinite terms too, in scalars or tensors.
template <class T>
T log_of_mix(const T& weight, const T& a, const T& b) {
    const T largest = where(weight == 0, b, where(weight == 1, a, maximum(a, b)));
    const T shift = where(largest == HUGE_VAL, largest, stop_gradient(largest));
    const auto part = [&](const T& share, const T& x) {
        const auto is_infinite_and_largest = where(x == largest, abs(x), 0) == HUGE_VAL;
        return strong_product(share, exp(where(is_infinite_and_largest, 0, x - shift)));
    };
    return shift + log(part(weight, a) + part(1 - weight, b));
}

template <class T>
[[gnu::cold, gnu::noinline]] T log_mix_at_limits(T weight, T a, T b) {
    if (weight < 0 || weight > 1) bad_mixing_weight(value(weight));
    return log_of_mix(weight, a, b);
}

template <class T>
[[gnu::always_inline]] inline T log_mix_scalars(const T& weight, const T& a, const T& b) {
    using std::exp, std::log;
    const double share = value(stop_gradient(weight)), left = value(stop_gradient(a)), right = value(stop_gradient(b));
    if (!(share > 0 && share < 1 && std::isfinite(left - right))) [[unlikely]] {
        if constexpr (std::is_same_v<T, double>) {
            return value(log_mix_at_limits<Real>(weight, a, b));
        } else {
            return log_mix_at_limits(weight, a, b);
        }
    }
    const double largest = left > right ? left : right;
    return largest + log(weight * exp(a - largest) + (1 - weight) * exp(b - largest));
}

using MixOperand = std::variant<Tensor, Real>;
Tensor log_mix_tensors(const MixOperand& weight, const MixOperand& a, const MixOperand& b);

}  // namespace detail

/// log(exp(a) + exp(b) + ...) of a list of `Real`s, as in `logsumexp({a, b, c})`. Of none it is -inf.
inline Real logsumexp(std::span<const Real> terms) {
    double largest = -HUGE_VAL;
    for (const Real& term : terms) largest = maximum(largest, detail::primal(term));
    if (std::isinf(largest)) [[unlikely]] {
        return detail::sum_of_infinite_logs(terms, largest);
    }
    Real total = 0;
    for (const Real& term : terms) total += exp(term - largest);
    return largest + log(total);
}
inline Real logsumexp(std::initializer_list<Real> terms) { return logsumexp(std::span(terms)); }

/// log(weight exp(a) + (1 - weight) exp(b)), of numbers, `Real`s or `Dual`s. If any of the three is a tensor, so is the
/// result, and they broadcast. A term without weight does not count, even if it is infinite.
/// Throws for a weight below 0 or above 1.
template <class Weight, class A, class B>
[[gnu::always_inline]] inline auto log_mix(const Weight& weight, const A& a, const B& b) {
    if constexpr (std::convertible_to<Weight, Tensor> || std::convertible_to<A, Tensor> ||
                  std::convertible_to<B, Tensor>) {
        return detail::log_mix_tensors(weight, a, b);
    } else {
        return detail::log_mix_scalars<decltype(1.0 * weight * a * b)>(weight, a, b);
    }
}

}  // namespace ebb
