#pragma once

#include "ebb/core/detail/tape/track.hpp"

namespace ebb::detail {

/// Whether `mixed_precision` does anything in this process.
bool rounds_to_bf16();

/// While it lives, this thread's large f32 products round their operands to bf16, if `on`, and else do not.
/// An op notes the choice when it runs, and its rule follows that.
class MixedPrecision {
public:
    explicit MixedPrecision(bool on) : scope_(thread_context.mixed_precision, on ? this : nullptr) {}

    /// `x` in bf16. A tensor that several products read, such as a tied weight, is rounded once.
    Tensor rounded(const Tensor& x);

private:
    struct Copy {
        Tensor source, rounded;
    };

    PoolVector<Copy> copies_;
    Scoped<MixedPrecision*> scope_;
};

/// Whether an op on `dtype` should round, if it is large enough. An export is of the exact model.
inline bool is_mixed(DType dtype) { return thread_context.mixed_precision != nullptr && dtype == f32 && !is_tracing(); }

/// An f32 or bf16 operand in bf16, as a constant.
Tensor rounded_operand(const Tensor& x);

/// What the rule of a product that has `rounded` its `operand` keeps of it. That is the smaller copy, unless the rule
/// will be differentiated in turn, and so needs the tracked tensor.
inline Tensor kept_operand(bool needed, const Tensor& rounded, const Tensor& operand) {
    return !needed ? Tensor{} : is_nested() ? operand : rounded;
}

}  // namespace ebb::detail
