#pragma once

// Convolutions of signals [batch, channels, length], images [batch, channels, height, width] and volumes
// [batch, channels, depth, height, width]. One of them may come without the first axis.

#include "ebb/nn/initialisers.hpp"
#include "ebb/nn/pooling.hpp"

namespace ebb {

namespace detail {

template <int axes>
struct ConvOptions {
    SizeOf<axes> stride = 1;
    /// Zeros on each side; or `{before, after}` for each axis; or "same", with which a side of length n becomes
    /// n / stride, rounded up, and an odd zero goes at the end.
    Padding<axes> padding = 0;
    SizeOf<axes> dilation = 1;
    Index groups = 1;  ///< It must divide both channel counts.
    bool bias = true;
    DType dtype = f32;
    Initialiser init = glorot_uniform;  ///< For the weight. The bias starts at zero.
    Rng* rng = nullptr;                 ///< Null draws from this thread's generator.
};

/// activation(the cross-correlation of x with the weight + bias).
/// A side of length n becomes (n + both paddings - dilation (kernel - 1) - 1) / stride + 1, rounded down.
template <int axes>
class ConvLayer : public BuiltInLayer {
public:
    /// From `in` channels to `out`. Throws unless the padding is at least 0 and every other size at least 1.
    ConvLayer(AnyInteger in, AnyInteger out, SizeOf<axes> kernel, const ConvOptions<axes>& options = {})
        : ConvLayer(in, out, kernel, nullptr, options) {}
    ConvLayer(AnyInteger in, AnyInteger out, SizeOf<axes> kernel, Activation function,
              const ConvOptions<axes>& options = {});

    /// Throws for other channels or another dtype, or for an image that is smaller than the kernel.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Param weight;        ///< [out, in / groups, kernel...]
    OptionalParam bias;  ///< [out]
    Activation activation;
    SizeOf<axes> stride;
    Padding<axes> padding;
    SizeOf<axes> dilation;
    Index groups;
    EBB_FIELDS(weight, bias)

    /// next(layer(x)) in one pass where it can be, for a `Chain`.
    Tensor ebb_call_then(const Tensor& x, Activation next) const;
};

template <int axes>
struct ConvTransposeOptions {
    SizeOf<axes> stride = 1;
    /// Cut from each side of the output; or `{before, after}` for each axis; or "same", with which a side of length n
    /// becomes n stride.
    Padding<axes> padding = 0;
    /// Added to the end of each axis. It must be below the stride or the dilation, and 0 with "same".
    SizeOf<axes> output_padding = 0;
    SizeOf<axes> dilation = 1;
    Index groups = 1;
    bool bias = true;
    DType dtype = f32;
    Initialiser init = glorot_uniform;
    Rng* rng = nullptr;
};

/// The adjoint of a convolution with the same weight and options, then a bias and an activation.
/// A side of length n becomes (n - 1) stride - both paddings + dilation (kernel - 1) + output_padding + 1.
template <int axes>
class ConvTransposeLayer : public BuiltInLayer {
public:
    /// As for a convolution.
    ConvTransposeLayer(AnyInteger in, AnyInteger out, SizeOf<axes> kernel,
                       const ConvTransposeOptions<axes>& options = {})
        : ConvTransposeLayer(in, out, kernel, nullptr, options) {}
    ConvTransposeLayer(AnyInteger in, AnyInteger out, SizeOf<axes> kernel, Activation function,
                       const ConvTransposeOptions<axes>& options = {});

    /// Throws for other channels or another dtype, or if the padding leaves no output.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Param weight;        ///< [in, out / groups, kernel...]
    OptionalParam bias;  ///< [out]
    Activation activation;
    SizeOf<axes> stride;
    Padding<axes> padding;
    SizeOf<axes> output_padding, dilation;
    Index groups;
    EBB_FIELDS(weight, bias)

    /// next(layer(x)) in one pass where it can be, for a `Chain`.
    Tensor ebb_call_then(const Tensor& x, Activation next) const;
};

}  // namespace detail

using Conv1dOptions = detail::ConvOptions<1>;
using Conv2dOptions = detail::ConvOptions<2>;
using Conv3dOptions = detail::ConvOptions<3>;

/// `Conv1d{in, out, kernel, activation, options}` convolves [batch, in, length].
class Conv1d : public detail::ConvLayer<1> {
    using ConvLayer::ConvLayer;
};
/// `Conv2d{in, out, kernel, activation, options}` convolves [batch, in, height, width].
class Conv2d : public detail::ConvLayer<2> {
    using ConvLayer::ConvLayer;
};
/// `Conv3d{in, out, kernel, activation, options}` convolves [batch, in, depth, height, width].
class Conv3d : public detail::ConvLayer<3> {
    using ConvLayer::ConvLayer;
};

using ConvTranspose1dOptions = detail::ConvTransposeOptions<1>;
using ConvTranspose2dOptions = detail::ConvTransposeOptions<2>;
using ConvTranspose3dOptions = detail::ConvTransposeOptions<3>;

/// The transpose of `Conv1d`, built in the same way. A stride enlarges its output.
class ConvTranspose1d : public detail::ConvTransposeLayer<1> {
    using ConvTransposeLayer::ConvTransposeLayer;
};
/// The transpose of `Conv2d`, built in the same way. A stride enlarges its output.
class ConvTranspose2d : public detail::ConvTransposeLayer<2> {
    using ConvTransposeLayer::ConvTransposeLayer;
};
/// The transpose of `Conv3d`, built in the same way. A stride enlarges its output.
class ConvTranspose3d : public detail::ConvTransposeLayer<3> {
    using ConvTransposeLayer::ConvTransposeLayer;
};

}  // namespace ebb
