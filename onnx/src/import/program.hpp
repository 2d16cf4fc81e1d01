#pragma once

#include "import/rows.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {

/// Gives each initializer its role, or makes it a constant. Throws for an option that names none.
void sort_initializers(Graph& graph, const OnnxLoadOptions& options);

/// Replaces the steps into which exporters break a layer by the one op that ebb has for it.
void fuse(Graph& graph);

/// A graph made ready to run. It holds no weights, so that any number of models and threads can share it.
class Program {
public:
    /// `graph` is pruned, and ebb has all its operators. Of its initializers' values only the dtypes are kept.
    explicit Program(Graph graph);

    /// As it was given, before any fusion.
    const Graph& graph() const { return graph_; }

    /// Whether some node was exported for training.
    bool has_mode() const { return has_mode_; }

    /// `cells` has a tensor for each initializer. In training, the statistics among them are replaced.
    PoolVector<Tensor> run(std::span<const Tensor> inputs, std::span<Tensor> cells, bool training) const;

private:
    /// Values are numbered: inputs, then cells, then the nodes' outputs.
    using Position = std::size_t;
    static constexpr Position none = SIZE_MAX;

    struct Step {
        const GraphNode* node;
        const Import* entry;
        Position guard = none;
        std::vector<Position> inputs{}, outputs{};  ///< `none` for one that is left out, or that nobody reads.
        std::vector<Position> last_reads{};
        std::optional<Tensor> constant{};
    };

    /// Throws unless the inputs fit the graph's.
    BatchSizes batch_of(std::span<const Tensor> inputs, const Conditions& how) const;
    void require_rows(std::span<const Tensor> outputs, std::span<const Rows> rows, BatchSizes batch) const;

    Graph graph_, fused_;
    std::vector<Step> steps_;
    std::vector<Position> outputs_;
    Position count_ = 0;
    bool has_mode_ = false;
};

}  // namespace ebb::detail::onnx
