#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ebb/core/tree.hpp"
#include "ebb/nn/layer.hpp"
#include "ebb/nn/summary.hpp"

namespace ebb {

namespace detail::onnx {
class Program;
}

/// An input or an output of a graph.
struct OnnxValue {
    std::string name;
    DType dtype = f32;
    std::optional<Shape> shape{};     ///< If the file gives one. A free axis has the length -1.
    std::vector<std::string> axes{};  ///< The name of each axis; empty for one that has none.
};

struct OnnxLoadOptions {
    std::uint64_t max_bytes = std::uint64_t{1} << 34;  ///< Of all tensors, external data included.
    Index max_nodes = 1 << 18;                         ///< With every function written out where it is called.
    /// Initializers, by name, to train and not to train, whatever the file says of them.
    std::vector<std::string> parameters{}, buffers{};
};

/// An ONNX graph as a tree and a layer. Its weights are `Param`s, and its buffers `State`s, under the
/// file's names. It has a `Mode` only if the file was exported for training. Copies share their cells.
class OnnxModel : public detail::BuiltInLayer {
public:
    /// Throws unless the graph has one input and one output, and as `run` does.
    Tensor operator()(const Tensor& x) const;

    /// All the outputs from all the inputs, in the graph's order. A batch size that the file fixes may be multiplied,
    /// if each node is known to keep the rows apart. Throws, naming the input or the node, if one is not, and for a
    /// dtype or a shape that does not fit.
    std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

    const std::vector<OnnxValue>& inputs() const;
    const std::vector<OnnxValue>& outputs() const;

    /// The names of all that the nodes compute, in order.
    std::vector<std::string> value_names() const;

    /// The part of the graph that computes a named value, with that as its output. It shares this model's cells, and
    /// has only those, and the inputs, that it needs. Throws for a name that no value has.
    OnnxModel cut(std::string_view value) const;

    /// Cut before the last product or convolution with a weight, which is usually the head. Throws if there is none.
    OnnxModel without_head() const;

    std::string label() const;
    void ebb_walk(detail::Visitor& visitor);
    void ebb_outline(detail::Outline& outline) const;

private:
    friend OnnxModel load_onnx(const std::filesystem::path& path, const OnnxLoadOptions& options);
    OnnxModel() = default;
    detail::PoolVector<Tensor> evaluate(std::span<const Tensor> inputs) const;

    std::shared_ptr<const detail::onnx::Program> program_;
    detail::PoolVector<Param> weights_;
    detail::PoolVector<State> buffers_;
    std::optional<Mode> mode_;
};

/// Reads a model, and any external data, which must lie inside its folder. Throws for a damaged file, for one past a
/// limit, and with a list of all its operators, attributes and element types that ebb lacks.
OnnxModel load_onnx(const std::filesystem::path& path, const OnnxLoadOptions& options = {});

}  // namespace ebb
