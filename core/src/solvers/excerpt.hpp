#pragma once

#include <optional>

#include "tape/tape.hpp"

namespace ebb::detail {

/// A copy of the end of the running tape, as a finished call of its own. Its inputs are whatever those steps read from
/// before them, so a sweep of it costs no more than they do. It borrows the rules of the running tape.
class Excerpt {
public:
    struct Input {
        Operand original;  ///< On the running tape.
        Slot slot;         ///< In the call.
    };

    /// The steps from `begin` on, with `result` as their output.
    Excerpt(Mark begin, const Tensor& result);

    const Call& call() const { return *call_; }
    std::span<const Input> inputs() const { return inputs_; }
    const Variable& original(Slot variable) const { return source_.variable(variable); }

private:
    void copy(const ScalarRecord& record, Slot slot);
    void copy(const Node& node);
    Slot scalar(Slot original);
    Slot variable(Slot original);

    const Tape& source_;
    Mark begin_;
    PoolVector<Slot> scalars_, variables_;  ///< The copy of each slot from `begin_` on, or 0.
    PoolVector<Input> inputs_;
    std::optional<Call> call_;
};

}  // namespace ebb::detail
