#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/kernels/window.hpp"

namespace ebb::detail {

/// One of the three arrays of a convolution, to be computed from the other two.
enum class Role : unsigned char { input, weight, output };

/// The three arrays, row-major and none of them empty. Only the one of `role` is written.
template <class T>
struct ConvolutionTask {
    Convolution sizes;
    Role role;
    T *input, *weight, *output;
};

template <class T>
struct ConvolutionKernels {
    /// As matrix products with the unfolded windows of each image.
    void (*unfolded)(const ConvolutionTask<T>& task);

    /// Adds each channel's element of `bias` to images seen as [batch, channels, pixels].
    void (*add_to_channels)(const T* bias, AxisSplit split, T* images);
};

/// Returns false, having done nothing, for sizes that are better unfolded.
bool convolve_with_onednn(const ConvolutionTask<float>& task);

}  // namespace ebb::detail
