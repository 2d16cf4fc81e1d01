#pragma once

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/prob/detail/family.hpp"

namespace ebb::detail {

inline bool is_tracked(const Argument& x) { return x.is_tensor() ? is_tracked(x.tensor()) : is_tracked(x.number()); }

/// `x` in f64, to compute partials from: a constant, unless they will be differentiated in turn.
inline Tensor for_partials(const Argument& x) { return is_nested() ? widened(x) : constant(x); }

/// A log-density of -inf has no gradient.
inline Real settled(const Real& log_density) { return log_density == -infinity ? -infinity : log_density; }

/// A `partial` in the shape to which `x` was broadcast, as one for `x` itself.
Tensor fitted(Tensor partial, const Tensor& x);

/// A log-density as one op, from partials that are already known. While `is_nested()`, they must be tensors that were
/// computed on the tape, unless the function is linear in its operands.
class FirstOrder {
public:
    /// Each adds an operand, which must outlive this, and calls `partial()` only if that is tracked. A tensor's partial
    /// is f64, in the shape to which the operand was broadcast.
    void operand(const Tensor& x, const auto& partial) {
        if (is_tracked(x)) op_.tensors[op_.count] = fitted(partial(), x);
        inputs_[op_.count++] = x;
    }
    void operand(const Real& x, const auto& partial) {
        if (is_tracked(x)) op_.numbers[op_.count] = partial();
        op_.is_number[op_.count] = true;
        inputs_[op_.count++] = x;
    }

    Real result(const char* name, double log_density) &&;

private:
    struct Linearised {
        const char* name = nullptr;
        double log_density = 0;
        std::size_t count = 0;
        PerOperand<Tensor> tensors;
        PerOperand<double> numbers{};
        PerOperand<bool> is_number{};

        Real result(Many<Value>) const { return log_density; }
        void backward(Backward& back, const Real& dy) const;
    };

    Linearised op_;
    PerOperand<Value> inputs_;
};

}  // namespace ebb::detail
