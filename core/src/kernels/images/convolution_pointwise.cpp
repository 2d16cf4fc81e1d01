// A window of one element that visits every pixel is a product of the weight with each image, as the two lie.

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"
#include "kernels/images/convolution.hpp"

namespace ebb::detail {

template <class T>
bool convolve_as_products(const ConvolutionTask<T>& task) {
    const Convolution& sizes = task.sizes;
    const Window& window = sizes.window;
    const Index channels = sizes.in_channels, filters = sizes.out_channels, pixels = sizes.input.volume();
    // A product repacks its operands, which pays once the weight is large.
    if (window.size != 1 || window.stride != 1 || window.before != 0 || sizes.input != sizes.output ||
        sizes.groups != 1 || std::max(channels, filters) < thresholds.onednn_channels) {
        return false;
    }
    const auto run = [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
            T *const input = task.input + i * channels * pixels, *const output = task.output + i * filters * pixels;
            const Matrix<T> w{task.weight, channels, 1}, x{input, pixels, 1}, y{output, pixels, 1};
            if (task.role == Role::output) {
                gemm(Product<T>{filters, pixels, channels, w, x, output, pixels});
            } else if (task.role == Role::input) {
                gemm(Product<T>{channels, pixels, filters, w.transposed(), y, input, pixels});
            } else {
                const T* so_far = i != 0 ? task.weight : nullptr;
                gemm(Product<T>{filters, channels, pixels, y, x.transposed(), task.weight, channels, so_far, channels});
            }
        }
    };
    if (task.role == Role::weight) {
        run(0, sizes.batch);
    } else {
        parallel_for(sizes.batch, 0.02 * static_cast<double>(channels * filters) * static_cast<double>(pixels), run);
    }
    finish_images(task);
    return true;
}
template bool convolve_as_products(const ConvolutionTask<float>&);
template bool convolve_as_products(const ConvolutionTask<double>&);

}  // namespace ebb::detail
