#pragma once

// Runs a graph on a multiple of the batch size that its file fixes. The rows of the batch are followed from node to
// node, and each node must be known to keep them apart. That rests on operators, shapes and constants, and on no trial.

#include "import/run.hpp"

namespace ebb::detail::onnx {

struct BatchSizes {
    Index fixed = 0, given = 0;  ///< The second is a multiple of the first.
};

/// Where the rows lie in a value: index i along `axis` belongs to row (i / inner) % batch. A reshape may have merged
/// other axes into that one, such as the heads of an attention.
struct RowAxis {
    int axis;  ///< Counted from the end, so negative.
    Index inner = 1;
};

/// Nothing for a value that all rows share.
using Rows = std::optional<RowAxis>;

/// Says that a node is not known to keep the rows apart.
struct MixesRows {};

/// One node, as it runs on the larger batch.
class BatchedNode {
public:
    /// `operands` are those that `x` reads, and `rows` has an entry for each. Those that state the fixed size, such as
    /// the shape of a `Reshape`, are pointed at tensors that this object holds. Throws `MixesRows`.
    BatchedNode(const Run& x, BatchSizes batch, std::span<const Tensor*> operands, std::span<const Rows> rows);
    BatchedNode(const BatchedNode&) = delete;
    BatchedNode& operator=(const BatchedNode&) = delete;

    Rows rows_of_output(std::size_t k) const { return outputs_[std::min(k, outputs_.size() - 1)]; }

private:
    /// A value's shape at the size that the file fixes, and its rows.
    struct Layout {
        Shape shape;
        RowAxis rows;
    };

    Layout layout_of_first() const;
    void replace(std::size_t k, Tensor operand);
    RowAxis rows_after_reshape(const Layout& from, const Shape& to) const;
    Layout reshape_by(const Layout& from, std::size_t k);

    RowAxis follow_flatten() const;
    RowAxis follow_swap();
    RowAxis follow_expand();
    RowAxis follow_resize();
    void follow_signature();
    void line_up(std::size_t k, int axis, Index length, Index inner, bool broadcasts);

    const Run& x_;
    BatchSizes batch_;
    Index multiple_;
    std::span<const Tensor*> operands_;
    std::span<const Rows> rows_;
    PoolVector<Tensor> replaced_;
    PoolVector<Rows> outputs_;
};

}  // namespace ebb::detail::onnx
