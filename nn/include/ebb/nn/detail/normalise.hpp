#pragma once

// The ops behind the normalisation layers. The caller checks shapes and dtypes. A weight or a bias may be null.

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// Normalises each run of `length` elements, then applies a weight and a bias of that many.
/// Unless `centred`, the mean is taken to be zero.
Tensor normalise_rows(const Tensor& x, Index length, bool centred, double epsilon, const Tensor* weight,
                      const Tensor* bias);

/// One element for each channel.
struct Moments {
    Tensor mean, variance;
};

/// Normalises each channel of [batch, channels, ...], then applies its weight and bias.
/// If `measure`, it writes the batch's `moments` and uses those; otherwise they are given, as constants.
Tensor normalise_channels(const Tensor& x, Moments& moments, bool measure, double epsilon, const Tensor* weight,
                          const Tensor* bias);

/// Normalises each of `groups` groups of channels in each sample, then applies each channel's weight and bias.
/// Unless it is null, `moments` gets an element for each group of each sample.
Tensor normalise_groups(const char* name, const Tensor& x, Index groups, Moments* moments, double epsilon,
                        const Tensor* weight, const Tensor* bias);

}  // namespace ebb::detail
