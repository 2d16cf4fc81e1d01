#pragma once

// Positions in a sequence, as angles. Pair i of a vector's `width` elements turns by base^(-2 i / width) at each step.

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb {

struct RotaryOptions {
    Index start = 0;  ///< The first position.
    double base = 10'000;
    bool interleaved = false;  ///< Whether a pair is two neighbours, rather than an element of each half.
    /// [width / 2]: each pair's angle for one step, in place of the powers of `base`. It has no gradient.
    std::optional<Tensor> frequencies{};
    /// Whole numbers, in place of 0, 1, 2 and so on: [length], or [batch, length] for the first axis of `x`.
    /// `start` is added to them.
    std::optional<Tensor> positions{};
    Index heads = 1;  ///< The last axis holds this many vectors side by side, as a projection leaves them.
};

/// Turns the pairs of `x` [..., length, width], so that the product of two rows depends only on their distance.
/// Throws unless `x` is f32 or f64, its width is even, and the frequencies and positions fit it.
[[nodiscard]] Tensor rotary(const Tensor& x, const RotaryOptions& options = {});

struct SinusoidalOptions {
    Index start = 0;  ///< The first position.
    double base = 10'000;
    DType dtype = f32;
};

/// [length, width], to be added to embeddings: each pair's sine, then its cosine. Throws for a negative size.
Tensor sinusoidal_positions(Index length, Index width, const SinusoidalOptions& options = {});

}  // namespace ebb
