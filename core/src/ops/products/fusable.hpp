#pragma once

#include "ebb/core/activation.hpp"
#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/detail/ops/apply.hpp"

namespace ebb::detail {

/// The function of an activation that an op may apply to its own result: one whose derivative reads only its value.
inline std::optional<Function> fusable(Activation activation) {
    const std::optional<Function> function = activation.elementwise();
    // The NaN check wants to tell the op's faults from the activation's, and a tracer to see both.
    if (function && (describe(*function).reads[0].a || is_observed())) return std::nullopt;
    return function;
}

}  // namespace ebb::detail
