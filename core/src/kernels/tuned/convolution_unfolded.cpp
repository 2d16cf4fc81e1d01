// One group of one image at a time, its windows are unfolded into a matrix: a row for each element of the kernel, and a
// column for each place. Each of a convolution's three arrays is then one product away from the other two.

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/gemm.hpp"
#include "ebb/core/detail/kernels/simd.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "kernels/convolution.hpp"

namespace ebb::detail::EBB_SET {
namespace {

using simd::Vec;

/// The matrix is made for a band of output rows at a time, so that it stays in the cache.
constexpr Index band_bytes = Index{256} * 1024;

/// One thread's working space.
template <class T>
class Unfolder {
public:
    explicit Unfolder(const Convolution& sizes)
        : sizes_(sizes),
          channels_(sizes.in_channels / sizes.groups),
          filters_(sizes.out_channels / sizes.groups),
          taps_(channels_ * sizes.window.size.area()),
          band_(std::clamp<Index>(band_bytes / Index{sizeof(T)} / taps_ / sizes.output.width, 1, sizes.output.height)),
          padded_(padded_size(sizes)),
          canvas_size_(element_count(channels_, padded_.height, padded_.width) + Vec<T>::lanes),
          canvas_(canvas_size_),
          matrix_(element_count(taps_, band_, sizes.output.width) + Vec<T>::lanes) {
        std::fill_n(canvas_.data(), canvas_size_, T{0});
    }

    /// Does the part of `task` for one group of one image. A weight is added to.
    void run(const ConvolutionTask<T>& task, Index image, Index group) {
        const Index places = sizes_.output.area(), position = image * sizes_.groups + group;
        T* const input = task.input + position * channels_ * sizes_.input.area();
        T* const weight = task.weight + group * filters_ * taps_;
        const Index width = sizes_.input.width;

        if (task.role == Role::input) {
            std::fill_n(canvas_.data(), canvas_size_, T{0});
        } else {
            each_image_row(input, [=](const T* row, T* painted) { std::copy_n(row, width, painted); });
        }
        for (Index top = 0; top < sizes_.output.height; top += band_) {
            const Index rows = std::min(band_, sizes_.output.height - top), columns = rows * sizes_.output.width;
            T* const output = task.output + position * filters_ * places + top * sizes_.output.width;
            const Matrix<T> w{weight, taps_, 1}, y{output, places, 1}, windows{matrix_.data(), columns, 1};
            if (task.role == Role::input) {
                gemm(Product<T>{taps_, columns, filters_, w.transposed(), y, matrix_.data(), columns});
                fold(top, rows);
                continue;
            }
            unfold(top, rows);
            gemm(task.role == Role::output
                     ? Product<T>{filters_, columns, taps_, w, windows, output, places}
                     : Product<T>{filters_, taps_, columns, y, windows.transposed(), weight, taps_, weight, taps_});
        }
        if (task.role == Role::input) {
            each_image_row(input, [=](T* row, const T* painted) { std::copy_n(painted, width, row); });
        }
    }

private:
    /// The image with its padding. The last windows of a transposed convolution may reach further.
    static Size2d padded_size(const Convolution& sizes) {
        const Window& window = sizes.window;
        return {std::max(sizes.input.height + window.padding.height,
                         (sizes.output.height - 1) * window.stride.height + window.extent().height),
                std::max(sizes.input.width + window.padding.width,
                         (sizes.output.width - 1) * window.stride.width + window.extent().width)};
    }

    /// Calls `body(row of the image, its place on the canvas)`.
    EBB_INLINE void each_image_row(T* image, auto body) {
        const Size2d padding = sizes_.window.padding;
        for (Index channel = 0; channel < channels_; ++channel) {
            T* painted = canvas_.data() + channel * padded_.area() + padding.height * padded_.width + padding.width;
            for (Index i = 0; i < sizes_.input.height; ++i, image += sizes_.input.width, painted += padded_.width)
                body(image, painted);
        }
    }

