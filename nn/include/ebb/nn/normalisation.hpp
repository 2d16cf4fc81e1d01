#pragma once

#include "ebb/nn/detail/sizes.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

struct LayerNormOptions {
    double epsilon = 1e-5;  ///< Added to the variance.
    bool affine = true;     ///< Whether it has a weight, which starts at one...
    bool bias = true;       ///< ...and with it a bias, which starts at zero.
    DType dtype = f32;
};

/// Gives the last axes of each sample zero mean and unit variance, then scales and shifts each element.
class LayerNorm : public detail::BuiltInLayer {
public:
    /// `normalised` is the length of the last axis, or the shape of several. Throws unless it has elements.
    explicit LayerNorm(const detail::Lengths& normalised, const LayerNormOptions& options = {});

    /// Throws unless `x` ends in that shape.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Shape shape;
    double epsilon;
    OptionalParam weight, bias;
    EBB_FIELDS(weight, bias)
};

struct RmsNormOptions {
    std::optional<double> epsilon{};  ///< Added to the mean square. By default, the dtype's machine epsilon.
    bool affine = true;               ///< Whether it has a weight, which starts at one.
    DType dtype = f32;
};

/// Divides the last axes of each sample by their root mean square, then scales each element.
class RmsNorm : public detail::BuiltInLayer {
public:
    /// As for `LayerNorm`.
    explicit RmsNorm(const detail::Lengths& normalised, const RmsNormOptions& options = {});

    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Shape shape;
    std::optional<double> epsilon;
    OptionalParam weight;
    EBB_FIELDS(weight)
};

struct BatchNormOptions {
    double epsilon = 1e-5;  ///< Added to the variance.
    double momentum = 0.1;  ///< In [0, 1]: the share of each batch in the running statistics.
    bool affine = true;     ///< Whether it has a weight and a bias.
    DType dtype = f32;
};

/// Gives each channel of [batch, channels, ...] zero mean and unit variance, then scales and shifts it.
/// In train mode it uses the batch's statistics and moves the running ones; in eval mode it only reads those.
class BatchNorm : public detail::BuiltInLayer {
public:
    /// Throws unless there is at least one channel.
    explicit BatchNorm(detail::AnyInteger channels, const BatchNormOptions& options = {});

    /// Throws, with nothing changed, for another shape, or in train mode for fewer than two values a channel.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    double epsilon, momentum;
    OptionalParam weight, bias;       ///< [channels]
    State running_mean, running_var;  ///< [channels]. The variance is the unbiased estimate.
    State num_batches_tracked;        ///< One i64.
    Mode mode;
    EBB_FIELDS(weight, bias, running_mean, running_var, num_batches_tracked, mode)
};

struct GroupNormOptions {
    double epsilon = 1e-5;  ///< Added to the variance.
    bool affine = true;     ///< Whether it has a weight and a bias.
    DType dtype = f32;
};

/// Gives each group of neighbouring channels, in each sample of [batch, channels, ...], zero mean and unit variance.
/// Then it scales and shifts each channel.
class GroupNorm : public detail::BuiltInLayer {
public:
    /// Throws unless the channels divide into the groups.
    GroupNorm(detail::AnyInteger group_count, detail::AnyInteger channel_count, const GroupNormOptions& options = {});

    /// Throws for other channels or another dtype.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Index groups, channels;
    double epsilon;
    OptionalParam weight, bias;  ///< [channels]
    EBB_FIELDS(weight, bias)
};

struct InstanceNormOptions {
    double epsilon = 1e-5;             ///< Added to the variance.
    double momentum = 0.1;             ///< In [0, 1]: the share of each batch in the running statistics.
    bool affine = false;               ///< Whether it has a weight and a bias.
    bool track_running_stats = false;  ///< Whether it keeps the samples' mean statistics, and uses those in eval mode.
    DType dtype = f32;
};

/// Gives each channel of each sample of [batch, channels, ...] zero mean and unit variance.
class InstanceNorm : public detail::BuiltInLayer {
public:
    /// Throws unless there is at least one channel.
    explicit InstanceNorm(detail::AnyInteger channel_count, const InstanceNormOptions& options = {});

    /// Throws for other channels or another dtype, or if it would measure fewer than two values a channel.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Index channels;
    double epsilon, momentum;
    OptionalParam weight, bias;  ///< [channels]
    /// As in `BatchNorm`, with `track_running_stats`. The count stays as it is loaded, as PyTorch's does.
    std::optional<State> running_mean, running_var, num_batches_tracked;
    std::optional<Mode> mode;
    EBB_FIELDS(weight, bias, running_mean, running_var, num_batches_tracked, mode)
};

}  // namespace ebb
