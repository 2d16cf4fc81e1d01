#pragma once

#include <array>
#include <optional>

#include "ebb/core/detail/kernels/elementwise.hpp"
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
    const T* bias = nullptr;               ///< For each channel of the images that are written.
    std::optional<Function> activation{};  ///< Of those images, after the bias.

    /// Those that are written, unless the weight is.
    T* images() const { return role == Role::input ? input : output; }
    void activate(T* elements, Index count) const {
        if (activation) map_arrays(*activation, dtype_of<T>, count, elements, elements, elements);
    }
};

/// By the quickest of the ways below for its sizes. Each may use threads.
template <class T>
void run_convolution(const ConvolutionTask<T>& task);

/// On the arrays as they lie, with no change of layout.
template <class T>
void convolve_directly(const ConvolutionTask<T>& task);

/// These return false for a task that is better done another way.
template <class T>
bool convolve_as_products(const ConvolutionTask<T>& task);
template <class T>
bool convolve_depthwise(const ConvolutionTask<T>& task);
bool convolve_by_winograd(const ConvolutionTask<float>& task);
bool convolve_with_onednn(const ConvolutionTask<float>& task);

/// Whether each window lies within the padded image, and reads some of the image itself. Those of a transposed
/// convolution may not.
bool is_ordinary(const Convolution& sizes);

/// Gives the written images their bias and activation, in one pass.
template <class T>
void finish_images(const ConvolutionTask<T>& task, bool adds_bias = true);

/// Whether a convolution is large and wide enough to gain from operands in bf16.
bool gains_from_bf16(const Convolution& sizes);

/// With the two operands among `arrays` in bf16, and the result in f32, which is not finished. They are in the order of
/// `Role`.
bool convolve_bf16_with_onednn(const Convolution& sizes, Role role, const std::array<void*, 3>& arrays);

}  // namespace ebb::detail
