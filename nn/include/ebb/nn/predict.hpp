#pragma once

#include <span>

#include "ebb/nn/layer.hpp"

namespace ebb {

namespace detail {

struct Served {
    FunctionRef<Tensor(const Tensor&)> forward;
    std::optional<TreeRef> tree;
};

/// The caller's memory. `Void` is const for an input.
template <class Void>
struct Buffer {
    template <class T, std::size_t extent>
    explicit Buffer(std::span<T, extent> elements)
        : data(elements.data()), size(std::ssize(elements)), dtype(dtype_of<std::remove_const_t<T>>) {}

    Void* data;
    Index size;
    DType dtype;
};

Shape serve(const Served& model, Buffer<const void> input, const Shape& shape, Buffer<void> output);

}  // namespace detail

/// Runs `model` on `input`, seen as a tensor of `shape`, and writes the result to `output`, which may overlap it.
/// Both are contiguous ranges of a dtype's own type, such as floats for an f32 model. Returns the result's shape.
///
/// After a first call on a thread it allocates nothing, and any number of threads may call it on one model, as long as
/// none changes the model. Throws, with `output` untouched, if a layer is in train mode, or unless `input` fills
/// `shape` and the result fills `output`.
template <class Model, class Input, class Output>
Shape predict(const Model& model, const Input& input, const Shape& shape, Output&& output) {
    const auto forward = [&](const Tensor& x) -> Tensor { return model(x); };
    detail::Served served{forward, std::nullopt};
    if constexpr (detail::Tree<Model>) served.tree.emplace(model);
    return detail::serve(served, detail::Buffer<const void>(std::span(input)), shape,
                         detail::Buffer<void>(std::span(output)));
}

/// The same for one row of features, which the model sees as [1, features].
template <class Model, class Input, class Output>
Shape predict(const Model& model, const Input& input, Output&& output) {
    return ebb::predict(model, input, {1, std::size(input)}, output);
}

}  // namespace ebb
