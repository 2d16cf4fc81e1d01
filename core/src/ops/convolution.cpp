#include "kernels/convolution.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/parallel.hpp"
#include "ebb/core/detail/simd.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb::detail {
namespace {

/// The array of `role`, from the other two in the order of `Role`.
Tensor compute(const Convolution& sizes, Role role, const Shape& shape, const Tensor& a, const Tensor& b) {
    if (sizes.batch == 0) return zeros(shape, a.dtype());
    Tensor result = uninitialised(shape, a.dtype());
    with_float_type(a.dtype(), [&]<class T>(T) {
        T *first = const_cast<T*>(in<T>(a)), *second = const_cast<T*>(in<T>(b)), *to = out<T>(result);
        const ConvolutionTask<T> task = role == Role::input    ? ConvolutionTask<T>{sizes, role, to, first, second}
                                        : role == Role::weight ? ConvolutionTask<T>{sizes, role, first, to, second}
                                                               : ConvolutionTask<T>{sizes, role, first, second, to};
        if constexpr (std::is_same_v<T, float>) {
            if (convolve_with_onednn(task)) return;
        }
        convolve_unfolded(task);
    });
    return result;
}

void add_to_channels(Tensor& images, const Tensor& bias) {
    with_float_type(images.dtype(), [&]<class T>(T) {
        const Index channels = bias.size(), area = images.shape(2) * images.shape(3);
        const T* shifts = in<T>(bias);
        T* pixels = out<T>(images);
        parallel_for(images.size() / area, 0.05 * static_cast<double>(area), [=](Index begin, Index end) {
            for (Index plane = begin; plane < end; ++plane) {
                const T shift = shifts[plane % channels];
                simd::for_each_part<T>(plane * area, (plane + 1) * area,
                                       [=](auto part) { part.store(pixels, part.load(pixels) + shift); });
            }
        });
    });
}

/// A convolution or its transpose, which maps `images` through `w`.
Tensor filtered(const Convolution& sizes, bool transposed, const Tensor& images, const Tensor& w, const Tensor* bias) {
    Tensor result = transposed ? compute(sizes, Role::input, sizes.input_shape(), w, images)
                               : compute(sizes, Role::output, sizes.output_shape(), images, w);
    if (bias != nullptr) add_to_channels(result, *bias);
    if (auto node = track(transposed ? "convolve_transposed" : "convolve", result, images, w,
                          bias != nullptr ? *bias : Tensor{})) {
        node.rule(
            [sizes, transposed, kept = node.needs(1) ? images : Tensor{}, w](Backward& back, const Tensor& adjoint) {
                if (back.needs(2)) back.add(2, sum(sum(adjoint, {2, 3}), 0));
                if (back.needs(1))
                    back.add(1, transposed ? correlate(sizes, adjoint, kept) : correlate(sizes, kept, adjoint));
                if (back.needs(0)) back.add(0, filtered(sizes, !transposed, adjoint, w, nullptr));
            });
    }
    return result;
}

}  // namespace

Tensor convolve(const Convolution& sizes, const Tensor& x, const Tensor& w, const Tensor* bias) {
    return filtered(sizes, false, x, w, bias);
}

Tensor convolve_transposed(const Convolution& sizes, const Tensor& y, const Tensor& w, const Tensor* bias) {
    return filtered(sizes, true, y, w, bias);
}

Tensor correlate(const Convolution& sizes, const Tensor& x, const Tensor& y) {
    Tensor w = compute(sizes, Role::weight, sizes.weight_shape(), x, y);
    if (auto node = track("correlate", w, x, y)) {
        node.rule([sizes, x, y](Backward& back, const Tensor& dw) {
            if (back.needs(0)) back.add(0, convolve_transposed(sizes, y, dw));
            if (back.needs(1)) back.add(1, convolve(sizes, x, dw));
        });
    }
    return w;
}

}  // namespace ebb::detail
