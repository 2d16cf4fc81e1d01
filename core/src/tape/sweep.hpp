#pragma once

#include "tape/nan_check.hpp"
#include "tape/tape.hpp"

namespace ebb::detail {

/// One backward pass over a call's stretch of the tape. If a tape is recording, the pass is recorded on it.
class Sweep {
public:
    explicit Sweep(const Call& call);

    bool needs(const Operand& target) const { return target.slot >= (target.scalar ? begin_.scalar : begin_.variable); }
    template <class Given>
    [[gnu::always_inline]] inline void add_tensor(const Operand& target, Given&& contribution);
    void add(const Operand& target, Tensor contribution);
    void add(const Operand& target, const Real& contribution);
    void add_elements(const Operand* targets, const Tensor& contributions);
    bool has_total(Slot variable);
    Tensor& total(Slot variable);
    const Tape& tape() const { return tape_; }
    bool is_last() const { return last_; }

    /// With `last`, frees what each rule saved as soon as it has run.
    Adjoints run(bool last) &&;

    /// Sweeps an outermost call from up to `sweep_directions` seeds in one pass, which is not recorded. The results lie
    /// in `scalars`, which has room for that many adjoints of each of the call's scalars.
    static PoolVector<Adjoints> run_together(const Call& call, std::span<const Tensor> seeds, double* scalars);

private:
    Sweep(const Call& call, double* interleaved);

    void run_tracked_records(const Tape::Entry& entry);
    void hand_on(Slot target, const Real& adjoint, double partial, Link change_of_partial);
    void accumulate(Slot target, const Real& term);
    void run_node(const Node& node);
    template <class Adjoint>
    [[gnu::always_inline]] inline void run_rule(const Node& node, Adjoint& adjoint);
    void check_adjoints(const Node& node, Health given);
    void collect_elements(const Node& node);

    bool plain() const { return adjoints_.plain_ != nullptr; }
    Real scalar(Slot slot) const;
    std::optional<Tensor>& tensor(Slot variable) { return adjoints_.tensors_[variable - begin_.variable]; }

    const Call& call_;
    const Tape& tape_;
    Mark begin_;
    bool checks_health_, last_ = false;
    std::size_t second_partials_left_ = 0;
    Adjoints adjoints_;
};

}  // namespace ebb::detail
