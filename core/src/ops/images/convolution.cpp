#include "kernels/images/convolution.hpp"

#include <cstring>

#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/detail/ops/rounding.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/reduce.hpp"
#include "ops/elementwise/operands.hpp"
#include "ops/images/windows.hpp"
#include "ops/products/fusable.hpp"

namespace ebb::detail {
namespace {

/// One of a convolution's three arrays from the other two: images and the weight, or for the weight the input and the
/// output. The last input is a bias for the result's channels, which has no elements if it is absent.
struct Convolve {
    const char* name;
    Convolution sizes;
    Role role;
    DType dtype;
    bool rounds;                              ///< Its operands, to bf16.
    std::optional<Function> activation = {};  ///< Its derivative reads only its value.
    Tensor a = {}, b = {}, y = {};

    void list(Attributes& attributes) const { list_window(sizes.window, attributes.add("groups", sizes.groups)); }
    Shape shape(const Tensor&, const Tensor&, const Tensor&) const {
        return role == Role::input    ? sizes.input_shape()
               : role == Role::weight ? sizes.weight_shape()
                                      : sizes.output_shape();
    }

    /// The arrays in the order of `Role`.
    template <class T>
    std::array<T*, 3> arrays(Tensor& result, const Tensor& left, const Tensor& right) const {
        T *first = const_cast<T*>(in<T>(left)), *second = const_cast<T*>(in<T>(right)), *to = out<T>(result);
        return role == Role::input    ? std::array{to, second, first}
               : role == Role::weight ? std::array{first, to, second}
                                      : std::array{first, second, to};
    }

    template <class T>
    ConvolutionTask<T> task(const std::array<T*, 3>& all, const Tensor& bias) const {
        return {sizes, role, all[0], all[1], all[2], bias.size() != 0 ? in<T>(bias) : nullptr, activation};
    }

    void compute_exactly(Tensor& result, const Tensor& left, const Tensor& right, const Tensor& bias) const {
        with_float_type(dtype, [&]<class T>(T) { run_convolution(task(arrays<T>(result, left, right), bias)); });
    }

    void compute(Tensor& result, const Tensor& left, const Tensor& right, const Tensor& bias) {
        if (sizes.batch == 0) {
            std::memset(out<void>(result), 0, byte_count(storage_of(result)));
        } else if (!rounds) {
            compute_exactly(result, left, right, bias);
        } else {
            a = rounded_operand(left);
            b = rounded_operand(right);
            if (convolve_bf16_with_onednn(sizes, role, arrays<void>(result, a, b))) {
                return finish_images(task<float>({out<float>(result), nullptr, out<float>(result)}, bias));
            }
            compute_exactly(result, cast(a, f32), cast(b, f32), bias);
        }
    }
    void save(Needs needs, const Tensor& result, const Tensor& left, const Tensor& right, const Tensor&) {
        a = kept_operand(needs(1), rounds ? a : left, left);
        b = kept_operand(needs(0), rounds ? b : right, right);
        if (activation) y = result;
    }
    void backward(Backward& back, Tensor& adjoint) const {
        if (activation) adjoint = chain_through(*activation, 0, std::move(adjoint), y, y, y);
        const Tensor dy = rounds && !Backward::recording() ? rounded_operand(adjoint) : adjoint;
        const auto other = [&](Role wanted, const Tensor& left, const Tensor& right) {
            return apply(Convolve{name_for(wanted), sizes, wanted, dtype, rounds}, left, right, Tensor{});
        };
        if (role == Role::weight) {
            if (back.needs(0)) back.add(0, other(Role::input, b, dy));
            if (back.needs(1)) back.add(1, other(Role::output, a, dy));
            return;
        }
        const bool transposed = role == Role::input;
        if (back.needs(2)) back.add(2, sum(sum(as_lines(adjoint, split_at(adjoint.shape(), 1, 2)), 2), 0));
        if (back.needs(1)) back.add(1, transposed ? other(Role::weight, dy, a) : other(Role::weight, a, dy));
        if (back.needs(0)) back.add(0, other(transposed ? Role::output : Role::input, dy, b));
    }

    static const char* name_for(Role made) {
        return std::array{"convolve_transposed", "correlate", "convolve"}[static_cast<std::size_t>(made)];
    }
};

Tensor convolved(const Convolution& sizes, Role role, const Tensor& a, const Tensor& b, const Tensor* bias,
                 Activation activation) {
    require_floating("convolution", a);
    const bool rounds = is_mixed(a.dtype()) && gains_from_bf16(sizes);
    const std::optional<Function> fused = fusable(activation);
    const char* name = fused ? describe(*fused).name : Convolve::name_for(role);
    Tensor y = apply(Convolve{name, sizes, role, a.dtype(), rounds, fused}, a, b, bias != nullptr ? *bias : Tensor{});
    if (fused || activation == nullptr) return y;
    return activation(y);
}

}  // namespace

Tensor convolve(const Convolution& sizes, const Tensor& x, const Tensor& w, const Tensor* bias, Activation activation) {
    return convolved(sizes, Role::output, x, w, bias, activation);
}

Tensor convolve_transposed(const Convolution& sizes, const Tensor& y, const Tensor& w, const Tensor* bias,
                           Activation activation) {
    return convolved(sizes, Role::input, y, w, bias, activation);
}

}  // namespace ebb::detail
