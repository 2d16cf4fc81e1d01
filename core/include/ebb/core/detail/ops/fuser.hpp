#pragma once

// All that ops know of fusion.

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// An op that is a row of the table of functions, and one that sums everything and divides.
template <class Op>
concept Elementwise = std::convertible_to<decltype(Op::function), Function>;
template <class Op>
concept Summing = Op::sums_everything;

/// Takes over the large elementwise ops of a gradient call, and the sums that end them.
class Fuser {
public:
    /// A pending tensor for `f` of `operands`, of which the second may be null. The caller records it next.
    virtual Tensor defer(Function f, const Shape& shape, std::array<const Tensor*, 2> operands) = 0;

    /// The sum of a pending `x` over `divisor`, recorded.
    virtual Real sum(const char* name, const Tensor& x, double divisor) = 0;

protected:
    ~Fuser() = default;
};

/// `polygamma` checks its order as it runs, and errors are never put off.
constexpr bool may_wait(Function f) { return f != Function::polygamma_2; }

inline bool awaits_fusion(const Tensor& x) { return x.size() >= recorder.least_deferred && is_pending(storage_of(x)); }

}  // namespace ebb::detail
