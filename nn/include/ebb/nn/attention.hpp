#pragma once

#include <optional>

#include "ebb/core/random.hpp"

namespace ebb {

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
};

/// softmax(scale q k^T + mask) v, in memory linear in the lengths. `q` is [batch, heads, queries, width], `k` is
/// [batch, key heads, keys, width] and `v` [batch, key heads, keys, any width]; all three may lack the second axis, or
/// the first two. With fewer key heads, each serves a run of query heads. A query that sees no key gives zeros.
/// Throws, naming the shapes, unless they fit and share the dtype f32 or f64.
[[nodiscard]] Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

}  // namespace ebb
