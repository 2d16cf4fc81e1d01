#pragma once

#include "ebb/nn/adapter.hpp"
#include "ebb/nn/initialisers.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

struct DenseOptions {
    bool bias = true;
    DType dtype = f32;
    Initialiser init = glorot_uniform;  ///< For the weight. The bias starts at zero.
    Rng* rng = nullptr;                 ///< Null draws from this thread's generator.
};

/// activation(x weight^T + bias), from [..., in] to [..., out].
class Dense : public detail::BuiltInLayer {
public:
    /// A layer without weights, to be assigned another.
    Dense() = default;

    /// Throws unless both sizes are positive.
    Dense(detail::AnyInteger in, detail::AnyInteger out, const DenseOptions& options = {});
    Dense(detail::AnyInteger in, detail::AnyInteger out, Activation function, const DenseOptions& options = {});

    /// From given tensors, which may be tracked, or from `Param`s, which are then tied.
    /// Throws unless they are [out, in] and [out], of one dtype.
    Dense(const detail::GivenParam& weights, const detail::GivenParam& biases, Activation function = nullptr);
    explicit Dense(const detail::GivenParam& weights, Activation function = nullptr);

    /// Throws, naming the layer and both shapes, unless `x` is [..., in] in the weight's dtype.
    /// A frozen weight or bias may be bf16, which counts as f32.
    Tensor operator()(const Tensor& x) const { return apply(x, activation); }

    std::string label() const;

    Param weight;        ///< [out, in]
    OptionalParam bias;  ///< [out]
    Activation activation = nullptr;
    OptionalLora lora;  ///< From `add_lora`.
    EBB_FIELDS(weight, bias, lora)

    /// next(layer(x)) in one pass where it can be, for a `Chain`.
    Tensor ebb_call_then(const Tensor& x, Activation next) const {
        return activation == nullptr ? apply(x, next) : next(apply(x, activation));
    }

private:
    Tensor apply(const Tensor& x, Activation function) const;
    Tensor apply_adapted(const Tensor& x, Activation function) const;
    void require_weights() const;
};

}  // namespace ebb