    /// Calls `body(run of the matrix, where on the canvas it starts)` for each output row of each tap, in order.
    EBB_INLINE void each_run(Index top, Index rows, auto body) {
        const Window window = sizes_.window;
        const Index width = sizes_.output.width, line = padded_.width, step = window.stride.height * line;
        T* run = matrix_.data();
        for (Index channel = 0; channel < channels_; ++channel) {
            T* const corner = canvas_.data() + channel * padded_.area() + top * step;
            for (Index i = 0; i < window.size.height; ++i) {
                for (Index j = 0; j < window.size.width; ++j) {
                    T* painted = corner + i * window.dilation.height * line + j * window.dilation.width;
                    for (Index row = 0; row < rows; ++row, run += width, painted += step) body(run, painted);
                }
            }
        }
    }

    void unfold(Index top, Index rows) {
        const Index width = sizes_.output.width, stride = sizes_.window.stride.width;
        if (stride == 1) {
            // Whole vectors: what spills past a run is overwritten by the next.
            return each_run(top, rows, [=](T* run, const T* painted) {
                for (Index k = 0; k < width; k += Vec<T>::lanes) Vec<T>::load(painted + k).store(run + k);
            });
        }
        each_run(top, rows, [=](T* run, const T* painted) {
            for (Index k = 0; k < width; ++k) run[k] = painted[k * stride];
        });
    }

    void fold(Index top, Index rows) {
        const Index width = sizes_.output.width, stride = sizes_.window.stride.width;
        if (stride == 1) {
            return each_run(top, rows, [=](const T* run, T* painted) {
                simd::for_each_part<T>(0, width,
                                       [=](auto part) { part.store(painted, part.load(painted) + part.load(run)); });
            });
        }
        each_run(top, rows, [=](const T* run, T* painted) {
            for (Index k = 0; k < width; ++k) painted[k * stride] += run[k];
        });
    }

    Convolution sizes_;
    Index channels_, filters_, taps_, band_;
    Size2d padded_;
    Index canvas_size_;
    Scratch<T> canvas_, matrix_;
};

template <class T>
void convolve_unfolded(const ConvolutionTask<T>& task) {
    const Convolution& sizes = task.sizes;
    const Index weights = sizes.out_channels * (sizes.in_channels / sizes.groups) * sizes.window.size.area();
    const double image_nanoseconds = 0.05 * static_cast<double>(weights) * static_cast<double>(sizes.output.area());
    const auto run_images = [&](const ConvolutionTask<T>& own, Index begin, Index end) {
        Unfolder<T> unfolder(sizes);
        for (Index image = begin; image < end; ++image) {
            for (Index group = 0; group < sizes.groups; ++group) unfolder.run(own, image, group);
        }
    };
    if (task.role != Role::weight) {
        return parallel_for(sizes.batch, image_nanoseconds,
                            [&](Index begin, Index end) { run_images(task, begin, end); });
    }

    // Each thread sums over its own images.
    const Index parts = std::min<Index>(sizes.batch, threads_for(image_nanoseconds * static_cast<double>(sizes.batch)));
    const Scratch<T> others((parts - 1) * weights);
    run_in_parts(static_cast<int>(parts), parts, [&](Index begin, Index end) {
        for (Index part = begin; part < end; ++part) {
            ConvolutionTask<T> own = task;
            if (part != 0) own.weight = &others[(part - 1) * weights];
            std::fill_n(own.weight, weights, T{0});
            run_images(own, sizes.batch * part / parts, sizes.batch * (part + 1) / parts);
        }
    });
    for (Index part = 0; part < parts - 1; ++part) {
        for (Index i = 0; i < weights; ++i) task.weight[i] += others[part * weights + i];
    }
}

template <class T>
void add_to_channels(const T* bias, AxisSplit split, T* images) {
    const Index area = split.inner;
    parallel_for(split.outer * split.length, 0.05 * static_cast<double>(area), [=](Index begin, Index end) {
        for (Index plane = begin; plane < end; ++plane) {
            const T shift = bias[plane % split.length];
            simd::for_each_part<T>(plane * area, (plane + 1) * area,
                                   [=](auto part) { part.store(images, part.load(images) + shift); });
        }
    });
}

template <class T>
constexpr ConvolutionKernels<T> convolution_kernels{convolve_unfolded, add_to_channels};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(convolution_kernels<float>)
EBB_PROVIDE(convolution_kernels<double>)
