#pragma once

// Layers on images: [batch, channels, height, width], or one image without the first axis.

#include "ebb/core/detail/ops/windows.hpp"
#include "ebb/nn/initialisers.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

/// A size on an image: `{height, width}`, or one number for both.
using Size2d = detail::Size2d;

struct Conv2dOptions {
    Size2d stride = 1;
    Size2d padding = 0;  ///< Zeros on each side.
    Size2d dilation = 1;
    Index groups = 1;  ///< It must divide both channel counts.
    bool bias = true;
    DType dtype = f32;
    Initialiser init = glorot_uniform;  ///< For the weight. The bias starts at zero.
    Rng* rng = nullptr;                 ///< Null draws from this thread's generator.
};

/// activation(the cross-correlation of x with the weight + bias).
/// A side of length n becomes (n + 2 padding - dilation (kernel - 1) - 1) / stride + 1, rounded down.
class Conv2d : public detail::BuiltInLayer {
public:
    /// From `in` channels to `out`. Throws unless the padding is at least 0 and every other size at least 1.
    Conv2d(detail::AnyInteger in, detail::AnyInteger out, Size2d kernel, const Conv2dOptions& options = {})
        : Conv2d(in, out, kernel, nullptr, options) {}
    Conv2d(detail::AnyInteger in, detail::AnyInteger out, Size2d kernel, Activation function,
           const Conv2dOptions& options = {});

    /// Throws for other channels or another dtype, or for an image that is smaller than the kernel.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Param weight;        ///< [out, in / groups, height, width]
    OptionalParam bias;  ///< [out]
    Activation activation;
    Size2d stride, padding, dilation;
    Index groups;
    EBB_FIELDS(weight, bias)
};

struct ConvTranspose2dOptions {
    Size2d stride = 1;
    Size2d padding = 0;         ///< Cut from each side of the output.
    Size2d output_padding = 0;  ///< Added to its bottom and right. It must be below the stride or the dilation.
    Size2d dilation = 1;
    Index groups = 1;
    bool bias = true;
    DType dtype = f32;
    Initialiser init = glorot_uniform;
    Rng* rng = nullptr;
};

/// The adjoint of a `Conv2d` with the same weight and options, then a bias and an activation.
/// A side of length n becomes (n - 1) stride - 2 padding + dilation (kernel - 1) + output_padding + 1.
class ConvTranspose2d : public detail::BuiltInLayer {
public:
    /// As for `Conv2d`.
    ConvTranspose2d(detail::AnyInteger in, detail::AnyInteger out, Size2d kernel,
                    const ConvTranspose2dOptions& options = {})
        : ConvTranspose2d(in, out, kernel, nullptr, options) {}
    ConvTranspose2d(detail::AnyInteger in, detail::AnyInteger out, Size2d kernel, Activation function,
                    const ConvTranspose2dOptions& options = {});

    /// Throws for other channels or another dtype, or if the padding leaves no output.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Param weight;        ///< [in, out / groups, height, width]
    OptionalParam bias;  ///< [out]
    Activation activation;
    Size2d stride, padding, output_padding, dilation;
    Index groups;
    EBB_FIELDS(weight, bias)
};

struct Pool2dOptions {
    Size2d stride = 0;   ///< 0 stands for the window's size.
    Size2d padding = 0;  ///< On each side; at most half the window.
};

/// The largest element of each window. A NaN wins, and of a tie the first gets the gradient.
class MaxPool2d : public detail::BuiltInLayer {
public:
    /// Throws unless the window is at least 1, and the options are in range.
    explicit MaxPool2d(Size2d size, const Pool2dOptions& options = {});

    /// Throws for an image that is smaller than the window. Rows and columns that fill no window are dropped.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

private:
    detail::Window window_;
};

/// The mean of each window, in which padding counts as zeros. Otherwise as `MaxPool2d`.
class MeanPool2d : public detail::BuiltInLayer {
public:
    explicit MeanPool2d(Size2d size, const Pool2dOptions& options = {});

    Tensor operator()(const Tensor& x) const;

    std::string label() const;

private:
    detail::Window window_;
};

}  // namespace ebb
