#pragma once

#include <array>
#include <optional>

#include "ebb/core/random.hpp"

namespace ebb {

namespace detail {
class AttentionCall;
}

/// The keys and values that one attention layer, or one use of `attention` in a model, has seen, so that it can be
/// given a sequence a few tokens at a time. Each needs its own. It is a value: a copy goes on by itself.
class KeyValueCache {
public:
    /// How many positions it holds.
    Index length() const { return length_; }

    /// Readies it for another sequence, batch size or layer.
    void clear() { *this = {}; }

private:
    friend class MultiHeadAttention;
    friend class detail::AttentionCall;
    void append(const Tensor& rows);

    Tensor rows_;  ///< [batch, room, keys and then values]
    Index length_ = 0;

    // What a layer filled it from...
    const void* layer_ = nullptr;
    std::array<Tensor, 4> weights_;
    std::optional<Tensor> memory_;  ///< In cross-attention.

    // ...or else the op.
    Shape sizes_;                   ///< [batch, key heads, width, value width]
    detail::Id gradient_call_ = 0;  ///< The one that was running, if any.
};

struct AttentionOptions {
    /// It has the axes of the scores, [batch, heads, queries, keys] less those that `q` lacks, and any may have length
    /// 1. If it is `boolean`, true means "attend". In the dtype of `q`, it is added to the scores, and is
    /// differentiable.
    std::optional<Tensor> mask{};
    /// `boolean` [batch, keys], or [keys] without a batch: true at real tokens, and false at padding.
    std::optional<Tensor> key_mask{};
    bool causal = false;            ///< The last query sees every key, and each before it one fewer.
    std::optional<double> scale{};  ///< Of the scores. By default 1 / sqrt(width).
    double dropout = 0;             ///< The share of the weights that is dropped, at every call.
    Rng* rng = nullptr;             ///< Null draws from this thread's generator.
    /// If it is given, the heads lie side by side, as a projection leaves them: `q` and the result are
    /// [batch, queries, heads * width], and `k` and `v` [batch, keys, key heads * width]. All may lack the batch.
    std::optional<Index> heads{};
    /// `k` and `v` are added to it, and the queries attend to all that it then holds. The masks cover those keys too.
    KeyValueCache* cache = nullptr;
};

/// softmax(scale q k^T + mask) v, in memory linear in the lengths. `q` is [batch, heads, queries, width], `k` is
/// [batch, key heads, keys, width] and `v` [batch, key heads, keys, any width]; all three may lack the second axis, or
/// the first two. With fewer key heads, each serves a run of query heads. A query that sees no key gives zeros.
/// Throws, naming the shapes, unless they fit and share the dtype f32 or f64. Throws too for a cache of other sizes,
/// and for tracked keys or values after some from outside this gradient call. The cache then stays as it was.
[[nodiscard]] Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

}  // namespace ebb
