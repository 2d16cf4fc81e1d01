#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/transforms/inputs.hpp"
#include "ebb/core/math.hpp"

namespace ebb {

struct CustomRuleOptions {
    /// Makes a second derivative throw. Set it if the rule uses numbers that `f` has put aside for it. That a rule
    /// takes `double`s, or reads its arguments through `value` or `data`, is seen without it.
    bool first_order_only = false;
};

namespace detail {

/// A copy of `name` that lives for ever.
const char* intern(std::string_view name);

[[noreturn]] void captured_by_custom_function(const char* name);

/// Throws unless `adjoint` has the shape and dtype of argument `k`.
void require_adjoint_like(const char* name, std::size_t k, const Tensor& adjoint, const Tensor& argument);
inline void require_adjoint_like(const char*, std::size_t, const Real&, const Real&) {}

template <class T>
using RealOrTensor = std::conditional_t<Scalar<std::remove_cvref_t<T>>, Real, Tensor>;

inline double unlinked(const Real& x) { return primal(x); }
inline Tensor unlinked(const Tensor& x) { return stop_gradient(x); }

/// 1, as a function of `operands` that throws when it is differentiated.
template <class... Operands>
Real no_second_derivative(const char* name, const Operands&... operands) {
    return detail::apply(NoSecondDerivative{name}, operands...);
}

/// Its first input, tracked if any input is.
struct Tie : HandOn {
    const char* name;

    auto result(const auto& first, const auto&...) const { return stop_gradient(first); }
};

template <class T>
auto as_tuple(T adjoints) {
    if constexpr (requires { std::tuple_size<T>::value; }) {
        return adjoints;
    } else {
        return std::tuple<T>(std::move(adjoints));
    }
}

template <class Rule>
struct NamedRule {
    template <class Y, class... Xs>
    void operator()(Backward& back, const Y& dy, const Y& y, const Xs&... xs) const {
        // The rule is given an adjoint that is tracked if anything is. So a result that is not has left the tape.
        const Y seed = detail::apply(Tie{{}, name}, dy, xs...);

        if constexpr (std::is_invocable_v<const Rule&, const Y&, const Y&, const Xs&...>) {
            const Id read_before = std::exchange(recorder.ids_read, 0);
            auto adjoints = rule(std::as_const(seed), y, xs...);
            // What is computed from raw numbers is a constant to the tape, so the rule's own derivative would be wrong.
            const bool read_numbers = std::exchange(recorder.ids_read, read_before) >= first_tape_id;
            const Real guard = read_numbers || options.first_order_only ? no_second_derivative(name, xs...) : 1;
            hand_on(back, std::move(adjoints), guard, seed, xs...);
        } else if constexpr (std::is_same_v<Y, Tensor>) {
            hand_on(back, rule(std::as_const(seed), unlinked(y), unlinked(xs)...), no_second_derivative(name, xs...),
                    seed, xs...);
        } else if (is_tracked(seed)) {
            // A rule is linear in its adjoint, which is all that `jvp` differentiates.
            hand_on(back, rule(1.0, unlinked(y), unlinked(xs)...), seed * no_second_derivative(name, xs...), Real(1),
                    xs...);
        } else {
            hand_on(back, rule(value(seed), unlinked(y), unlinked(xs)...), 1, seed, xs...);
        }
    }

    /// Sends each of `given`, which the rule made from `seed`, times `factor` to its argument.
    template <class Given, class Y, class... Xs>
    void hand_on(Backward& back, Given given, const Real& factor, const Y& seed, const Xs&... xs) const {
        auto adjoints = as_tuple(std::move(given));
        static_assert(std::tuple_size_v<decltype(adjoints)> == sizeof...(Xs),
                      "a custom rule returns one adjoint for each argument, in a tuple if there are several");
        std::size_t k = 0;
        const auto send = [&]<class Adjoint, class X>(Adjoint& result, const X& x) {
            if constexpr (!std::is_same_v<Adjoint, std::nullopt_t>) {
                if (!back.needs(k)) return;
                X adjoint = std::move(result);
                require_adjoint_like(name, k, adjoint, x);
                if (is_tracked(seed) && !is_tracked(adjoint)) adjoint = adjoint * no_second_derivative(name, seed);
                if (is_tracked(factor)) adjoint = strong_product(adjoint, factor);
                back.add(k, std::move(adjoint));
            }
        };
        std::apply([&](auto&... result) { ((send(result, xs), ++k), ...); }, adjoints);
    }

    const char* name;
    Rule rule;
    CustomRuleOptions options;
};

template <class F, class Rule, class... Xs>
struct CustomOp {
    using Y = RealOrTensor<decltype(std::declval<const F&>()(unlinked(std::declval<const Xs&>())...))>;

    const char* name;
    const F* f;  ///< Valid only until the op has run.
    std::shared_ptr<const NamedRule<Rule>> rule;
    std::tuple<Y, Xs...> saved = {};

    Y result(const Xs&... xs) const {
        Y y = (*f)(unlinked(xs)...);
        if (is_tracked(y)) captured_by_custom_function(name);
        return y;
    }
    void save(Needs, const Y& y, const Xs&... xs) { saved = {y, xs...}; }
    void backward(Backward& back, const Y& dy) const {
        std::apply([&](const auto&... kept) { (*rule)(back, dy, kept...); }, saved);
    }
};

}  // namespace detail

/// The function `f`, differentiated by `rule` instead of by its steps:
///
///     auto cube = custom_rule("cube", [](double x) { return x * x * x; },
///                             [](Real dy, Real y, Real x) { return dy * 3 * x * x; });
///
/// It takes `Real`s and tensors, and returns one. `f` gets them as doubles and constant tensors; it throws if its
/// result depends on any other tracked value. `rule(dy, y, arguments...)` returns the adjoint of the argument, or a
/// tuple with one for each, in which `std::nullopt` stands for zero. An adjoint unlike its argument in shape or dtype
/// throws. A rule written with `Real`s and ops nests to any order. If it takes `double`s or reads raw numbers, a
/// second derivative throws and says `name`.
template <class F, class Rule>
auto custom_rule(std::string_view name, F f, Rule rule, CustomRuleOptions options = {}) {
    using Named = detail::NamedRule<Rule>;
    std::shared_ptr<const Named> named = std::allocate_shared<Named>(
        detail::PoolAllocator<Named>{}, Named{detail::intern(name), std::move(rule), options});
    return [f = std::move(f), named = std::move(named)]<class... Arguments>(const Arguments&... arguments) {
        using Op = detail::CustomOp<F, Rule, detail::RealOrTensor<Arguments>...>;
        return detail::apply(Op{named->name, &f, named}, detail::RealOrTensor<Arguments>(arguments)...);
    };
}

}  // namespace ebb
