#pragma once

#include <array>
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
    const T* bias = nullptr;  ///< For each channel of the images that are written.
};

/// On the arrays as they lie, with no change of layout. It may use threads.
template <class T>
void convolve_directly(const ConvolutionTask<T>& task);

/// These return false, having done nothing, for sizes that are better convolved directly. They add no bias.
template <class T>
bool convolve_as_products(const ConvolutionTask<T>& task);
bool convolve_with_onednn(const ConvolutionTask<float>& task);

/// Whether a convolution is large and wide enough to gain from operands in bf16.
bool gains_from_bf16(const Convolution& sizes);

/// The same with the two operands among `arrays` in bf16, and the result in f32. They are in the order of `Role`.
bool convolve_bf16_with_onednn(const Convolution& sizes, Role role, const std::array<void*, 3>& arrays);

}  // namespace ebb::detail
