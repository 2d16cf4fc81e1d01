#pragma once

// A law as a table of functions, for the code that works on tensors and is the same for every law.

#include <span>
#include <utility>

#include "ebb/prob/law.hpp"

namespace ebb::detail {

/// A value and its parameters.
inline constexpr std::size_t max_operands = 4;

template <class T>
using PerOperand = std::array<T, max_operands>;

/// The work of one kernel call. Operand 0 is the value.
struct Batch {
    enum class Wanted : unsigned char { density, slope, all_partials, curvatures };

    Index count = 0;
    Wanted wanted = Wanted::density;
    PerOperand<const double*> operands{};
    PerOperand<bool> varies{};       ///< An operand has `count` elements, or else one.
    double* pointwise = nullptr;     ///< Where to write each log-density, if anywhere.
    PerOperand<double*> partials{};  ///< Likewise each partial.

    /// For `curvatures`, the partials are those of a weight times the partial in operand `row`. There is no density.
    const double* weights = nullptr;
    bool weights_vary = false;
    unsigned char row = 0;
};

/// What a kernel sums over its elements.
struct Totals {
    double log_density = 0;
    PerOperand<double> partials{};
};

struct Family {
    const char* name;
    bool discrete;
    Real (*formula)(const Real* operands);
    Totals (*kernel)(const Batch& batch);  ///< Null for a law without partials.
    bool has_curvatures = false;
};

/// Where a law's `curvatures` have the derivative in operands `j` and `k`.
[[gnu::always_inline]] constexpr std::size_t curvature_at(std::size_t j, std::size_t k) {
    return j < k ? k * (k + 1) / 2 + j : j * (j + 1) / 2 + k;
}

template <class Law>
inline constexpr std::size_t arity = Law::parameters.size();

/// `f(element(0), ... element(count - 1))`, with the positions as compile-time constants.
template <std::size_t count, class F, class Element>
[[gnu::always_inline]] inline decltype(auto) spread(const F& f, const Element& element) {
    return [&]<std::size_t... k>(std::index_sequence<k...>) __attribute__((always_inline))->decltype(auto) {
        return f(element(std::integral_constant<std::size_t, k>{})...);
    }
    (std::make_index_sequence<count>{});
}

template <class Law, class... Parameters>
auto is_outside(const auto& x, const Parameters&... parameters) {
    using laws::abs, laws::floor;
    const auto range = Law::support(parameters...);
    const auto infinite = abs(x) > std::numeric_limits<double>::max();
    const auto beyond = (x < range.lower) | (x > range.upper) | infinite;
    if constexpr (decltype(range)::discrete) {
        const auto fractional = floor(x) < x;
        return beyond | fractional;
    } else {
        return beyond;
    }
}

template <class Law, std::size_t... k>
auto range_of(std::index_sequence<k...>) -> decltype(Law::support(static_cast<double>(k)...));
template <class Law>
inline constexpr bool is_discrete = decltype(range_of<Law>(std::make_index_sequence<arity<Law>>{}))::discrete;

template <class Law, std::size_t... k>
auto partials_of(std::index_sequence<k...>) -> decltype(Law::partials(0.0, static_cast<double>(k)...));
template <class Law>
concept HasPartials = requires {
    partials_of<Law>(std::make_index_sequence<arity<Law>>{});
};

template <class Law, std::size_t... k>
auto curvatures_of(std::index_sequence<k...>) -> decltype(Law::curvatures(0.0, static_cast<double>(k)...));
template <class Law>
concept HasCurvatures = requires {
    curvatures_of<Law>(std::make_index_sequence<arity<Law>>{});
};

/// The log-density for any `x`, in the support or not.
template <class Law, class T>
T log_density_at(const T& x, const auto&... parameters) {
    using laws::where;
    return where(is_outside<Law>(x, parameters...), -infinity, Law::log_density(x, parameters...));
}

/// `f` of the parameters among the `operands`, with counts as constants.
template <class Law>
auto with_parameters(const auto& f, const Real* operands) {
    return spread<arity<Law>>(f, [&](std::size_t k) {
        return Law::parameters[k].domain == Domain::count ? stop_gradient(operands[k + 1]) : operands[k + 1];
    });
}

/// The log-density in ordinary differentiable arithmetic.
template <class Law>
Real formula(const Real* operands) {
    const auto evaluate = [&](const auto&... parameters) -> Real {
        if (log_density_at<Law>(primal(operands[0]), primal(parameters)...) == -infinity) return -infinity;
        return Law::log_density(is_discrete<Law> ? stop_gradient(operands[0]) : operands[0], parameters...);
    };
    return with_parameters<Law>(evaluate, operands);
}

/// The logarithm of the probability of `side`. Where that is 0 or 1, it is a constant.
Real log_chance_of(laws::Side side, const laws::Tail& tail);

/// The same for any `x`, in the support or not.
template <class Law>
Real tail_formula(laws::Side side, const Real* operands) {
    const auto evaluate = [&](const auto&... parameters) -> laws::Tail {
        const auto range = Law::support(value(parameters)...);
        const Real x = is_discrete<Law> ? std::floor(value(operands[0])) : operands[0];
        if (isnan(x)) return {side, x};
        if (x >= range.upper) return {laws::Side::upper, -infinity};
        if (is_discrete<Law> ? x < range.lower : x <= range.lower) return {laws::Side::lower, -infinity};
        return Law::tail(x, parameters...);
    };
    return log_chance_of(side, with_parameters<Law>(evaluate, operands));
}

/// The kernel of a user's law, which may branch, and so takes one element at a time.
template <class Law>
Totals scalar_kernel(const Batch& batch) {
    Totals totals;
    for (Index i = 0; i < batch.count; ++i) {
        const auto keep = [&](std::size_t k, double partial) {
            totals.partials[k] += partial;
            if (batch.partials[k] != nullptr) batch.partials[k][i] = partial;
        };
        const auto evaluate = [&](auto... operands) {
            if constexpr (HasCurvatures<Law>) {
                if (batch.wanted == Batch::Wanted::curvatures) {
                    const auto curvatures = Law::curvatures(operands...);
                    const double weight = batch.weights[batch.weights_vary ? i : 0];
                    for (std::size_t k = 0; k <= arity<Law>; ++k) {
                        keep(k, laws::times(weight, curvatures[curvature_at(batch.row, k)]));
                    }
                    return;
                }
            }
            const double density = log_density_at<Law>(operands...);
            totals.log_density += density;
            if (batch.pointwise != nullptr) batch.pointwise[i] = density;
            if (batch.wanted == Batch::Wanted::density) return;
            const auto partials = Law::partials(operands...);
            for (std::size_t k = 0; k <= arity<Law>; ++k) keep(k, density == -infinity ? 0 : partials[k]);
        };
        spread<arity<Law> + 1>(evaluate, [&](std::size_t k) { return batch.operands[k][batch.varies[k] ? i : 0]; });
    }
    return totals;
}

/// The base of the laws whose tables, with vectorised kernels, are compiled into the library.
struct BuiltIn {};

template <class Law>
const Family& built_in_family();

template <class Law>
const Family& family() {
    if constexpr (std::is_base_of_v<BuiltIn, Law>) {
        return built_in_family<Law>();
    } else if constexpr (HasPartials<Law>) {
        static constexpr Family table{Law::name, is_discrete<Law>, formula<Law>, scalar_kernel<Law>,
                                      HasCurvatures<Law>};
        return table;
    } else {
        static constexpr Family table{Law::name, is_discrete<Law>, formula<Law>, nullptr};
        return table;
    }
}

using Arguments = std::span<const Argument>;

Real summed_logpdf(const Family& family, const Tensor& x, Arguments parameters);
Real summed_logpdf(const Family& family, Real x, Arguments parameters);
Tensor pointwise_logpdf(const Family& family, const Tensor& x, Arguments parameters);

/// A `tail_formula` of each element.
Tensor pointwise_tail(const Family& family, Real (*formula)(laws::Side, const Real* operands), laws::Side side,
                      const Tensor& x, Arguments parameters);

/// The dtype of a result: f32 if some tensor is f32 and none f64, and else f64.
DType result_dtype(Arguments arguments);

/// The shape to which the arguments broadcast. Throws, naming `owner`, if there is none.
Shape common_shape(const char* owner, Arguments arguments);

/// Draws of `shape`, to which the parameters must broadcast.
Tensor draw_elements(const Family& family, double (*draw)(Rng&, const double* parameters), Arguments parameters,
                     const Shape& shape, Rng& rng);

}  // namespace ebb::detail
