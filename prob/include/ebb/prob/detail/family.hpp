#pragma once

// A family as a table of functions, for the code that works on tensors and is the same for every family.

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
    enum class Wanted : unsigned char { density, derivative, all_partials, curvatures };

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

struct FamilyTable {
    const char* name;
    bool discrete;
    Real (*formula)(const Real* operands);
    Totals (*kernel)(const Batch& batch);  ///< Null for a family without partials.
    bool has_curvatures = false;
};

/// Where a family's `curvatures` have the derivative in operands `j` and `k`.
[[gnu::always_inline]] constexpr std::size_t curvature_at(std::size_t j, std::size_t k) {
    return j < k ? k * (k + 1) / 2 + j : j * (j + 1) / 2 + k;
}

template <class Family>
inline constexpr std::size_t arity = Family::parameters.size();

/// `f(element(0), ... element(count - 1))`, with the positions as compile-time constants.
template <std::size_t count, class F, class Element>
[[gnu::always_inline]] inline decltype(auto) spread(const F& f, const Element& element) {
    return [&]<std::size_t... k>(std::index_sequence<k...>) __attribute__((always_inline))->decltype(auto) {
        return f(element(std::integral_constant<std::size_t, k>{})...);
    }
    (std::make_index_sequence<count>{});
}

template <class Family, class... Parameters>
auto is_outside(const auto& x, const Parameters&... parameters) {
    using laws::abs, laws::floor;
    const auto range = Family::support(parameters...);
    const auto infinite = abs(x) > std::numeric_limits<double>::max();
    const auto beyond = [&] {
        if constexpr (std::is_same_v<decltype(x), const double&>) {  // GCC 12 would compare x with an infinite bound
            return infinite || (range.lower > -infinity && x < range.lower) ||
                   (range.upper < infinity && x > range.upper);
        } else {
            return (x < range.lower) | (x > range.upper) | infinite;
        }
    }();
    if constexpr (decltype(range)::discrete) {
        const auto fractional = floor(x) < x;
        return beyond | fractional;
    } else {
        return beyond;
    }
}

template <class Family, std::size_t... k>
auto range_of(std::index_sequence<k...>) -> decltype(Family::support(static_cast<double>(k)...));
template <class Family>
inline constexpr bool is_discrete = decltype(range_of<Family>(std::make_index_sequence<arity<Family>>{}))::discrete;

template <class Family, std::size_t... k>
auto partials_of(std::index_sequence<k...>) -> decltype(Family::partials(0.0, static_cast<double>(k)...));
template <class Family>
concept HasPartials = requires {
    partials_of<Family>(std::make_index_sequence<arity<Family>>{});
};

template <class Family, std::size_t... k>
auto curvatures_of(std::index_sequence<k...>) -> decltype(Family::curvatures(0.0, static_cast<double>(k)...));
template <class Family>
concept HasCurvatures = requires {
    curvatures_of<Family>(std::make_index_sequence<arity<Family>>{});
};

/// The log-density for any `x`, in the support or not.
template <class Family, class T>
[[gnu::always_inline]] inline T log_density_at(const T& x, const auto&... parameters) {
    using laws::where;
    return where(is_outside<Family>(x, parameters...), -infinity, Family::log_density(x, parameters...));
}

/// `f` of the parameters among the `operands`, with counts as constants.
template <class Family>
auto with_parameters(const auto& f, const Real* operands) {
    return spread<arity<Family>>(f, [&](std::size_t k) {
        return Family::parameters[k].domain == Domain::count ? stop_gradient(operands[k + 1]) : operands[k + 1];
    });
}

/// The log-density in ordinary differentiable arithmetic.
template <class Family>
Real formula(const Real* operands) {
    const auto evaluate = [&](const auto&... parameters) -> Real {
        if (log_density_at<Family>(primal(operands[0]), primal(parameters)...) == -infinity) return -infinity;
        return Family::log_density(is_discrete<Family> ? stop_gradient(operands[0]) : operands[0], parameters...);
    };
    return with_parameters<Family>(evaluate, operands);
}

