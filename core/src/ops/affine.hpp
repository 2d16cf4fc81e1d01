#pragma once

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The row of `activation`, if it can run in place on a layer's output: that is, if its derivative needs only that.
std::optional<Function> fusable_row(Tensor (*activation)(const Tensor&));

}  // namespace ebb::detail
