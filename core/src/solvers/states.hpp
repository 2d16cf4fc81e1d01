#pragma once

// What a stepper does with a state, for each of its two kinds: a tensor, and `Reals`.

#include "ebb/core/solvers.hpp"
#include "solvers/weighted_sum.hpp"

namespace ebb::detail {

template <std::size_t count>
using TermWeights = std::array<double, count>;

/// The sum of weights[k] terms[k]: recorded, or as a constant.
template <class... Rest>
Tensor weighted_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const Tensor& first, const Rest&... rest) {
    return apply(WeightedSum<1 + sizeof...(Rest)>{weights}, first, rest...);
}

template <class... Rest>
Tensor constant_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const Tensor& first, const Rest&... rest) {
    Tensor total = uninitialised_like(first, first.dtype());
    WeightedSum<1 + sizeof...(Rest)>{weights}.compute(total, first, rest...);
    return total;
}

/// That sum of each element as `read` gives it.
template <std::size_t count>
Reals sum_elements(const TermWeights<count>& weights, const std::array<const Reals*, count>& terms, auto read) {
    Reals totals(terms[0]->size());
    for (std::size_t i = 0; i < totals.size(); ++i) {
        auto total = weights[count - 1] * read((*terms[count - 1])[i]);
        for (std::size_t k = count - 1; k-- > 0;) total += weights[k] * read((*terms[k])[i]);
        totals[i] = total;
    }
    return totals;
}

template <class... Rest>
Reals weighted_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const Reals& first, const Rest&... rest) {
    return sum_elements(weights, {&first, &rest...}, [](const Real& x) { return x; });
}

template <class... Rest>
Reals constant_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const Reals& first, const Rest&... rest) {
    return sum_elements(weights, {&first, &rest...}, [](const Real& x) { return value(x); });
}

/// The largest element of `x` in units of the tolerance, for a step from `y` to `next`. It is NaN unless `x` and `next`
/// are finite.
inline double in_tolerances(const Tensor& x, const Tensor& y, const Tensor& next, const OdeOptions& options) {
    return with_float_type(x.dtype(), [&]<class T>(T) -> double {
        const T absolute = std::max(static_cast<T>(options.absolute_tolerance), std::numeric_limits<T>::min());
        return tuned<WeightedSumKernels<T>>().largest_ratio(in<T>(x), in<T>(y), in<T>(next), x.size(), absolute,
                                                            static_cast<T>(options.relative_tolerance));
    });
}

inline double in_tolerances(const Reals& x, const Reals& y, const Reals& next, const OdeOptions& options) {
    double largest = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
        if (!isfinite(x[i]) || !isfinite(next[i])) return std::numeric_limits<double>::quiet_NaN();
        const double size = std::max(std::abs(value(y[i])), std::abs(value(next[i])));
        largest =
            std::max(largest, std::abs(value(x[i])) / (options.absolute_tolerance + options.relative_tolerance * size));
    }
    return largest;
}

inline double number_at(const Tensor& y, Index i) {
    return with_float_type(y.dtype(), [&]<class T>(T) -> double { return in<T>(y)[i]; });
}
inline double number_at(const Reals& y, Index i) { return value(y[i]); }

inline const Tensor& state_tensor(const Tensor& y) { return y; }
inline Tensor state_tensor(const Reals& y) { return stack(y); }

}  // namespace ebb::detail
