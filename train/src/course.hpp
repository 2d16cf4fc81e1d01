#pragma once

#include "ebb/train/fit.hpp"

namespace ebb::detail {

/// Which batches each step of a run takes, and where its epochs end. The number of a step is all the state there is.
class Course {
public:
    /// Throws for options that are out of range, or that contradict each other.
    Course(const FitCall& call, const FitOptions& options);

    struct Span {
        Index begin, end;
    };
    /// Counts the passes from this one. Unless told, it is where the batches had come to, as in any loop over them.
    void start_at_pass(Index pass) { first_pass_ = pass; }
    Span batches_of(Index step) const;
    /// The steps of the epoch that `step` is in.
    Span epoch_of(Index step) const;
    Index steps() const { return length_ * unit_steps_; }
    Index epoch_steps() const { return epoch_steps_; }

    /// What the user counts in: "epoch" or "step".
    const char* unit() const { return unit_; }
    Index length() const { return length_; }
    double in_units(Index steps) const { return static_cast<double>(steps) / static_cast<double>(unit_steps_); }
    /// As in "epoch 2/5": where the epoch that `step` is in ends.
    std::string label(Index step) const;

private:
    Index accumulate_, pass_batches_ = 0, pass_steps_ = 0;  ///< A function that makes batches has no passes.
    Index first_pass_ = 0, epoch_steps_ = 1, unit_steps_ = 1, length_ = 1;
    const char* unit_ = "epoch";
};

}  // namespace ebb::detail
