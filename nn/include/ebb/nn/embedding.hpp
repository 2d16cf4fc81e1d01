#pragma once

#include "ebb/nn/initialisers.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

struct EmbeddingOptions {
    DType dtype = f32;
    Initialiser init = randn;
    Rng* rng = nullptr;  ///< Null draws from this thread's generator.
};

/// A table of `count` vectors, from i64 or u8 indices [...] to [..., width].
class Embedding : public detail::BuiltInLayer {
public:
    /// Throws unless both sizes are positive.
    Embedding(detail::AnyInteger count, detail::AnyInteger width, const EmbeddingOptions& options = {});

    /// From a given tensor, or from a `Param`, which is then tied. Throws unless it is a matrix.
    explicit Embedding(const detail::GivenParam& table);

    /// Throws, naming it, for an index outside the table.
    Tensor operator()(const Tensor& indices) const;

    std::string label() const;

    Param weight;  ///< [count, width]
    EBB_FIELDS(weight)
};

}  // namespace ebb
