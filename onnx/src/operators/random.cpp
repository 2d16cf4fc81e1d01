// Draws, from this thread's generator. No file's `seed` is honoured, since runtimes have generators of their own.

#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

/// Also checks that the node may draw.
DType dtype_of_draws(const Run& x, DType otherwise) {
    if (x.flag(only_in_training) && !x.conditions.training) {
        fail(
            "the file was exported for training, and does not say what becomes of these draws in eval mode; "
            "export the model in eval mode as well");
    }
    const std::optional<DType> dtype = widened(x.whole("dtype", element_of(otherwise)));
    if (!dtype) fail("expected a dtype that ebb has, got the element type {}", x.whole("dtype", 0));
    return x.dtype(*dtype);
}

Tensor uniform_draws(const Run& x, const Shape& shape, DType dtype) {
    return uniform(shape, x.number("low", 0), x.number("high", 1), dtype);
}
Tensor normal_draws(const Run& x, const Shape& shape, DType dtype) {
    return x.number("mean", 0) + x.number("scale", 1) * randn(shape, dtype);
}

using Draw = Tensor (*)(const Run&, const Shape&, DType);

template <Draw draw>
Tensor run_draws(const Run& x) {
    return draw(x, shape_from(x.node.get("shape", Ints{})), dtype_of_draws(x, f32));
}
template <Draw draw>
Tensor run_draws_like(const Run& x) {
    return draw(x, x[0].shape(), dtype_of_draws(x, x[0].dtype()));
}

Tensor run_bernoulli(const Run& x) {
    const DType own = x.floating(0).dtype(), dtype = dtype_of_draws(x, own);
    return cast(uniform(x[0].shape(), own) < x[0], dtype);
}

}  // namespace

Family random_family() {
    constexpr unsigned all = from_input(0);
    return {"random",
            {{"RandomUniform", 1, "dtype high low shape", run_draws<uniform_draws>},
             {"RandomUniformLike", 1, "dtype high low", run_draws_like<uniform_draws>, all},
             {"RandomNormal", 1, "dtype mean scale shape", run_draws<normal_draws>},
             {"RandomNormalLike", 1, "dtype mean scale", run_draws_like<normal_draws>, all},
             {"Bernoulli", 15, "dtype", run_bernoulli, all}},
            {}};
}

}  // namespace ebb::detail::onnx
