#pragma once

#include <span>

#include "ebb/nn/layer.hpp"

namespace ebb {

namespace detail {

struct Served {
    FunctionRef<Tensor(const Tensor&)> forward;
    std::optional<TreeRef> tree;
};

Shape predict(const Served& model, std::span<const float> input, const Shape& shape, std::span<float> output);
Shape predict(const Served& model, std::span<const double> input, const Shape& shape, std::span<double> output);

}  // namespace detail

/// Runs `model` on `input`, seen as a tensor of `shape`, and writes the result to `output`, which may overlap it.
/// Both are contiguous ranges of floats, for an f32 model, or of doubles. Returns the shape of the result.
///
/// After a first call on a thread it allocates nothing, and any number of threads may call it on one model, as long as
/// none changes the model. Throws, with `output` untouched, if a layer is in train mode, or unless `input` fills
/// `shape` and the result fills `output`.
template <class Model, class Input, class Output>
Shape predict(const Model& model, const Input& input, const Shape& shape, Output&& output) {
    const auto forward = [&](const Tensor& x) -> Tensor { return model(x); };
    detail::Served served{forward, std::nullopt};
    if constexpr (detail::Tree<Model>) served.tree.emplace(model);
    return detail::predict(served, std::span(input), shape, std::span(output));
}

/// The same for one row of features, which the model sees as [1, features].
template <class Model, class Input, class Output>
Shape predict(const Model& model, const Input& input, Output&& output) {
    return ebb::predict(model, input, {1, std::size(input)}, output);
}

}  // namespace ebb
