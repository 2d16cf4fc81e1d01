#include "kernels/images/convolution.hpp"

#include <cstring>

#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/images/direct_tiles.hpp"
#include "ops/images/windows.hpp"

namespace ebb::detail {
namespace {

/// One of a convolution's three arrays from the other two: images and the weight, or for the weight the input and the
/// output. The last input is a bias for the result's channels, which has no elements if it is absent.
struct Convolve {
    const char* name;
    Convolution sizes;
    Role role;
    Tensor a = {}, b = {};

    void list(Attributes& attributes) const { list_window(sizes.window, attributes.add("groups", sizes.groups)); }
    Shape shape(const Tensor&, const Tensor&, const Tensor&) const {
        return role == Role::input    ? sizes.input_shape()
               : role == Role::weight ? sizes.weight_shape()
                                      : sizes.output_shape();
    }

    void compute(Tensor& result, const Tensor& left, const Tensor& right, const Tensor& bias) const {
        if (sizes.batch == 0) {
            std::memset(out<void>(result), 0, byte_count(storage_of(result)));
            return;
        }
        with_float_type(result.dtype(), [&]<class T>(T) {
            T *first = const_cast<T*>(in<T>(left)), *second = const_cast<T*>(in<T>(right)), *to = out<T>(result);
            ConvolutionTask<T> task = role == Role::input    ? ConvolutionTask<T>{sizes, role, to, second, first}
                                      : role == Role::weight ? ConvolutionTask<T>{sizes, role, first, to, second}
                                                             : ConvolutionTask<T>{sizes, role, first, second, to};
            if (bias.size() != 0) task.bias = in<T>(bias);
            bool done = convolve_as_products(task);
            if constexpr (std::is_same_v<T, float>) done = done || convolve_with_onednn(task);
            if (!done) return convolve_directly(task);
            if (task.bias != nullptr)
                tuned<DirectKernels<T>>().add_to_channels(task.bias, split_at(result.shape(), 1, 2), to);
        });
    }

    void save(Needs needs, const Tensor&, const Tensor& left, const Tensor& right, const Tensor&) {
        if (needs(1)) a = left;
        if (needs(0)) b = right;
    }
    void backward(Backward& back, const Tensor& adjoint) const {
        if (role == Role::weight) {
            if (back.needs(0)) back.add(0, convolve_transposed(sizes, b, adjoint));
            if (back.needs(1)) back.add(1, convolve(sizes, a, adjoint));
            return;
        }
        const bool transposed = role == Role::input;
        if (back.needs(2)) back.add(2, sum(sum(as_lines(adjoint, split_at(adjoint.shape(), 1, 2)), 2), 0));
        if (back.needs(1)) back.add(1, transposed ? correlate(sizes, adjoint, a) : correlate(sizes, a, adjoint));
        if (back.needs(0)) back.add(0, (transposed ? convolve : convolve_transposed)(sizes, adjoint, b, nullptr));
    }
};

Tensor convolved(Convolve op, const Tensor& a, const Tensor& b, const Tensor* bias) {
    return apply(std::move(op), a, b, bias != nullptr ? *bias : Tensor{});
}

}  // namespace

Tensor convolve(const Convolution& sizes, const Tensor& x, const Tensor& w, const Tensor* bias) {
    return convolved({"convolve", sizes, Role::output}, x, w, bias);
}

Tensor convolve_transposed(const Convolution& sizes, const Tensor& y, const Tensor& w, const Tensor* bias) {
    return convolved({"convolve_transposed", sizes, Role::input}, y, w, bias);
}

Tensor correlate(const Convolution& sizes, const Tensor& x, const Tensor& y) {
    return convolved({"correlate", sizes, Role::weight}, x, y, nullptr);
}

}  // namespace ebb::detail
