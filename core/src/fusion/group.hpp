#pragma once

#include "ebb/core/tensor.hpp"
#include "fusion/plans.hpp"

namespace ebb::detail {

/// How a pending tensor is computed.
struct Recipe final : Pending {
    void compute(Storage& storage) override;

    std::shared_ptr<Planner> planner;
    Function f{};
    Id id = 0;        ///< The result's.
    Index order = 0;  ///< Among the ops of its call.

    /// The operands, until the result has its elements; their slots; and how many readers each had before.
    std::array<Tensor, 2> operands;
    std::array<Slot, 2> slots{};
    std::array<std::uint32_t, 2> earlier_readers{};

    std::shared_ptr<Planned> summed_by;  ///< A sum that computed it and did not keep it.
};

inline Recipe& recipe_of(const Storage& storage) { return static_cast<Recipe&>(*storage.pending); }

/// The pending ops behind a tensor, down to the leaves whose elements exist. Use it under the planner's lock.
class Group {
public:
    struct Member {
        Storage* storage;
        Slot slot;
        std::array<int, 2> operands{Expression::absent, Expression::absent};
        std::uint32_t readers = 0, earlier_readers = 0;  ///< In the group; and, of a leaf, before the group.

        bool is_leaf() const { return operands[0] == Expression::absent; }
    };

    explicit Group(Storage& root);

    /// The root is last.
    const PoolVector<Member>& members() const { return members_; }

    /// Whether it has too many ops, or keeps too much memory alive in the place of one result.
    bool is_too_large() const;

    /// Only of a group that is not too large.
    Expression expression() const;

    /// For each member; empty for an op.
    PoolVector<Binding> bindings() const;

    /// Gives the root its elements, and likewise every op that something outside the group holds.
    void compute() const;

private:
    void gather_ops(Storage& storage, PoolVector<Storage*>& ops) const;
    int add_reader(const Recipe& reader, int k);

    Storage& root_;
    PoolVector<Member> members_;
    int ops_ = 0;
};

}  // namespace ebb::detail
