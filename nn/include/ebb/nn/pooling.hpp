#pragma once

// Pooling of [batch, channels, ...] over its one, two or three spatial axes.

#include "ebb/nn/detail/sizes.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

namespace detail {

enum class PoolKind : unsigned char { max, mean };

template <int axes>
struct PoolOptions {
    SizeOf<axes> stride = 0;    ///< 0 stands for the window's size.
    Padding<axes> padding = 0;  ///< As for a convolution, but at most half the window on each side.
};

template <PoolKind kind, int axes>
class PoolLayer : public BuiltInLayer {
public:
    /// Throws unless the window is at least 1, and the options are in range.
    explicit PoolLayer(SizeOf<axes> size, const PoolOptions<axes>& options = {});

    /// The batch axis may be left out. What fills no window is dropped. Throws for an image that is smaller than one.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

private:
    SizeOf<axes> size_;
    PoolOptions<axes> options_;
};

/// Pools to a given size, whatever the input's. Of n elements, output i of m covers those from i n / m, rounded down,
/// to (i + 1) n / m, rounded up.
template <PoolKind kind>
class AdaptivePoolLayer : public BuiltInLayer {
public:
    /// A length for each spatial axis, or one for all. Throws unless they are positive, and at most three.
    explicit AdaptivePoolLayer(const Lengths& output);

    /// Throws unless `x` has a batch axis, channels, and as many spatial axes, none of them empty.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

private:
    Shape size_;
};

/// From [batch, channels, ...] to [batch, channels].
template <PoolKind kind>
class GlobalPoolLayer : public BuiltInLayer {
public:
    /// Throws unless `x` has at least one spatial axis, and no empty one.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;
};

}  // namespace detail

using Pool1dOptions = detail::PoolOptions<1>;
using Pool2dOptions = detail::PoolOptions<2>;
using Pool3dOptions = detail::PoolOptions<3>;

/// The largest element of each window. A NaN wins, and of a tie the first gets the gradient.
class MaxPool1d : public detail::PoolLayer<detail::PoolKind::max, 1> {
    using PoolLayer::PoolLayer;
};
/// `MaxPool1d` for images.
class MaxPool2d : public detail::PoolLayer<detail::PoolKind::max, 2> {
    using PoolLayer::PoolLayer;
};
/// `MaxPool1d` for volumes.
class MaxPool3d : public detail::PoolLayer<detail::PoolKind::max, 3> {
    using PoolLayer::PoolLayer;
};

/// The mean of each window, in which padding counts as zeros.
class MeanPool1d : public detail::PoolLayer<detail::PoolKind::mean, 1> {
    using PoolLayer::PoolLayer;
};
/// `MeanPool1d` for images.
class MeanPool2d : public detail::PoolLayer<detail::PoolKind::mean, 2> {
    using PoolLayer::PoolLayer;
};
/// `MeanPool1d` for volumes.
class MeanPool3d : public detail::PoolLayer<detail::PoolKind::mean, 3> {
    using PoolLayer::PoolLayer;
};

/// `AdaptiveMaxPool{size}` chooses its windows so that the spatial axes of the output have that size.
class AdaptiveMaxPool : public detail::AdaptivePoolLayer<detail::PoolKind::max> {
    using AdaptivePoolLayer::AdaptivePoolLayer;
};
/// The same, with the mean of each window.
class AdaptiveMeanPool : public detail::AdaptivePoolLayer<detail::PoolKind::mean> {
    using AdaptivePoolLayer::AdaptivePoolLayer;
};

/// The largest element of each channel: [batch, channels, ...] to [batch, channels].
class GlobalMaxPool : public detail::GlobalPoolLayer<detail::PoolKind::max> {};
/// The mean of each channel.
class GlobalMeanPool : public detail::GlobalPoolLayer<detail::PoolKind::mean> {};

}  // namespace ebb
