#include "ebb/core/elementwise.hpp"

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/tiles.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb::detail {
namespace {

constexpr const char* op_name = "elementwise";

DType floating_dtype(std::span<const Tensor> operands) {
    const auto floating = [](const Tensor& x) { return is_floating(x.dtype()); };
    const auto first = std::find_if(operands.begin(), operands.end(), floating);
    if (first == operands.end()) require_floating(op_name, operands[0]);
    for (const Tensor& x : operands) {
        if (floating(x)) require_same_dtype(op_name, *first, x);
    }
    return first->dtype();
}

bool any_is_tracked(std::span<const Tensor> inputs) {
    return std::any_of(inputs.begin(), inputs.end(), [](const Tensor& x) { return is_tracked(x); });
}

/// Fills `outputs` a tile at a time. The kernel sees doubles whatever the dtype, so users compile it only once.
template <class T>
void run_tiles(ScalarFunction::Kernel kernel, std::span<const Tensor> operands, std::span<Tensor> outputs) {
    const Shape& shape = outputs[0].shape();
    const Index size = outputs[0].size(), arity = std::ssize(operands), arrays = arity + std::ssize(outputs);
    const Scratch<double> buffer(arrays * tile_length);
    const Scratch<T> gathered(tile_length);
    PoolVector<double*> tiles;
    PoolVector<Strided> views;
    for (Index k = 0; k < arrays; ++k) tiles.push_back(&buffer[k * tile_length]);
    for (const Tensor& x : operands) views.push_back(Strided::broadcast(x.shape(), shape));

    for (Index begin = 0; begin < size; begin += tile_length) {
        const Index count = std::min(tile_length, size - begin);
        for (Index k = 0; k < arity; ++k) {
            tuned<CopyKernels>().copy_range(dtype_of<T>, views[k], in<T>(operands[k]), begin, count, gathered.data());
            convert(dtype_of<T>, gathered.data(), count, f64, tiles[k]);
        }
        kernel(count, tiles.data(), tiles.data() + arity);
        for (Index k = arity; k < arrays; ++k)
            convert(f64, tiles[k], count, dtype_of<T>, out<T>(outputs[k - arity]) + begin);
    }
}

/// Partials carry no second derivatives, so under a nested gradient every step of the function goes on the tape.
Tensor run_on_reals(const ScalarFunction& f, PoolVector<Tensor> operands, const Shape& shape) {
    for (Tensor& x : operands) x = broadcast_to(x, shape);
    PoolVector<Real> arguments(operands.size()), results(static_cast<std::size_t>(operands[0].size()));
    for (Index i = 0; i < std::ssize(results); ++i) {
        for (std::size_t k = 0; k < operands.size(); ++k) arguments[k] = read_element(operands[k], i);
        results[i] = f.on_reals(arguments.data());
    }
    return reshape(stack(results, operands[0].dtype()), shape);
}

/// A user's function of elements of one dtype. It keeps its derivatives in the tracked inputs, in the result's shape.
struct MapScalars {
    static constexpr const char* name = op_name;
    const ScalarFunction* f;  ///< Valid only until the op has run.
    DType dtype;
    PoolVector<Tensor> outputs = {};
    PoolVector<Shape> shapes = {};

    Shape shape(Many<Tensor> inputs) const {
        Shape common;
        for (const Tensor& x : inputs.all) common = broadcast_shapes(name, common, x.shape());
        return common;
    }
    void compute(Tensor& y, Many<Tensor> inputs) {
        const bool tracked = any_is_tracked(inputs.all);
        outputs.assign(1, y);
        while (tracked && outputs.size() <= inputs.all.size()) outputs.push_back(uninitialised_like(y, dtype));
        with_float_type(dtype, [&]<class T>(T) {
            run_tiles<T>(tracked ? f->values_and_partials : f->values, inputs.all, outputs);
        });
        outputs[0] = {};
    }
    void save(Needs needs, const Tensor&, Many<Tensor> inputs) {
        for (std::size_t k = 0; k < inputs.all.size(); ++k) {
            shapes.push_back(inputs.all[k].shape());
            if (!needs(k)) outputs[1 + k] = {};
        }
    }
    void backward(Backward& back, const Tensor& dy) const {
        for (std::size_t k = 0; k < shapes.size(); ++k) {
            if (back.needs(k)) back.add(k, sum_to(strong_product(dy, outputs[1 + k]), shapes[k]));
        }
    }
};

}  // namespace

Tensor map_scalar_function(const ScalarFunction& f, std::span<const Tensor> given) {
    const DType dtype = floating_dtype(given);
    PoolVector<Tensor> inputs;
    for (const Tensor& x : given) inputs.push_back(cast(x, dtype));
    MapScalars op{&f, dtype};
    if (is_nested() && any_is_tracked(inputs)) return run_on_reals(f, inputs, op.shape({inputs}));
    return apply(std::move(op), Many<Tensor>{inputs});
}

}  // namespace ebb::detail
