#pragma once

// A branch is a short tape that goes on from the end of another, the trunk, on any thread. The trunk's ids are live on
// it, so captured values take the same inlined steps as they would there. It is swept at once and thrown away, and only
// its partials in the trunk's values are kept.

#include <mutex>

#include "tape/tape.hpp"

namespace ebb::detail {

/// The point where branches leave the running call's tape, which must record nothing until they have all ended.
struct Fork {
    Fork();

    Call& call;
    Tape& tape;
    Mark at, end = at;  ///< The end is that of the ids which any branch has used.
    Id outermost;
    std::mutex mutex;  ///< For what branches note in `call` and `end`.
};

/// A branch deals with the trunk's scalars in lines of this many, since a loop mostly reads neighbours.
inline constexpr Slot line_slots = 16;

/// A result, with its partials in the trunk's values. A line may be listed more than once.
struct BranchResult {
    double value = 0;
    PoolVector<Slot> lines;
    PoolVector<double> partials;  ///< For each slot of those lines; `unreached` for one that was not used.
    PoolVector<std::pair<Slot, Tensor>> tensors;
};

/// This thread records on it while it lives.
class Branch {
public:
    explicit Branch(Fork& fork) : fork_(fork), trunk_base_(thread_context.trunk_base, fork.tape.base()), call_(*this) {}

    Branch(const Branch&) = delete;
    Branch& operator=(const Branch&) = delete;
    ~Branch();

    BranchResult finish(const Real& output) &&;

    const Call& trunk() const { return fork_.call; }
    Id id_of(const Cell& cell);
    void note_untracked(Id id);

private:
    friend class Call;

    void note_end();
    PoolVector<Slot> renumber();

    Fork& fork_;
    Scoped<Id> trunk_base_;
    CellMap<Id> cell_ids_;
    Id last_untracked_ = 0;
    Call call_;
};

/// Takes the ids of the branches out of use on the trunk, so that a value which a branch has left behind is refused.
void retire_ids(const Fork& fork);

}  // namespace ebb::detail
