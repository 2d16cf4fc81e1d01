#pragma once

// What a stepper does with a state. A state is a jet: a tensor or some `Real`s, with their derivatives along one
// direction. The derivatives obey equations of their own, so a stepper that follows a jet controls their error too.

#include "ebb/core/solvers.hpp"
#include "solvers/weighted_sum.hpp"

namespace ebb::detail {

struct TensorJet {
    Tensor value;
    PoolVector<Tensor> derivatives = {};  ///< The first, the second and so on: one for each running gradient call.
};

struct RealJet {
    Reals value;
    PoolVector<double> derivatives = {};  ///< The first of each element, or none.
};

/// A derivative's tolerance over the solution's. A derivative often passes through zero, where an equal one would take
/// half as many steps again.
inline constexpr double derivative_slack = 5;

/// A number that looks random, of either sign and a size between 0.5 and 1.5; or 0 for the key 0.
inline double irregular(std::uint64_t key) {
    constexpr std::uint64_t odd = 0x9E3779B97F4A7C15ULL;
    const std::uint64_t spread = key * odd;
    const double centred = static_cast<double>(static_cast<std::int64_t>((spread ^ spread >> 32) * odd)) * 0x1p-63;
    return key == 0 ? 0 : centred + std::copysign(0.5, centred);
}

/// A tensor of such numbers, which are others for each `key` above 0.
inline Tensor irregular(const Shape& shape, DType dtype, std::uint64_t key) {
    Tensor x = uninitialised(shape, dtype);
    with_float_type(dtype, [&]<class T>(T) {
        T* const elements = out<T>(x);
        for (Index i = 0; i < x.size(); ++i) elements[i] = static_cast<T>(irregular((key << 32) + i));
    });
    return x;
}

inline double epsilon_of(DType dtype) {
    return with_float_type(dtype, []<class T>(T) -> double { return std::numeric_limits<T>::epsilon(); });
}

/// The jet of what `f` makes of the values of some jets, and of their derivatives of each order.
template <class... Rest>
TensorJet each_order(const auto& f, const TensorJet& first, const Rest&... rest) {
    TensorJet result{f(first.value, rest.value...)};
    result.derivatives.reserve(first.derivatives.size());
    for (std::size_t k = 0; k < first.derivatives.size(); ++k) {
        result.derivatives.push_back(f(first.derivatives[k], rest.derivatives[k]...));
    }
    return result;
}

template <std::size_t count>
using TermWeights = std::array<double, count>;

/// The sum of weights[k] terms[k], for each element as `read` gives it.
template <class Elements, std::size_t count>
Elements sum_elements(const TermWeights<count>& weights, const std::array<const Elements*, count>& terms, auto read) {
    Elements totals(terms[0]->size());
    for (std::size_t i = 0; i < totals.size(); ++i) {
        auto total = weights[count - 1] * read((*terms[count - 1])[i]);
#pragma GCC unroll 7
        for (std::size_t k = 1; k < count; ++k) total += weights[count - 1 - k] * read((*terms[count - 1 - k])[i]);
        totals[i] = total;
    }
    return totals;
}

/// The sum of weights[k] terms[k], recorded.
template <class... Rest>
Tensor weighted_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const Tensor& first, const Rest&... rest) {
    return apply(AddWeighted<1 + sizeof...(Rest)>{weights}, first, rest...);
}

template <class Number, class... Rest>
PoolVector<Number> weighted_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const PoolVector<Number>& first,
                                const Rest&... rest) {
    return sum_elements<PoolVector<Number>>(weights, {&first, &rest...}, [](const Number& x) { return x; });
}

template <class... Rest>
TensorJet weighted_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const TensorJet& first, const Rest&... rest) {
    return each_order([&](const auto&... terms) { return weighted_sum(weights, terms...); }, first, rest...);
}

template <class... Rest>
[[gnu::flatten]] RealJet weighted_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const RealJet& first,
                                      const Rest&... rest) {
    return {weighted_sum(weights, first.value, rest.value...),
            weighted_sum(weights, first.derivatives, rest.derivatives...)};
}

/// The same as a constant.
template <class... Rest>
TensorJet constant_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const TensorJet& first, const Rest&... rest) {
    const auto add = [&](const Tensor& term, const auto&... others) {
        Tensor total = uninitialised_like(term, term.dtype());
        AddWeighted<1 + sizeof...(Rest)>{weights}.compute(total, term, others...);
        return total;
    };
    return each_order(add, first, rest...);
}

