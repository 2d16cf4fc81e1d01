#pragma once

// Reverse-mode derivatives. `f` is called once, with one argument for each one given here:
//
//     given                  f gets                  its gradient is
//     Tensor (f32 or f64)    Tensor                  a Tensor of that shape
//     a number, or a Real    Real                    a double, or a Real
//     a vector of those      std::vector<Real>       a vector of those
//     a tree                 that tree, const        a tree of the same type, with the same ties
//     Params                 nothing                 Grads
//
// With several arguments the gradients come as a tuple. These calls nest to any order. Inside another gradient call, a
// `double` result that depends on it throws, since the dependence would be lost.
//
// A call in a tree throws if `f` reaches none of its parameters, or has one only by way of a value that was computed
// before the call. A call in a `Params` also throws if `f` reads another trainable `Param` in place of one of those.

#include <memory>

#include "ebb/core/detail/transforms/inputs.hpp"

namespace ebb {

/// What `value_and_gradient` returns. It unpacks: `auto [loss, g] = ...`.
template <class Gradient>
struct ValueAndGradient {
    double value;
    Gradient gradient;
};

/// The gradient of `f`, which returns a `Real` or a tensor with one element.
template <class F, class... Arguments>
auto gradient(F&& f, const Arguments&... arguments) {
    detail::Call call("gradient");
    const detail::Inputs<Arguments...> inputs(call, arguments...);
    call.finish(detail::as_loss(inputs.run(f)));
    return inputs.gradients(call, call.gradient());
}

/// The same, with the value of `f`. To log more, return `std::tuple{loss, terms...}` and take `[loss, g, terms...]`.
/// The terms are not differentiated: a `Real` comes back as a double, and a tensor as a constant.
template <class F, class... Arguments>
auto value_and_gradient(F&& f, const Arguments&... arguments) {
    detail::Call call("value_and_gradient");
    const detail::Inputs<Arguments...> inputs(call, arguments...);
    using Gradient = decltype(inputs.gradients(call, call.gradient()));
    if constexpr (detail::HasTerms<decltype(inputs.run(f))>) {
        const auto output = inputs.run(f);
        auto terms = detail::plain_terms(output);
        const double loss = call.plain(call.finish(detail::as_loss(std::get<0>(output))));
        return std::tuple_cat(std::tuple<double, Gradient>(loss, inputs.gradients(call, call.gradient())),
                              std::move(terms));
    } else {
        const double loss = call.plain(call.finish(detail::as_loss(inputs.run(f))));
        return ValueAndGradient<Gradient>{loss, inputs.gradients(call, call.gradient())};
    }
}

namespace detail {

/// A finished call, with copies of its arguments so that it can outlive them.
template <class... Arguments>
struct KeptCall {
    explicit KeptCall(const Arguments&... given)
        : arguments(detail::copy_source(given)...),
          inputs(std::apply([&](const auto&... kept) { return Inputs<Arguments...>(call, kept...); }, arguments)) {}

    std::tuple<Arguments...> arguments;
    Call call{"pullback"};
    Inputs<Arguments...> inputs;
};

}  // namespace detail

/// `auto [y, back] = pullback(f, arguments...)`, where `f` returns a `Real` or a tensor. `back(dy)` gives the gradients
/// of sum(dy * y), any number of times and on any thread, at the values that the arguments had in this call.
/// It throws unless `dy` has the shape and dtype of `y`.
template <class F, class... Arguments>
auto pullback(F&& f, const Arguments&... arguments) {
    using Kept = detail::KeptCall<Arguments...>;
    auto kept = std::allocate_shared<Kept>(detail::PoolAllocator<Kept>{}, arguments...);
    auto y = kept->call.finish(kept->inputs.run(f));
    auto back = [kept](const decltype(y)& dy) { return kept->inputs.gradients(kept->call, kept->call.pull_back(dy)); };
    return std::pair{std::move(y), std::move(back)};
}

}  // namespace ebb
