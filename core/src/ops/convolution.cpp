#include "kernels/convolution.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/detail/windows.hpp"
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
        tuned<ConvolutionKernels<T>>().unfolded(task);
    });
    return result;
}

void add_to_channels(Tensor& images, const Tensor& bias) {
    with_float_type(images.dtype(), [&]<class T>(T) {
        tuned<ConvolutionKernels<T>>().add_to_channels(in<T>(bias), split_at(images.shape(), 1, 2), out<T>(images));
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
