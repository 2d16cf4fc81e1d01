// A dense layer as one node, which saves only its input and its output wherever the activation allows.

#include "ebb/core/detail/track.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/gemm.hpp"
#include "kernels/reduce.hpp"
#include "ops/elementwise.hpp"
#include "storage.hpp"

namespace ebb::detail {
namespace {

using Activation = Tensor (*)(const Tensor&);

/// A layer holds its activation as a pointer, and this is the one place that turns it into a value.
std::optional<Function> row_of(Activation activation) {
#define EBB_ADDRESS(name, ...) static_cast<Activation>(ebb::name),
    static constexpr std::array addresses{EBB_UNARY_FUNCTIONS(EBB_ADDRESS)};
    if (activation == nullptr) return std::nullopt;
    for (const Function usual : {Function::relu, Function::tanh}) {
        if (activation == addresses[static_cast<std::size_t>(usual)]) return usual;
    }
    const auto* found = std::find(addresses.begin(), addresses.end(), activation);
    return found != addresses.end() ? std::optional(static_cast<Function>(found - addresses.begin())) : std::nullopt;
}

struct Sizes {
    Index rows, inputs, outputs;
};

/// The rule in ops that can be differentiated again. `dz` is the adjoint before the activation.
void send_by_ops(Backward& back, Sizes sizes, Tensor dz, const Tensor& x, const Tensor& weight) {
    dz = with_shape(std::move(dz), {sizes.rows, sizes.outputs});
    if (back.needs(0)) back.add(0, product(dz, weight));
    if (back.needs(1)) back.add(1, product(dz, with_shape(x, {sizes.rows, sizes.inputs}), {.a = true}));
    if (back.needs(2)) back.add(2, sum_to(dz, {sizes.outputs}));
}

/// The same, straight on the kernels: a tiny layer costs little more than its ops' bookkeeping would.
template <class T>
void send_by_kernels(Backward& back, Sizes sizes, Tensor dz, const Tensor& x, const Tensor& weight) {
    const auto [rows, inputs, outputs] = sizes;
    const Matrix<T> adjoint{in<T>(dz), outputs, 1};
    if (back.needs(1)) {
        Tensor dw = uninitialised({outputs, inputs}, dtype_of<T>);
        gemm(Product<T>{outputs, inputs, rows, adjoint.transposed(), {in<T>(x), inputs, 1}, out<T>(dw), inputs});
        back.add(1, std::move(dw));
    }
    if (back.needs(0)) {
        Tensor dx = uninitialised({rows, inputs}, dtype_of<T>);
        gemm(Product<T>{rows, inputs, outputs, adjoint, {in<T>(weight), inputs, 1}, out<T>(dx), inputs});
        back.add(0, std::move(dx));
    }
    if (back.needs(2) && rows == 1) {
        back.add(2, std::move(dz));
    } else if (back.needs(2)) {
        Tensor db = uninitialised({outputs}, dtype_of<T>);
        tuned<ReduceKernels<T>>().sum_middle(adjoint.data, {1, rows, outputs}, 1, out<T>(db));
        back.add(2, std::move(db));
    }
}

std::optional<Function> fusable_row(Activation activation) {
    const std::optional<Function> f = row_of(activation);
    // The NaN check wants to tell the product's faults from the activation's.
    if (f && (describe(*f).reads[0].a || nan_check_on.load(std::memory_order_relaxed))) return std::nullopt;
    return f;
}

}  // namespace

const char* activation_name(Activation activation) {
    const std::optional<Function> f = row_of(activation);
    return f ? describe(*f).name : nullptr;
}

Tensor affine(const Tensor& x, const Tensor& weight, const Tensor* bias, Activation activation) {
    const std::optional<Function> fused = fusable_row(activation);

    const Sizes sizes{split_at(x.shape(), 0, x.rank() - 1).length, weight.shape(1), weight.shape(0)};
    Shape shape = x.shape();
    shape[-1] = sizes.outputs;
    Tensor y = uninitialised(shape, x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) {
        const auto [rows, inputs, outputs] = sizes;
        gemm(Product<T>{rows,
                        outputs,
                        inputs,
                        {in<T>(x), inputs, 1},
                        {in<T>(weight), 1, inputs},
                        out<T>(y),
                        outputs,
                        bias != nullptr ? in<T>(*bias) : nullptr});
    });
    if (fused) map_arrays(*fused, y.dtype(), y.size(), out<void>(y), in<void>(y), in<void>(y));

    const Tensor none;
    if (auto node = track("Dense", y, x, weight, bias != nullptr ? *bias : none)) {
        node.rule([sizes, fused, input = node.needs(1) ? x : none, w = node.needs(0) ? weight : none,
                   output = fused ? y : none](Backward& back, Tensor& dy) {
            Tensor dz = fused ? chain_through(*fused, 0, std::move(dy), output, output, output) : std::move(dy);
            if (Backward::recording()) return send_by_ops(back, sizes, std::move(dz), input, w);
            with_float_type(dz.dtype(), [&]<class T>(T) { send_by_kernels<T>(back, sizes, std::move(dz), input, w); });
        });
    }
    return fused || activation == nullptr ? y : activation(y);
}

}  // namespace ebb::detail
