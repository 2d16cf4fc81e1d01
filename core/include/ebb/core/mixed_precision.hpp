#pragma once

#include "ebb/core/detail/ops/rounding.hpp"
#include "ebb/core/instruction_set.hpp"
#include "ebb/core/tree.hpp"

namespace ebb {

/// What `mixed_precision` returns. Around a tree it is a tree with the same paths.
template <class F>
class InMixedPrecision {
public:
    explicit InMixedPrecision(F f) : f_(std::move(f)) {}

    template <class... Arguments>
    std::invoke_result_t<const F&, Arguments...> operator()(Arguments&&... arguments) const {
        const detail::MixedPrecision scope(detail::rounds_to_bf16());
        return f_(std::forward<Arguments>(arguments)...);
    }
    template <class... Arguments>
    std::invoke_result_t<F&, Arguments...> operator()(Arguments&&... arguments) {
        const detail::MixedPrecision scope(detail::rounds_to_bf16());
        return f_(std::forward<Arguments>(arguments)...);
    }

    void ebb_walk(detail::Visitor& visitor) requires detail::Tree<F> { detail::walk(f_, visitor); }

private:
    F f_;
};

/// `mixed_precision(f)(arguments...)` is `f(arguments...)`, but its large f32 products and convolutions, and their
/// backward passes, round their operands to bf16 and sum in f32. All else stays as it is: weights, gradients, losses,
/// and anything in f64. Unless `has_fast_bf16()`, nothing is rounded. `f` is a loss, a model or any callable, and is
/// copied. Other threads are not affected.
template <class F>
InMixedPrecision<F> mixed_precision(F f) {
    return InMixedPrecision<F>(std::move(f));
}

}  // namespace ebb
