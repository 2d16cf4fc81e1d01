#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/images/convolution.hpp"
#include "kernels/images/depthwise.hpp"

namespace ebb::detail {
namespace {

/// The offsets of a grid of points in a `padded` image that has `lanes` elements for each pixel.
PoolVector<Index> grid_offsets(Size3d padded, Index lanes, Size3d points, Size3d step, Size3d first = 0) {
    PoolVector<Index> offsets(points.volume());
    Index* next = offsets.data();
    for (Index k = 0; k < points.depth; ++k) {
        for (Index i = 0; i < points.height; ++i) {
            const Index row = (first.depth + k * step.depth) * padded.height + first.height + i * step.height;
            const Index start = (row * padded.width + first.width) * lanes;
            for (Index j = 0; j < points.width; ++j) *next++ = start + j * step.width * lanes;
        }
    }
    return offsets;
}

/// One thread's share: some images, for some blocks of channels.
template <class T>
class DepthwiseWorker {
public:
    DepthwiseWorker(const ConvolutionTask<T>& task, const DepthwisePlanes<T>& tables, Index padded_size)
        : task_(task), planes_(tables), padded_(padded_size), weights_((tables.taps + 1) * kernels_.lanes) {
        planes_.padded = padded_.data();
        planes_.weights = weights_.data();
    }

    void run(Index block, Index first_image, Index end_image) {
        const Index lanes = kernels_.lanes, first = block * lanes, taps = planes_.taps;
        planes_.channels = std::min(lanes, task_.sizes.groups - first);
        T* const weight = task_.weight + first * taps;
        const auto each_weight = [&](auto visit) {
            for (Index i = 0; i < planes_.channels; ++i) {
                for (Index tap = 0; tap < taps; ++tap) visit(weight[i * taps + tap], weights_[tap * lanes + i]);
            }
        };
        if (task_.role == Role::weight) {
            std::fill_n(weight, planes_.channels * taps, T{0});
            std::fill(weights_.begin(), weights_.end(), T{0});
        } else {
            each_weight([](T given, T& own) { own = given; });
            if (task_.bias != nullptr) std::copy_n(task_.bias + first, planes_.channels, &weights_[taps * lanes]);
        }
        for (Index image = first_image; image < end_image; ++image) {
            run_image(image * task_.sizes.groups + first);
            // Each image has sums of its own, so that the error grows slowly with the batch.
            if (task_.role == Role::weight) each_weight([](T& total, T& own) { total += std::exchange(own, 0); });
        }
    }

private:
    void run_image(Index plane) {
        T *const input = task_.input + plane * planes_.inputs, *const output = task_.output + plane * planes_.outputs;
        if (task_.role == Role::input) {
            std::fill(padded_.begin(), padded_.end(), T{0});
            kernels_.add_to_padded(planes_, output);
            kernels_.unpad(planes_, input);
            return task_.activate(input, planes_.channels * planes_.inputs);
        }
        kernels_.pad(planes_, input);
        if (task_.role == Role::weight) return kernels_.add_to_weights(planes_, output);
        kernels_.find_output(planes_, output);
        task_.activate(output, planes_.channels * planes_.outputs);
    }

    const DepthwiseKernels<T>& kernels_ = tuned<DepthwiseKernels<T>>();
    const ConvolutionTask<T>& task_;
    DepthwisePlanes<T> planes_;
    PoolVector<T> padded_, weights_;
};

}  // namespace

template <class T>
bool convolve_depthwise(const ConvolutionTask<T>& task) {
    const Convolution& sizes = task.sizes;
    const Window& window = sizes.window;
    const Size3d padded = window.padded(sizes.input);
    // A large plane would leave the cache, and has rows long enough for the direct kernel's vectors.
    if (sizes.groups != sizes.in_channels || sizes.groups != sizes.out_channels ||
        sizes.groups < thresholds.depthwise_channels || !is_ordinary(sizes) ||
        padded.volume() > thresholds.depthwise_pixels) {
        return false;
    }
    const Index lanes = tuned<DepthwiseKernels<T>>().lanes, blocks = (sizes.groups - 1) / lanes + 1;
    const PoolVector<Index> places = grid_offsets(padded, lanes, sizes.input, 1, window.before),
                            corners = grid_offsets(padded, lanes, sizes.output, window.stride),
                            reaches = grid_offsets(padded, lanes, window.size, window.dilation);
    const DepthwisePlanes<T> tables{.inputs = std::ssize(places),
                                    .outputs = std::ssize(corners),
                                    .taps = std::ssize(reaches),
                                    .places = places.data(),
                                    .corners = corners.data(),
                                    .reaches = reaches.data()};

    // A weight's sum over the batch stays on one thread.
    const Index together = task.role == Role::weight ? sizes.batch : 1, shares = sizes.batch / together;
    const auto steps = static_cast<double>(together * (2 * tables.inputs + tables.outputs * (tables.taps + 2)));
    parallel_for(blocks * shares, 0.25 * steps, [&](Index begin, Index end) {
        DepthwiseWorker<T> worker(task, tables, padded.volume() * lanes);
        for (Index i = begin; i < end; ++i) worker.run(i % blocks, i / blocks * together, (i / blocks + 1) * together);
    });
    return true;
}
template bool convolve_depthwise(const ConvolutionTask<float>&);
template bool convolve_depthwise(const ConvolutionTask<double>&);

}  // namespace ebb::detail
