#pragma once

#include "ebb/core/detail/windows.hpp"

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

/// As matrix products with the unfolded windows of each image.
void convolve_unfolded(const ConvolutionTask<float>& task);
void convolve_unfolded(const ConvolutionTask<double>& task);

/// Returns false, having done nothing, for sizes that are better left to `convolve_unfolded`.
bool convolve_with_onednn(const ConvolutionTask<float>& task);

}  // namespace ebb::detail
