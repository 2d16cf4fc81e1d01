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
    enum class Wanted : unsigned char { density, slope, all_partials };

    Index count = 0;
    Wanted wanted = Wanted::density;
    PerOperand<const double*> operands{};
    PerOperand<bool> varies{};       ///< An operand has `count` elements, or else one.
    double* pointwise = nullptr;     ///< Where to write each log-density, if anywhere.
    PerOperand<double*> partials{};  ///< Likewise each partial.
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
};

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

/// The log-density for any `x`, in the support or not.
template <class Law, class T>
T log_density_at(const T& x, const auto&... parameters) {
    using laws::where;
    return where(is_outside<Law>(x, parameters...), -infinity, Law::log_density(x, parameters...));
}

/// The log-density in ordinary differentiable arithmetic.
template <class Law>
Real formula(const Real* operands) {
    const auto evaluate = [&](const auto&... parameters) -> Real {
        if (log_density_at<Law>(value(operands[0]), value(parameters)...) == -infinity) return -infinity;
        return Law::log_density(is_discrete<Law> ? stop_gradient(operands[0]) : operands[0], parameters...);
    };
    return spread<arity<Law>>(evaluate, [&](std::size_t k) {
        return Law::parameters[k].domain == Domain::count ? stop_gradient(operands[k + 1]) : operands[k + 1];
    });
}

/// The kernel of a user's law, which may branch, and so takes one element at a time.
template <class Law>
Totals scalar_kernel(const Batch& batch) {
    Totals totals;
    for (Index i = 0; i < batch.count; ++i) {
        const auto evaluate = [&](auto... operands) {
            const double density = log_density_at<Law>(operands...);
            totals.log_density += density;
            if (batch.pointwise != nullptr) batch.pointwise[i] = density;
            if (batch.wanted == Batch::Wanted::density) return;
            const auto partials = Law::partials(operands...);
            for (std::size_t k = 0; k <= arity<Law>; ++k) {
                const double partial = density == -infinity ? 0 : partials[k];
                totals.partials[k] += partial;
                if (batch.partials[k] != nullptr) batch.partials[k][i] = partial;
            }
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
        static constexpr Family table{Law::name, is_discrete<Law>, formula<Law>, scalar_kernel<Law>};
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

/// The shape to which the arguments broadcast. Throws, naming `owner`, if there is none.
Shape common_shape(const char* owner, Arguments arguments);

/// Draws of `shape`, to which the parameters must broadcast.
Tensor draw_elements(const Family& family, double (*draw)(Rng&, const double* parameters), Arguments parameters,
                     const Shape& shape, Rng& rng);

}  // namespace ebb::detail
