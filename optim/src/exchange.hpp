#pragma once

#include <unistd.h>

#include <memory>
#include <span>

#include "ebb/core/detail/tape/cell_map.hpp"
#include "ebb/optim/communicator.hpp"
#include "ebb/optim/detail/cell_ref.hpp"

namespace ebb::detail {

/// What a rank tells the others at the start of each collective call. It always has this size, so ranks that have come
/// to different calls find that out, where they would otherwise hang or mix up their messages.
struct Greeting {
    enum class Call : std::int64_t { leave, broadcast, step, gradients, state, mean, sum, any, weighted_mean, gather };

    Call call;
    std::uint64_t fingerprint = 0;  ///< Of whatever decides the sizes of the messages that follow.
    double count = 0;               ///< Of samples, or the sum of their weights.
    double value = 0;
    std::uint64_t batch = 0;  ///< The fingerprint of a step's batch.

    /// Whether it comes from a rank that has no rows of the batch, and so does not run the loss.
    bool sits_out() const { return call == Call::step && count == 0; }
};

/// The messages between two or more ranks.
class Exchange {
public:
    explicit Exchange(std::unique_ptr<Communicator> communicator);
    /// Tells any rank that is still at work that this one has gone.
    ~Exchange();

    int rank() const { return rank_; }
    int size() const { return static_cast<int>(greetings_.size()); }

    /// Everyone's greeting. Throws on every rank unless all have come to the same call.
    /// A rank that sits out waits here through the others' weighted means, and adds nothing to them.
    std::span<const Greeting> greet(const Greeting& mine);

    /// The text of each rank.
    std::vector<std::string> gather_text(const std::string& mine);

    void broadcast(void* data, std::size_t bytes) { communicator_->broadcast(data, bytes); }
    /// Overwrites `tensor` with that of rank 0.
    void broadcast(Tensor& tensor);

    /// Replaces each f32 or f64 tensor by the sum over the ranks of `weight` times it. A weight of 0 hides a NaN.
    void weighted_sum(std::span<Tensor* const> tensors, double weight);

    /// The same for a table that each rank keeps as rows, or has none of. Only rows are sent.
    void weighted_sum_of_rows(Tensor& table, double weight);

    /// The parameters that have been broadcast.
    CellMap<CellRef> shared;

private:
    /// Whether the ranks that have rows are all at a weighted mean.
    bool at_weighted_mean() const;

    template <class T>
    void weighted_sum_of(std::span<Tensor* const> tensors, double weight);

    std::unique_ptr<Communicator> communicator_;
    pid_t process_ = ::getpid();  ///< A child of `fork` is no rank: nobody would answer it.
    int rank_;
    std::vector<Greeting> greetings_;
    int departed_ = -1;  ///< A rank that has left, after which no message can be sent.
};

}  // namespace ebb::detail
