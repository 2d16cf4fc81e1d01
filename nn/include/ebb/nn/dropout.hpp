#pragma once

#include "ebb/core/random.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

/// In train mode, zeroes each element with probability `rate` and scales the rest by 1 / (1 - rate).
/// In eval mode it returns its input.
class Dropout : public detail::BuiltInLayer {
public:
    /// Throws unless 0 <= probability <= 1.
    explicit Dropout(double probability = 0.5);

    /// Takes one draw from the generator. The mask depends on nothing else, not even on the thread count.
    [[nodiscard]] Tensor operator()(const Tensor& x) const;
    [[nodiscard]] Tensor operator()(const Tensor& x, Rng& rng) const;

    std::string label() const;

    double rate;
    Mode mode;
    EBB_FIELDS(mode)
};

/// `Dropout` of whole channels: each of [batch, channels, ...] is zeroed or scaled as one, for each sample apart.
class ChannelDropout : public detail::BuiltInLayer {
public:
    /// Throws unless 0 <= probability <= 1.
    explicit ChannelDropout(double probability = 0.5);

    /// Throws for fewer than two axes.
    [[nodiscard]] Tensor operator()(const Tensor& x) const;
    [[nodiscard]] Tensor operator()(const Tensor& x, Rng& rng) const;

    std::string label() const;

    double rate;
    Mode mode;
    EBB_FIELDS(mode)
};

}  // namespace ebb
