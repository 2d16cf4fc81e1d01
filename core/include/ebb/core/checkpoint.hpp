#pragma once

#include <array>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "ebb/core/detail/transforms/inputs.hpp"
#include "ebb/core/indexing.hpp"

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

/// A tensor or a `Real`, or a vector, array, tuple or pair with one in it at some depth.
template <class T>
inline constexpr bool has_values = std::is_same_v<T, Tensor> || std::is_same_v<T, Real>;
template <class T, class Allocator>
inline constexpr bool has_values<std::vector<T, Allocator>> = has_values<T>;
template <class T, std::size_t size>
inline constexpr bool has_values<std::array<T, size>> = has_values<T>;
template <class... Ts>
inline constexpr bool has_values<std::tuple<Ts...>> = (has_values<Ts> || ...);
template <class A, class B>
inline constexpr bool has_values<std::pair<A, B>> = has_values<A> || has_values<B>;

/// Calls `visit` on each of those tensors and `Real`s, in order.
template <class T, class Visit>
void for_each_value(T& x, const Visit& visit) {
    if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Real>) {
        visit(x);
    } else if constexpr (has_values<T> && requires { x.begin(); }) {
        for (auto& element : x) for_each_value(element, visit);
    } else if constexpr (has_values<T>) {
        std::apply([&](auto&... parts) { (for_each_value(parts, visit), ...); }, x);
    }
}

template <class F, class Result, class... Arguments>
class BoundCall final : public Recomputable {
public:
    explicit BoundCall(F f, const Arguments&... arguments) : f_(std::move(f)), arguments_(arguments...) {}

    TensorOrReal run(Substitute substitute) const override {
        const auto given = [&]<class T>(const T& argument) -> decltype(auto) {
            if constexpr (has_values<T>) {
                T copy = argument;
                for_each_value(copy, [&]<class X>(X& x) { x = std::get<X>(substitute(x)); });
                return copy;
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
    F f_;
    std::tuple<Arguments...> arguments_;
};

template <class Result, class F, class... Arguments>
Result call_checkpointed(F pointer, const Arguments&... arguments) {
    using Bound = BoundCall<F, Result, Arguments...>;
    return std::get<Result>(run_checkpointed(std::make_unique<Bound>(std::move(pointer), arguments...)));
}

/// A node has one result, so several travel as one vector of their floating-point elements. `unpack_into` gives the
/// next part of `packed` to a value of the same shape, and moves `offset` on.
Tensor pack(std::span<const TensorOrReal> values);
void unpack_into(Tensor& value, const Tensor& packed, Index& offset);
inline void unpack_into(Real& value, const Tensor& packed, Index& offset) { value = packed[offset++]; }

template <class Results, class F, class... Arguments>
Results call_checkpointed_for_several(const std::shared_ptr<const F>& f, const Arguments&... arguments) {
    struct Packing {
        Tensor operator()(const Arguments&... given) const {
            Results results = (*function)(given...);
            PoolVector<TensorOrReal> values;
            for_each_value(results, [&](const auto& x) { values.emplace_back(x); });
            if (first != nullptr) *std::exchange(first, nullptr) = std::move(results);
            return pack(values);
        }

        std::shared_ptr<const F> function;
        mutable std::optional<Results>* first;  ///< Takes the results of the first run, for their shapes.
    };
    std::optional<Results> results;
    const auto packed = call_checkpointed<Tensor>(std::optional(Packing{f, &results}), arguments...);
    Index offset = 0;
    for_each_value(*results, [&](auto& x) { unpack_into(x, packed, offset); });
    return std::move(*results);
}

template <class T>
using Kept = std::conditional_t<std::derived_from<T, Real>, Real, std::decay_t<const T>>;

}  // namespace detail

/// `checkpoint(f)(arguments...)` is `f(arguments...)`, but the tape keeps only the arguments and
/// the backward pass runs `f` again. That run sees the same `Param`s, `State`s and draws of `default_rng()`, and leaves
/// them all as it found them. `f` and the arguments are copied; what `f` refers to must last until the backward pass.
/// The result is a `Real`, a tensor, or a vector, array, tuple or pair of those, and so may each argument be.
///
/// Throws if `f` uses a tracked value that is neither in such an argument nor in a `Param`, if the loss
/// computes with a tracked value that `f` handed out other than as its result, or if the second run gives another
/// result. Under a nested gradient or the NaN check, it simply calls `f`.
template <class F>
auto checkpoint(F f) {
    std::shared_ptr<const F> shared = std::allocate_shared<F>(detail::PoolAllocator<F>{}, std::move(f));
    return [shared = std::move(shared)]<class... Arguments>(const Arguments&... arguments) {
        using Given = std::remove_cvref_t<std::invoke_result_t<const F&, const detail::Kept<Arguments>&...>>;
        constexpr bool several = detail::has_values<Given> && !detail::Scalar<Given> && !std::is_same_v<Given, Tensor>;
        using Result = std::conditional_t<several, Given, std::conditional_t<detail::Scalar<Given>, Real, Tensor>>;
        if (detail::recorder.call == nullptr || detail::is_nested()) {
            return Result((*shared)(static_cast<const detail::Kept<Arguments>&>(arguments)...));
        }
        if constexpr (several) {
            return detail::call_checkpointed_for_several<Result>(
                shared, static_cast<const detail::Kept<Arguments>&>(arguments)...);
        } else {
            return detail::call_checkpointed<Result>(shared, static_cast<const detail::Kept<Arguments>&>(arguments)...);
        }
    };
}

}  // namespace ebb
