#pragma once

#include "ebb/core/activation.hpp"
#include "graph.hpp"

namespace ebb::detail::onnx {

/// How a graph is being run.
struct Conditions {
    bool training = false;            ///< Otherwise nodes that were exported for training run as for inference.
    std::optional<DType> floating{};  ///< Stands for f32 and f64 alike, once the weights have been cast.
};

/// One node as it runs. Nothing about it has been checked but its attributes' names, so each access throws for what
/// is missing or of the wrong type.
class Run {
public:
    /// A null input is left out, and a null output is not wanted.
    Run(const GraphNode& running, Index version, const Conditions& how, std::span<const Tensor* const> inputs,
        std::span<std::optional<Tensor>* const> outputs)
        : node(running), opset(version), conditions(how), inputs_(inputs), outputs_(outputs) {}

    std::size_t count() const { return inputs_.size(); }
    bool has(std::size_t k) const { return k < count() && inputs_[k] != nullptr; }
    const Tensor& operator[](std::size_t k) const;
    PoolVector<Tensor> all() const;

    /// An input that must be f32 or f64; and one that must have this shape, and the dtype of the first.
    const Tensor& floating(std::size_t k) const;
    const Tensor& shaped(std::size_t k, const Shape& shape) const;

    /// The numbers in an input.
    Ints ints(std::size_t k) const;
    Index whole(std::size_t k) const;
    /// A list that older opsets give as the attribute `name`, and newer ones as input `k`.
    std::optional<Ints> ints(std::size_t k, std::string_view name) const;

    Index whole(std::string_view name, Index otherwise) const { return node.get(name, otherwise); }
    bool flag(std::string_view name, bool otherwise = false) const { return whole(name, otherwise ? 1 : 0) != 0; }
    double number(std::string_view name, double otherwise) const { return node.get(name, otherwise); }
    std::string_view text(std::string_view name, std::string_view otherwise) const;
    /// A text that must be one of `options`. The first is the default.
    std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options) const;
    /// The attribute "axis", of the first input, counted from the start.
    int axis(Index otherwise) const;
    /// The one that a fusion has named, if any.
    Activation activation() const;

    /// What a dtype in the file has become.
    DType dtype(DType declared) const {
        return is_floating(declared) ? conditions.floating.value_or(declared) : declared;
    }

    /// For the outputs after the first, which an operator returns.
    bool wants(std::size_t k) const { return k < outputs_.size() && outputs_[k] != nullptr; }
    void give(std::size_t k, Tensor output) const;

    const GraphNode& node;
    Index opset;
    const Conditions& conditions;

private:
    std::span<const Tensor* const> inputs_;
    std::span<std::optional<Tensor>* const> outputs_;
};

/// Throws past the most axes that a tensor has.
Shape shape_from(const Ints& lengths);

/// `f(x)` for any dtype, of a function such as a logarithm, whose results are not whole.
Tensor through_floats(const Tensor& x, const auto& f) {
    return is_floating(x.dtype()) ? f(x) : cast(f(cast(x, f64)), x.dtype());
}

}  // namespace ebb::detail::onnx
