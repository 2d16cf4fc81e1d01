#pragma once

// The loops over scalar adjoints. They are chains of multiply-adds, which a fused instruction makes twice as quick.

#include <bit>
#include <cmath>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/kernels/scalar_record.hpp"
#include "ebb/core/dtype.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The adjoint of a scalar that the output does not depend on. No sum that starts at +0 can be -0, so this tells dead
/// work, and unused parameters, from those whose gradient happens to be zero.
inline constexpr double unreached = -0.0;

[[gnu::always_inline]] inline bool is_reached(double adjoint) {
    return std::bit_cast<std::uint64_t>(adjoint) != std::bit_cast<std::uint64_t>(unreached);
}

/// total + derivative * adjoint, where an exact zero beats an infinity or a NaN.
[[gnu::always_inline]] inline double chained(double total, double derivative, double adjoint) {
    if (const double sum = total + derivative * adjoint; std::islessgreater(sum, 0.0)) [[likely]] {
        return sum;
    }
    if (!is_reached(adjoint)) return total;
    // The product is not written again as it stands above, or compilers would share it instead of fusing it there.
    return derivative == 0 || adjoint == 0 ? total + 0.0 : std::fma(derivative, adjoint, total + 0.0);
}

/// How many sweeps run together: their adjoints of one scalar fill a cache line.
inline constexpr Index sweep_directions = 8;

struct RecordKernels {
    /// Hands each record's adjoint on to its operands, from the last of `count` back. The first has `first_slot`.
    void (*sweep)(const ScalarRecord* records, Slot count, Slot first_slot, double* adjoints);

    /// The same with `sweep_directions` adjoints for each slot. An exact zero reaches nothing here, so that a sparse
    /// Jacobian skips most records.
    void (*sweep_together)(const ScalarRecord* records, Slot count, Slot first_slot, double* adjoints);

    /// Copies adjoints that lie `stride` apart to f32 or f64 elements, the unreached as 0. Returns whether any was
    /// reached.
    bool (*collect)(const double* adjoints, Index stride, Index count, DType dtype, void* to);
};

}  // namespace ebb::detail
