#pragma once

#include <optional>

#include "ebb/nn/initialisers.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

struct EmbeddingOptions {
    DType dtype = f32;
    Initialiser init = randn;
    Rng* rng = nullptr;                    ///< Null draws from this thread's generator.
    std::optional<Index> padding_index{};  ///< A row that starts as zeros, and gets no gradient from being read.
    bool sparse = false;  ///< Optimisers step only the rows that were read: the others get no momentum and no decay.
};

/// A table of `count` vectors, from i64 or u8 indices [...] to [..., width].
/// Its gradient costs the rows that were read, and still reads as a whole tensor.
class Embedding : public detail::BuiltInLayer {
public:
    /// Throws unless both sizes are positive, and a padding index is a row.
    Embedding(detail::AnyInteger count, detail::AnyInteger width, const EmbeddingOptions& options = {});

    /// From a given tensor, or from a `Param`, which is then tied. Throws unless it is a matrix.
    /// Only `padding_index` and `sparse` count, and the padding row keeps its values.
    explicit Embedding(const detail::GivenParam& table, const EmbeddingOptions& options = {});

    /// Throws, naming it, for an index outside the table.
    Tensor operator()(const Tensor& indices) const;

    std::string label() const;

    Param weight;  ///< [count, width]
    EBB_FIELDS(weight)

private:
    /// Checks the weight, and marks it for optimisers.
    void prepare() const;

    std::optional<Index> padding_index_;
    bool sparse_;
};

}  // namespace ebb
