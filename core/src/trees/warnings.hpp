#pragma once

#include <span>

#include "trees/leaves.hpp"

namespace ebb::detail {

/// Warns, naming `op` and a path in `to`, if a cell that is not frozen is paired with itself.
void warn_if_shared(const char* op, TreeRef to, std::span<const CellPair> pairs);

}  // namespace ebb::detail
