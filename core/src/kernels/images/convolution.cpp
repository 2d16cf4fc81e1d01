// Which way a convolution goes, and the last step that most of them share.

#include "kernels/images/convolution.hpp"

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "kernels/images/direct_tiles.hpp"

namespace ebb::detail {

bool is_ordinary(const Convolution& sizes) {
    const Window& window = sizes.window;
    for (int axis = 0; axis < most_spatial_axes; ++axis) {
        const Index extent = window.extent(axis), padding = std::max(window.before[axis], window.after[axis]);
        if (std::min(window.before[axis], window.after[axis]) < 0) return false;
        if (padding >= extent || extent > window.padded(sizes.input)[axis]) return false;
    }
    return window.places(sizes.input) == sizes.output;
}

template <class T>
void run_convolution(const ConvolutionTask<T>& task) {
    if (convolve_as_products(task) || convolve_depthwise(task)) return;
    if constexpr (std::is_same_v<T, float>) {
        if (convolve_by_winograd(task) || convolve_with_onednn(task)) return;
    }
    convolve_directly(task);
}
template void run_convolution(const ConvolutionTask<float>&);
template void run_convolution(const ConvolutionTask<double>&);

template <class T>
void finish_images(const ConvolutionTask<T>& task, bool adds_bias) {
    const T* const bias = adds_bias ? task.bias : nullptr;
    if (bias == nullptr && !task.activation) return;
    const bool backwards = task.role == Role::input;
    const Index channels = backwards ? task.sizes.in_channels : task.sizes.out_channels;
    const Index area = (backwards ? task.sizes.input : task.sizes.output).volume();
    const Index at_once = std::max<Index>(1, 4096 / area);  // These planes stay in the cache between the two steps.
    parallel_for(task.sizes.batch * channels, 0.1 * static_cast<double>(area), [&](Index begin, Index end) {
        for (Index plane = begin, count = 0; plane < end; plane += count) {
            count = std::min({at_once, end - plane, channels - plane % channels});
            T* const planes = task.images() + plane * area;
            if (bias != nullptr) tuned<DirectKernels<T>>().add_to_planes(bias + plane % channels, count, area, planes);
            task.activate(planes, count * area);
        }
    });
}
template void finish_images(const ConvolutionTask<float>&, bool);
template void finish_images(const ConvolutionTask<double>&, bool);

}  // namespace ebb::detail
