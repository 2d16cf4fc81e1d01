#pragma once

#include "ebb/core/detail/track.hpp"
#include "ebb/prob/detail/family.hpp"

namespace ebb::detail {

inline bool is_tracked(const Argument& x) { return x.is_tensor() ? is_tracked(x.tensor()) : is_tracked(x.number()); }

/// Puts a log-density on the tape as one node, from partials that are already known. They are constants, so this is
/// right only while `is_nested()` is false, or for a function that is linear in its operands.
class FirstOrder {
public:
    /// Each adds an operand, and calls `partial()` only if that is tracked. A tensor's partial is f64, in the shape to
    /// which the operand was broadcast.
    void operand(const Tensor& x, const auto& partial) {
        if (note(x)) partials_.tensors[count_++] = fitted(partial(), x);
    }
    void operand(const Real& x, const auto& partial) {
        if (note(x)) partials_.numbers[count_++] = partial();
    }

    Real result(const char* name, double log_density) &&;

private:
    struct Partials {
        PerOperand<Tensor> tensors;
        PerOperand<double> numbers{};
    };

    bool note(const auto& x) {
        if (nan_check_on.load(std::memory_order_relaxed)) worst_ = std::max(worst_, health(x));
        operands_[count_] = detail::operand(x);
        return operands_[count_].slot != 0;
    }
    static Tensor fitted(Tensor partial, const Tensor& x);

    std::size_t count_ = 0;
    PerOperand<Operand> operands_;
    Partials partials_;
    Health worst_ = Health::finite;
};

}  // namespace ebb::detail
