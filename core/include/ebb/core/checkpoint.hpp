#pragma once

#include <memory>
#include <variant>

#include "ebb/core/detail/transforms/inputs.hpp"

namespace ebb {

namespace detail {

using TensorOrReal = std::variant<Tensor, Real>;

/// A function with its arguments, to be run more than once.
class Recomputable : public Pooled {
public:
    /// Gives what stands for each tensor and `Real` among the arguments, in order.
    using Substitute = FunctionRef<TensorOrReal(const TensorOrReal&)>;

    virtual ~Recomputable() = default;
    virtual TensorOrReal run(Substitute substitute) const = 0;
};

/// Runs `work` without recording it, and records one node that will run it again.
TensorOrReal run_checkpointed(std::unique_ptr<const Recomputable> work);

template <class F, class Result, class... Arguments>
class BoundCall final : public Recomputable {
public:
    explicit BoundCall(std::shared_ptr<const F> f, const Arguments&... arguments)
        : f_(std::move(f)), arguments_(arguments...) {}

    TensorOrReal run(Substitute substitute) const override {
        const auto given = [&]<class T>(const T& argument) -> decltype(auto) {
            if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Real>) {
                return T(std::get<T>(substitute(argument)));
            } else {
                return argument;
            }
        };
        // Braces, because they evaluate in order.
        const auto all = [&](const auto&... kept) { return std::tuple<decltype(given(kept))...>{given(kept)...}; };
        const auto substituted = std::apply(all, arguments_);
        return Result(std::apply(*f_, substituted));
    }

private:
    std::shared_ptr<const F> f_;
    std::tuple<Arguments...> arguments_;
};

template <class T>
using Kept = std::conditional_t<std::derived_from<T, Real>, Real, std::decay_t<const T>>;

}  // namespace detail

/// `checkpoint(f)(arguments...)` is `f(arguments...)`, a `Real` or a tensor, but the tape keeps only the arguments and
/// the backward pass runs `f` again. That run sees the same `Param`s, `State`s and draws of `default_rng()`, and leaves
/// them all as it found them. `f` and the arguments are copied; what `f` refers to must last until the backward pass.
///
/// Throws if `f` uses a tracked value that is neither a tensor or `Real` argument nor in a `Param`, if the loss
/// computes with a tracked value that `f` handed out other than as its result, or if the second run gives another
/// result. Under a nested gradient or the NaN check, it simply calls `f`.
template <class F>
auto checkpoint(F f) {
    std::shared_ptr<const F> shared = std::allocate_shared<F>(detail::PoolAllocator<F>{}, std::move(f));
    return [shared = std::move(shared)]<class... Arguments>(const Arguments&... arguments) {
        using Given = std::remove_cvref_t<std::invoke_result_t<const F&, const detail::Kept<Arguments>&...>>;
        using Result = std::conditional_t<detail::Scalar<Given>, Real, Tensor>;
        if (detail::recorder.call == nullptr || detail::is_nested()) {
            return Result((*shared)(static_cast<const detail::Kept<Arguments>&>(arguments)...));
        }
        using Bound = detail::BoundCall<F, Result, detail::Kept<Arguments>...>;
        return Result(std::get<Result>(detail::run_checkpointed(std::make_unique<Bound>(shared, arguments...))));
    };
}

}  // namespace ebb
