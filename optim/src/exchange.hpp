#pragma once

#include <memory>
#include <span>

#include "ebb/core/detail/tape/cell_map.hpp"
#include "ebb/optim/communicator.hpp"
#include "ebb/optim/detail/cell_ref.hpp"

namespace ebb::detail {

/// What a rank tells the others at the start of each collective call. It always has this size, so ranks that have come
/// to different calls find that out, where they would otherwise hang or mix up their messages.
struct Greeting {
    enum class Call : std::int64_t { leave, broadcast, step, gradients, state, mean, sum, any };

    Call call;
    std::uint64_t fingerprint = 0;  ///< Of whatever decides the sizes of the messages that follow.
    Index count = 0;
    double value = 0;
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
    template <class T>
    void weighted_sum_of(std::span<Tensor* const> tensors, double weight);

    std::unique_ptr<Communicator> communicator_;
    int rank_;
    std::vector<Greeting> greetings_;
    int departed_ = -1;  ///< A rank that has left, after which no message can be sent.
};

}  // namespace ebb::detail
