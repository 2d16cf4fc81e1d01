#pragma once

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// What a layer applies to its result: a function such as `relu` or `tanh`, a lambda without captures, or null for
/// none. It knows whether it is one of ebb's elementwise functions, which a layer can apply in its own pass.
class Activation {
public:
    using Pointer = Tensor (*)(const Tensor&);

    Activation() = default;
    Activation(Pointer function);
    template <std::invocable<const Tensor&> F>
    requires(!std::same_as<F, Activation> && std::is_convertible_v<F, Pointer>) Activation(const F& lambda)
        : Activation(static_cast<Pointer>(lambda)) {}

    /// It must not be null.
    Tensor operator()(const Tensor& x) const { return function_(x); }
    operator Pointer() const { return function_; }

    /// Which elementwise function it is, if any.
    std::optional<detail::Function> elementwise() const { return elementwise_; }

private:
    Pointer function_ = nullptr;
    std::optional<detail::Function> elementwise_;
};

}  // namespace ebb
