#pragma once

#include <unordered_map>

#include "solvers/excerpt.hpp"
#include "solvers/states.hpp"

namespace ebb::detail {

/// Turns the slope of a state into the slope of its jet, by differentiating what the function put on the tape. So it
/// covers all that the function captures, without being told of it.
///
/// The derivatives are along one direction, in which every tracked number from before the solve moves by an irregular
/// amount. An error in the derivative in any of those numbers therefore shows in the jet.
class Sensitivity {
public:
    Sensitivity();
    Sensitivity(const Sensitivity&) = delete;
    Sensitivity& operator=(const Sensitivity&) = delete;

    /// The jet of the start. One of `Real`s serves under at most one gradient call.
    TensorJet start(const Tensor& y0) const;
    RealJet start(const Reals& y0) const;

    /// No element of the state's tensors may have been read yet.
    TensorJet slope(Dynamics<Tensor> f, double t, const TensorJet& y);
    RealJet slope(Dynamics<Reals> f, double t, const RealJet& y);

private:
    double of_scalar(Slot slot) const { return slot >= first_ ? scalars_[slot - first_] : irregular(slot); }
    static Slot next_slot() { return static_cast<Slot>(recorder.next_id - recorder.base); }
    [[gnu::always_inline]] void make_room(Slot end) {
        if (scalars_.size() < end - first_) [[unlikely]] {
            scalars_.resize(end - first_);
        }
    }
    const Tensor& of_variable(const Excerpt& steps, Slot slot);

    inline const Reals& seeded(const RealJet& y);
    inline bool through_one_run(Dynamics<Reals> f, double t, const Reals& state, RealJet& result);
    void through_entries(Dynamics<Reals> f, double t, const Reals& state, RealJet& result);
    inline void read_derivatives(RealJet& result) const;

    bool run_records(const Tape::Entry& entry, Slot& next);
    std::optional<Tensor> through_elements(Mark begin, const Tensor& result);

    Tensor through_excerpt(Mark begin, const Tensor& result, bool recorded);
    Tensor by_rows(const Excerpt& steps, const Tensor& result);
    Tensor by_transposing(const Excerpt& steps, const Tensor& result);

    Scoped<bool> first_order_records_;
    int orders_;
    bool has_called_ = false;
    bool is_one_run_ = true;  ///< No call in this solve has put anything but scalar records on the tape.

    Slot first_ = 0, after_call_ = 0;
    PoolVector<double> scalars_;                        ///< The derivative of each slot from `first_` on.
    PoolVector<std::pair<Slot, const Tensor*>> seeds_;  ///< Those of the state's tensors.
    std::unordered_map<Slot, Tensor> directions_;       ///< Those of the tensors that are captured.
    Reals input_;
};

}  // namespace ebb::detail
