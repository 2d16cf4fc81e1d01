#pragma once

#include <optional>

#include "ebb/nn/attention.hpp"
#include "ebb/nn/dense.hpp"
#include "ebb/nn/dropout.hpp"
#include "ebb/nn/normalisation.hpp"

namespace ebb {

/// What an attention layer takes besides its input.
struct AttentionContext {
    /// As for `attention`: [batch, heads, queries, keys], without the first axis for one sequence.
    std::optional<Tensor> mask{};
    /// `boolean` [batch, keys], or [keys]: true at real tokens. In both masks the keys include those in the cache.
    std::optional<Tensor> key_mask{};
    KeyValueCache* cache = nullptr;
};

struct MultiHeadAttentionOptions {
    bool causal = false;
    bool bias = true;
    double dropout = 0;   ///< Of the attention weights, in train mode.
    Index key_heads = 0;  ///< A divisor of the heads. By default, as many.
    bool rotary = false;  ///< Whether queries and keys get `rotary` positions.
    double rotary_base = 10'000;
    Index memory_width = 0;  ///< Of what it attends to. By default, the input's.
    DType dtype = f32;
    Rng* rng = nullptr;  ///< Null draws from this thread's generator.
};

/// Projects to queries, keys and values, applies `attention` to each head, and projects back.
/// It maps [batch, length, width], or [length, width], to the same shape.
class MultiHeadAttention : public detail::BuiltInLayer {
public:
    /// Throws unless the heads divide the width, and the key heads the heads.
    MultiHeadAttention(detail::AnyInteger width, detail::AnyInteger head_count,
                       const MultiHeadAttentionOptions& options = {});

    /// Attends to `x` itself, after whatever the cache holds; `x` is then added to the cache.
    /// Throws, with the cache as it was, for a wrong shape, dtype or mask, or another layer's or batch's cache, or
    /// one that was filled before the weights changed or outside the gradient call that tracks them.
    Tensor operator()(const Tensor& x, const AttentionContext& context = {}) const;

    /// Attends to `memory` [batch, any length, memory width]. A cache saves projecting the same memory again.
    /// Throws likewise, and for a layer with rotary positions.
    Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionContext& context = {}) const;

    std::string label() const;

    Index heads, key_heads;
    bool causal, rotary;
    double rotary_base, dropout;
    OptionalParam in_proj_weight;  ///< [queries, keys and values, width]...
    OptionalParam q_proj_weight, k_proj_weight,
        v_proj_weight;  ///< ...or its three parts, for a memory of another width.
    OptionalParam in_proj_bias;
    Dense out_proj;
    Mode mode;
    EBB_FIELDS(in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, out_proj, mode)

private:
    class Pass;
};

struct TransformerBlockOptions {
    bool causal = false;
    bool bias = true;     ///< In the projections, the dense layers and the norms.
    double dropout = 0;   ///< Of the attention weights, the hidden layer and both branches' results, in train mode.
    Index key_heads = 0;  ///< This and the next two are as for `MultiHeadAttention`.
    bool rotary = false;
    double rotary_base = 10'000;
    /// Whether each norm comes before its branch, as it does by default, rather than after the sum, as in PyTorch's
    /// default. A `state_dict` cannot tell, so `load` throws for another program's file unless this is stated.
    std::optional<bool> norm_first{};
    double epsilon = 1e-5;  ///< Of the norms.
    DType dtype = f32;
    Rng* rng = nullptr;  ///< Null draws from this thread's generator.
};

namespace detail {

/// A `bool` that is true unless it has been stated, and tells `load` whether it has.
class NormFirst {
public:
    NormFirst(bool stated) : stated_(stated) {}
    explicit NormFirst(std::optional<bool> stated) : stated_(stated) {}

    operator bool() const { return stated_.value_or(true); }

    void ebb_walk(Visitor& visitor) const;

private:
    std::optional<bool> stated_;
};

}  // namespace detail

/// Self-attention and then a network with one hidden layer, each with a norm and a residual connection.
class TransformerBlock : public detail::BuiltInLayer {
public:
    /// The activation is `relu` unless one is given. Throws as `MultiHeadAttention` does.
    TransformerBlock(detail::AnyInteger width, detail::AnyInteger heads, detail::AnyInteger hidden,
                     const TransformerBlockOptions& options = {});
    TransformerBlock(detail::AnyInteger width, detail::AnyInteger heads, detail::AnyInteger hidden,
                     Activation activation, const TransformerBlockOptions& options = {});

    /// Takes, gives and throws what `MultiHeadAttention` does.
    Tensor operator()(const Tensor& x, const AttentionContext& context = {}) const;

    std::string label() const;

    detail::NormFirst norm_first;
    MultiHeadAttention self_attn;
    Dense linear1, linear2;
    LayerNorm norm1, norm2;
    Dropout dropout;
    EBB_FIELDS(self_attn, linear1, linear2, norm1, norm2, dropout, norm_first)
};

}  // namespace ebb
