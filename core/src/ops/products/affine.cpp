// A dense layer as one op, which saves only its input and its output wherever the activation allows.

#include <algorithm>

#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "kernels/reductions/reduce.hpp"
#include "ops/elementwise/operands.hpp"
#include "ops/products/fusable.hpp"
#include "ops/products/product.hpp"

namespace ebb {

Activation::Activation(Pointer function) : function_(function) {
#define EBB_ADDRESS(name, ...) static_cast<Pointer>(ebb::name),
    static constexpr std::array addresses{EBB_UNARY_FUNCTIONS(EBB_ADDRESS)};
#undef EBB_ADDRESS
    const auto* found = function != nullptr ? std::find(addresses.begin(), addresses.end(), function) : addresses.end();
    if (found != addresses.end()) elementwise_ = static_cast<detail::Function>(found - addresses.begin());
}

namespace detail {
namespace {

/// Its inputs are x, the weight and the bias, which has no elements if it is absent.
struct Affine {
    const char* name;  ///< With an activation it is that one's, so the tape says what made the result.
    FlatProduct product;
    std::optional<Function> activation;  ///< Its derivative reads only its value.
    Tensor y = {};

    void list(Attributes& attributes) const { product.list(attributes); }
    Shape shape(const Tensor& x, const Tensor&, const Tensor&) const {
        Shape result = x.shape();
        result[-1] = product.n;
        return result;
    }
    void compute(Tensor& result, const Tensor& x, const Tensor& weight, const Tensor& bias) {
        product.compute(result, x, weight, bias.size() != 0 ? &bias : nullptr);
        void* elements = out<void>(result);
        if (activation) map_arrays(*activation, result.dtype(), result.size(), elements, elements, elements);
    }
    void save(Needs needs, const Tensor& result, const Tensor& x, const Tensor& weight, const Tensor&) {
        product.save(needs, result, x, weight);
        if (!activation) return;
        // The derivative of relu reads only the sign, and the next product will want this copy too.
        y = product.rounds && activation == Function::relu && !is_nested() ? rounded_operand(result) : result;
    }
    void undo_activation(Tensor& dy) const {
        if (!activation) return;
        const auto through = [&](const Tensor& value) {
            dy = chain_through(*activation, 0, std::move(dy), value, value, value);
        };
        y.dtype() == bf16 ? through(cast(y, f32)) : through(y);
    }
    void backward(Backward& back, Tensor& dy) const {
        undo_activation(dy);
        product.backward(back, dy);
        if (!back.needs(2)) return;
        if (product.m == 1) return back.add(2, std::move(dy));
        Tensor db = back.blank(2);
        with_float_type(db.dtype(), [&]<class T>(T) {
            tuned<ReduceKernels<T>>().sum_middle(in<T>(dy), {1, product.m, product.n}, 1, out<T>(db));
        });
        back.add(2, std::move(db));
    }
    void backward_in_ops(Backward& back, Tensor& dy) const {
        undo_activation(dy);
        product.backward_in_ops(back, dy);
        if (back.needs(2)) back.add(2, sum_to(dy, {product.n}));
    }
};

}  // namespace

Tensor affine(const Tensor& x, const Tensor& weight, const Tensor* bias, Activation activation, bool by_inputs) {
    if (bias != nullptr && bias->dtype() == bf16) [[unlikely]] {
        const Tensor widened = cast(*bias, f32);
        return affine(x, weight, &widened, activation, by_inputs);
    }
    const std::optional<Function> fused = fusable(activation);
    const Index rows = row_count(x), outputs = weight.shape().begin()[by_inputs ? 1 : 0];
    const Tensor absent;
    const char* name = fused ? describe(*fused).name : "Dense";
    Tensor y = apply(Affine{name, {1, rows, outputs, x.shape().end()[-1], {.b = !by_inputs}}, fused}, x, weight,
                     bias != nullptr ? *bias : absent);
    if (fused || activation == nullptr) return y;
    return activation(y);
}

}  // namespace detail
}  // namespace ebb
