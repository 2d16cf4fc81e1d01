#include "ebb/nn/dense.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

Dense::Dense(AnyInteger in, AnyInteger out, const DenseOptions& options) : Dense(in, out, nullptr, options) {}

Dense::Dense(AnyInteger in, AnyInteger out, Activation function, const DenseOptions& options)
    : weight(initial_weight("Dense",
                            {positive("Dense", "output size", out.value), positive("Dense", "input size", in.value)},
                            options.dtype, options.init, options.rng)),
      activation(function) {
    if (options.bias) bias = Param(zeros({out}, options.dtype));
}

Dense::Dense(const GivenParam& weights, const GivenParam& biases, Activation function)
    : weight(weights), bias(biases), activation(function) {
    require_weights();
}

Dense::Dense(const GivenParam& weights, Activation function) : weight(weights), activation(function) {
    require_weights();
}

// The fields are public, so each call checks them again.
inline void Dense::require_weights() const {
    if (weight.rank() != 2 || weight.size() == 0) [[unlikely]] {
        layer_failed("Dense", identity(weight),
                     fmt::format("expected a weight of shape [out, in] with elements, got {}", weight.shape()));
    }
    if (!bias.has_value()) return;
    if (bias.rank() != 1 || bias.size() != weight.shape(0) || computed_as(bias.dtype()) != computed_as(weight.dtype()))
        [[unlikely]] {
        layer_failed("Dense", identity(weight),
                     fmt::format("expected a bias of {0} [{1}] for a weight of {0} {2}, got {3} {4}", weight.dtype(),
                                 weight.shape(0), weight.shape(), bias.dtype(), bias.shape()));
    }
}

Tensor Dense::apply(const Tensor& x, Activation function) const {
    require_weights();
    if (x.rank() == 0 || x.shape(-1) != weight.shape(1)) [[unlikely]] {
        wrong_input_shape(label(), identity(weight),
                          fmt::format("[..., {}] for its weight {}", weight.shape(1), weight.shape()), x);
    }
    if (x.dtype() != computed_as(weight.dtype())) [[unlikely]] {
        if (x.dtype() == bf16) return apply(cast(x, f32), function);
        wrong_input_dtype(label(), weight, x);
    }
    if (lora.has_value()) [[unlikely]] {
        return apply_adapted(x, function);
    }
    return affine(x, *Reading(weight), Reading(bias).get(), function);
}

[[gnu::noinline]] Tensor Dense::apply_adapted(const Tensor& x, Activation function) const {
    const Reading a(lora->a), b(lora->b);
    const Index rank = (*a).shape(0);
    const auto fits = [&](const Tensor& factor, const Shape& shape) {
        return factor.shape() == shape && computed_as(factor.dtype()) == x.dtype();
    };
    if (!fits(*a, {rank, weight.shape(1)}) || !fits(*b, {weight.shape(0), rank})) {
        layer_failed(label(), identity(weight),
                     fmt::format("expected an adapter of {} [rank, in] and [out, rank], got {} {} and {} {}", x.dtype(),
                                 (*a).dtype(), (*a).shape(), (*b).dtype(), (*b).shape()));
    }
    const Tensor change = affine(lora->scale * affine(x, *a, nullptr, nullptr), *b, nullptr, nullptr);
    Tensor y = affine(x, *Reading(weight), Reading(bias).get(), nullptr) + change;
    return function != nullptr ? function(y) : y;
}

std::string Dense::label() const {
    if (weight.rank() != 2) return "Dense{}";
    return fmt::format("Dense{{{}, {}{}{}}}", weight.shape(1), weight.shape(0),
                       label_options(activation, bias.has_value(), weight.dtype()),
                       lora.has_value() ? fmt::format(", lora {}", lora->a.shape(0)) : "");
}

}  // namespace ebb
