#pragma once

#include "ebb/core/detail/base/thresholds.hpp"
#include "kernels/dropout.hpp"

namespace ebb::detail {

struct AttentionSizes {
    Index batch, heads, key_heads, queries, keys, width, value_width;

    /// One query would fill one lane of a tile. So it is taken with the others of its key head, a lane for each key.
    [[gnu::always_inline]] bool has_one_query() const { return queries == 1 && keys != 0; }
};

/// A matrix for each sample and head, whose rows are contiguous. It is absent if `data` is null.
template <class T>
struct HeadMatrices {
    T* data = nullptr;
    Index sample_stride = 0, head_stride = 0, row_stride = 0;

    [[gnu::always_inline]] T* at(Index sample, Index head, Index row) const {
        return data + sample * sample_stride + head * head_stride + row * row_stride;
    }
};

/// One call of attention. Masks, like the scores in the kernels, have a row for each key and a column for each query.
template <class T>
struct AttentionProblem : AttentionSizes {
    HeadMatrices<const T> q, k, v;
    HeadMatrices<const std::uint8_t> allowed;
    HeadMatrices<const T> bias;
    bool mask_has_columns;  ///< Otherwise each of its rows is one entry, for all queries.
    bool causal;
    T scale;
    HashedMask dropout;  ///< Over [batch, heads, keys, queries].
    decltype(DropoutKernels<T>::apply) drop;
    Index tile_queries = thresholds.attention_queries, tile_keys = thresholds.attention_keys;

    [[gnu::always_inline]] Index query_tiles() const { return (queries + tile_queries - 1) / tile_queries; }
    [[gnu::always_inline]] Index forward_tasks() const {
        return batch * (has_one_query() ? key_heads : heads * query_tiles());
    }
};

/// What the backward pass adds to. Any may be absent. With one query, it overwrites the keys' and the values'.
template <class T>
struct AttentionAdjoints {
    HeadMatrices<T> q, k, v, bias;
};

/// `statistics` is [batch, heads, 2, queries]: what each query's softmax subtracts, and what it then multiplies by.
/// With one query it is the weights themselves, [batch, heads, keys], which are few beside the keys.
template <class T>
struct AttentionKernels {
    /// Computes the tasks [begin, end) of `forward_tasks()`.
    void (*forward)(const AttentionProblem<T>& problem, HeadMatrices<T> y, T* statistics, Index begin, Index end);
    /// Likewise, of batch * key_heads. Only the bias's adjoint is shared between tasks.
    void (*backward)(const AttentionProblem<T>& problem, HeadMatrices<const T> y, const T* statistics,
                     HeadMatrices<const T> dy, const AttentionAdjoints<T>& adjoints, Index begin, Index end);
};

}  // namespace ebb::detail
