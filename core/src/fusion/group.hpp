#pragma once

#include "ebb/core/tensor.hpp"
#include "fusion/program.hpp"

namespace ebb::detail {

/// How a pending tensor is computed. Any thread may be the first to read one, and two that race get the same elements.
struct Recipe final : Pending {
    explicit Recipe(ElementOp given) : op(given) {}
    void compute(Storage& storage) override;

    ElementOp op;
    std::size_t arity = 0;
    std::array<Tensor, 3> operands;  ///< Until the result has its elements. Read them under `lock_of` this.
    Id id = 0;                       ///< The result's, if it is tracked.
    std::atomic<bool> summed{false};
};

inline bool awaits_fusion(const Storage& storage) { return storage.form == Form::fused && is_pending(storage); }
inline Recipe& recipe_of(const Storage& storage) { return static_cast<Recipe&>(*storage.pending); }

/// The pending ops behind a tensor, which all have its shape, down to the leaves that they read.
class Group {
public:
    struct Member {
        Tensor tensor;
        Expression::Term term;
        int readers = 0;  ///< In the group.

        bool is_leaf() const { return term.is_leaf(); }
    };

    explicit Group(const Tensor& root) { add(root); }

    /// Each after its operands. The root is last, and is a leaf if another thread has just computed it.
    const PoolVector<Member>& members() const { return members_; }

    /// Whether it has too many ops, or keeps too much memory alive in the place of one result.
    bool is_too_large() const;

    /// Marks its ops as summed. Returns false if one of them was already.
    bool mark_summed() const;

    /// The form of a pass that sums the root and, `with_gradients`, differentiates that in the tracked leaves.
    Expression as_sum(bool with_gradients) const;

    /// One for each member, which is empty for an op.
    PoolVector<Binding> bindings() const;

    /// Gives the root its elements, and likewise every op that something outside the group holds.
    void compute() const;

private:
    int add(const Tensor& x);
    const Tensor& root() const { return members_.back().tensor; }
    Expression expression() const;

    PoolVector<Member> members_;
};

}  // namespace ebb::detail