template <class... Rest>
RealJet constant_sum(const TermWeights<1 + sizeof...(Rest)>& weights, const RealJet& first, const Rest&... rest) {
    return {sum_elements<Reals>(weights, {&first.value, &rest.value...}, [](const Real& x) { return primal(x); }),
            weighted_sum(weights, first.derivatives, rest.derivatives...)};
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

template <class Number>
double in_tolerances(const PoolVector<Number>& x, const PoolVector<Number>& y, const PoolVector<Number>& next,
                     const OdeOptions& options) {
    double largest = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
        const double element = value(x[i]), after = value(next[i]);
        if (!std::isfinite(element) || !std::isfinite(after)) return std::numeric_limits<double>::quiet_NaN();
        const double size = std::max(std::abs(value(y[i])), std::abs(after));
        largest =
            std::max(largest, std::abs(element) / (options.absolute_tolerance + options.relative_tolerance * size));
    }
    return largest;
}

/// The larger, or a NaN if either is one.
inline double worse_of(double a, double b) { return a > b || std::isnan(a) ? a : b; }

/// The root mean square of the elements of `x` in those units.
inline double typical_in_tolerances(const Tensor& x, const Tensor& y, const Tensor& next, const OdeOptions& options) {
    return with_float_type(x.dtype(), [&]<class T>(T) {
        const T *elements = in<T>(x), *before = in<T>(y), *after = in<T>(next);
        double squares = 0;
        for (Index i = 0; i < x.size(); ++i) {
            const double size = std::max(std::abs(before[i]), std::abs(after[i]));
            const double ratio = elements[i] / (options.absolute_tolerance + options.relative_tolerance * size);
            squares += ratio * ratio;
        }
        return std::sqrt(squares / static_cast<double>(x.size()));
    });
}

inline double in_tolerances(const TensorJet& x, const TensorJet& y, const TensorJet& next, const OdeOptions& options) {
    double largest = in_tolerances(x.value, y.value, next.value, options);
    for (std::size_t k = 0; k < x.derivatives.size(); ++k) {
        double ratio = in_tolerances(x.derivatives[k], y.derivatives[k], next.derivatives[k], options);
        // A kink in f, as of a ReLU, is a jump in a derivative's slope. In a large state some element always has one.
        if (x.value.size() > 4 && ratio > derivative_slack * largest) {
            const double typical =
                typical_in_tolerances(x.derivatives[k], y.derivatives[k], next.derivatives[k], options);
            ratio = std::min(ratio, 2 * typical);
        }
        largest = worse_of(largest, ratio / derivative_slack);
    }
    return largest;
}

inline double in_tolerances(const RealJet& x, const RealJet& y, const RealJet& next, const OdeOptions& options) {
    return worse_of(in_tolerances(x.value, y.value, next.value, options),
                    in_tolerances(x.derivatives, y.derivatives, next.derivatives, options) * (1 / derivative_slack));
}

/// Disturbs first derivatives by a thousandth of the tolerance, differently at each `step`. A mode that has died away,
/// or that symmetry leaves out, is then still there to show a step that is unstable for it. The backward sweep would
/// multiply its rounding errors by that instability. No result reads a jet's derivatives, so none is changed.
template <class T>
void disturb(std::span<T> derivatives, Index step, const OdeOptions& options) {
    const double absolute = 1e-3 * options.absolute_tolerance;
    const double relative = std::max<double>(1e-3 * options.relative_tolerance, 2 * std::numeric_limits<T>::epsilon());
    auto key = static_cast<std::uint64_t>(step) << 32;
    for (T& x : derivatives) x += static_cast<T>((absolute + relative * std::abs(x)) * irregular(++key));
}

inline void disturb(RealJet& y, Index step, const OdeOptions& options) {
    disturb(std::span(y.derivatives), step, options);
}

inline void disturb(TensorJet& y, Index step, const OdeOptions& options) {
    if (y.derivatives.empty()) return;
    Tensor& first = y.derivatives.front();
    Tensor disturbed = duplicate(first);
    with_float_type(first.dtype(), [&]<class T>(T) {
        disturb(std::span(out<T>(disturbed), static_cast<std::size_t>(first.size())), step, options);
    });
    set_id(disturbed, id_of(first));
    first = std::move(disturbed);
}

inline const Tensor& state_tensor(const Tensor& y) { return y; }
inline Tensor state_tensor(const Reals& y) { return stack(y); }

inline const TensorJet& tensor_jet(const TensorJet& y) { return y; }
inline TensorJet tensor_jet(const RealJet& y) {
    TensorJet jet{stack(y.value)};
    if (!y.derivatives.empty()) jet.derivatives.push_back(tensor(y.derivatives, f64));
    return jet;
}

}  // namespace ebb::detail