/// The logarithm of the probability of `side`. Where that is 0 or 1, it is a constant.
Real log_chance_of(laws::Side side, const laws::Tail& tail);

/// The same for any `x`, in the support or not.
template <class Family>
Real tail_formula(laws::Side side, const Real* operands) {
    const auto evaluate = [&](const auto&... parameters) -> laws::Tail {
        const auto range = Family::support(value(parameters)...);
        const Real x = is_discrete<Family> ? std::floor(value(operands[0])) : operands[0];
        if (isnan(x)) return {side, x};
        if (x >= range.upper) return {laws::Side::upper, -infinity};
        if (is_discrete<Family> ? x < range.lower : x <= range.lower) return {laws::Side::lower, -infinity};
        return Family::tail(x, parameters...);
    };
    return log_chance_of(side, with_parameters<Family>(evaluate, operands));
}

/// The kernel of a user's family, which may branch, and so takes one element at a time.
template <class Family>
Totals scalar_kernel(const Batch& batch) {
    Totals totals;
    for (Index i = 0; i < batch.count; ++i) {
        const auto keep = [&](std::size_t k, double partial) {
            totals.partials[k] += partial;
            if (batch.partials[k] != nullptr) batch.partials[k][i] = partial;
        };
        const auto evaluate = [&](auto... operands) {
            if constexpr (HasCurvatures<Family>) {
                if (batch.wanted == Batch::Wanted::curvatures) {
                    const auto curvatures = Family::curvatures(operands...);
                    const double weight = batch.weights[batch.weights_vary ? i : 0];
                    for (std::size_t k = 0; k <= arity<Family>; ++k) {
                        keep(k, laws::times(weight, curvatures[curvature_at(batch.row, k)]));
                    }
                    return;
                }
            }
            const double density = log_density_at<Family>(operands...);
            totals.log_density += density;
            if (batch.pointwise != nullptr) batch.pointwise[i] = density;
            if (batch.wanted == Batch::Wanted::density) return;
            const auto partials = Family::partials(operands...);
            for (std::size_t k = 0; k <= arity<Family>; ++k) keep(k, density == -infinity ? 0 : partials[k]);
        };
        spread<arity<Family> + 1>(evaluate, [&](std::size_t k) { return batch.operands[k][batch.varies[k] ? i : 0]; });
    }
    return totals;
}

/// The base of the families whose tables, with vectorised kernels, are compiled into the library.
struct BuiltIn {};

template <class Family>
const FamilyTable& built_in_family();

template <class Family>
const FamilyTable& family() {
    if constexpr (std::is_base_of_v<BuiltIn, Family>) {
        return built_in_family<Family>();
    } else if constexpr (HasPartials<Family>) {
        static constexpr FamilyTable table{Family::name, is_discrete<Family>, formula<Family>, scalar_kernel<Family>,
                                           HasCurvatures<Family>};
        return table;
    } else {
        static constexpr FamilyTable table{Family::name, is_discrete<Family>, formula<Family>, nullptr};
        return table;
    }
}

using Arguments = std::span<const Argument>;

Real summed_logpdf(const FamilyTable& family, const Tensor& x, Arguments parameters);
Real summed_logpdf(const FamilyTable& family, Real x, Arguments parameters);
Tensor pointwise_logpdf(const FamilyTable& family, const Tensor& x, Arguments parameters);

/// A `tail_formula` of each element.
Tensor pointwise_tail(const FamilyTable& family, Real (*formula)(laws::Side, const Real* operands), laws::Side side,
                      const Tensor& x, Arguments parameters);

/// The dtype of a result: f32 if some tensor is f32 and none f64, and else f64.
DType result_dtype(Arguments arguments);

/// The shape to which the arguments broadcast. Throws, naming `owner`, if there is none.
Shape common_shape(const char* owner, Arguments arguments);

/// Draws of `shape`, to which the parameters must broadcast.
Tensor draw_elements(const FamilyTable& family, double (*draw)(Rng&, const double* parameters), Arguments parameters,
                     const Shape& shape, Rng& rng);

}  // namespace ebb::detail
