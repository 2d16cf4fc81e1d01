#pragma once

#include <mutex>

#include "operators/operators.hpp"

namespace ebb::detail::onnx {

/// Gives each initializer its part: a weight stays one, a running statistic is marked, and the rest become constants.
void sort_initializers(Graph& graph);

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

    Conditions conditions_for(std::span<const Tensor> inputs, std::span<const Tensor> cells) const;
    PoolVector<Tensor> run_whole(std::span<const Tensor> inputs, std::span<Tensor> cells, const Conditions& how) const;
    PoolVector<Tensor> run_in_slices(std::span<const Tensor> inputs, std::span<Tensor> cells, Conditions how) const;
    bool stretches(std::span<const Tensor> inputs, std::span<Tensor> cells, Conditions how) const;

    Graph graph_, fused_;
    std::vector<Step> steps_;
    std::vector<Position> outputs_;
    Position count_ = 0;
    bool has_mode_ = false;

    mutable std::once_flag tried_stretching_;
    mutable bool stretches_ = false;
};

/// Whether two results of one computation are the same but for rounding.
bool agree(const Tensor& a, const Tensor& b);

}  // namespace ebb::detail::onnx
