#include <algorithm>
#include <array>
#include <atomic>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/images/convolution.hpp"
#include "kernels/images/direct_tiles.hpp"

namespace ebb::detail {
namespace {

bool suits_winograd(const Convolution& sizes) {
    const Window& window = sizes.window;
    const auto pads_little = [](Size3d side) { return side.depth == 0 && side.height <= 2 && side.width <= 2; };
    if (window.size != Size3d{1, 3, 3} || window.stride != 1 || window.dilation != 1 || sizes.groups != 1 ||
        sizes.input.depth != 1 || !pads_little(window.before) || !pads_little(window.after) ||
        std::min({window.before.height, window.before.width, window.after.height, window.after.width}) < 0 ||
        window.places(sizes.input) != sizes.output) {
        return false;
    }
    // With very many channels, the transformed inputs no longer stay in the cache.
    const Index fewer = std::min(sizes.in_channels, sizes.out_channels);
    const Index more = std::max(sizes.in_channels, sizes.out_channels), pixels = sizes.batch * sizes.output.volume();
    const double work = static_cast<double>(element_count(sizes.weight_shape())) * static_cast<double>(pixels);
    return work >= thresholds.onednn_work && fewer >= thresholds.winograd_channels && more <= 256 &&
           pixels >= thresholds.winograd_pixels && std::min(sizes.output.height, sizes.output.width) >= 8;
}

std::array<float, 4> winograd_taps(float a, float b, float c) { return {a, 0.5F * (a + c + b), 0.5F * (a + c - b), c}; }

/// The input's gradient is a convolution too, with each kernel reversed, and filters and channels swapped.
void transform_kernels(const float* weight, bool backwards, Index filters, Index channels, float* to) {
    const Index blocks = (filters - 1) / winograd_filters + 1, apart = channels * winograd_filters;
    parallel_for(blocks, 10 * static_cast<double>(apart), [=](Index begin, Index end) {
        for (Index filter = begin * winograd_filters; filter < end * winograd_filters; ++filter) {
            for (Index channel = 0; channel < channels; ++channel) {
                std::array<float, 9> k{};
                if (filter < filters && backwards) {
                    const float* kernel = weight + 9 * (channel * filters + filter);
                    std::reverse_copy(kernel, kernel + 9, k.begin());
                } else if (filter < filters) {
                    std::copy_n(weight + 9 * (filter * channels + channel), 9, k.begin());
                }
                const std::array columns{winograd_taps(k[0], k[3], k[6]), winograd_taps(k[1], k[4], k[7]),
                                         winograd_taps(k[2], k[5], k[8])};
                float* own = to + filter / winograd_filters * 16 * apart + channel * winograd_filters +
                             filter % winograd_filters;
                for (Index i = 0; i < 4; ++i) {
                    const std::array row = winograd_taps(columns[0][i], columns[1][i], columns[2][i]);
                    for (Index j = 0; j < 4; ++j) own[(4 * i + j) * apart] = row[j];
                }
            }
        }
    });
}

/// Enough rows for about 200 KB of transformed inputs, and then more until they nearly fill their last `group`.
Index winograd_band_rows(Index channels, Index across, Index group) {
    Index rows = std::max<Index>(1, std::clamp<Index>(3072 / channels, group, 96) / across);
    while (8 * rows * across < 7 * ((rows * across + group - 1) / group * group)) ++rows;
    return rows;
}

}  // namespace

bool convolve_by_winograd(const ConvolutionTask<float>& task) {
    const Convolution& sizes = task.sizes;
    if (task.role == Role::weight || !suits_winograd(sizes)) return false;
    const auto& kernels = tuned<DirectKernels<float>>();
    const bool backwards = task.role == Role::input;
    const Size3d source = backwards ? sizes.output : sizes.input, target = backwards ? sizes.input : sizes.output;
    const Index channels = backwards ? sizes.out_channels : sizes.in_channels;
    const Index filters = backwards ? sizes.in_channels : sizes.out_channels;
    const Size3d before = sizes.window.before;

    const Scratch<float> weights(16 * channels * (filters + winograd_filters));
    transform_kernels(task.weight, backwards, filters, channels, weights.data());
    const Index across = (target.width + 1) / 2, rows = sizes.batch * ((target.height + 1) / 2);
    const WinogradTask whole{.batch = sizes.batch,
                             .channels = channels,
                             .filters = filters,
                             .height = source.height,
                             .width = source.width,
                             .target_height = target.height,
                             .target_width = target.width,
                             .top = backwards ? 2 - before.height : before.height,
                             .left = backwards ? 2 - before.width : before.width,
                             .source = backwards ? task.output : task.input,
                             .weights = weights.data(),
                             .bias = task.bias,
                             .target = task.images(),
                             .band_rows = winograd_band_rows(channels, across, winograd_vectors * kernels.lanes)};

    std::atomic<bool> finite = true;
    const double band_nanoseconds = 0.4 * static_cast<double>(channels * filters * whole.band_rows * across);
    parallel_for((rows - 1) / whole.band_rows + 1, band_nanoseconds, [&](Index begin, Index end) {
        if (!kernels.winograd(whole, begin, end)) finite = false;
    });
    // A difference of infinities is NaN, and a sum of the transforms may overflow where the result does not.
    if (!finite) return false;
    finish_images(task, /*adds_bias=*/false);
    return true;
}

}  // namespace ebb::detail
