#pragma once

#include <optional>
#include <string>

#include "ebb/core/detail/base/index.hpp"

namespace ebb::detail {

/// What to warn of, if anything, given the Pareto k of this many draws.
std::optional<std::string> doubt_of_approximation(double k, Index draws);

}  // namespace ebb::detail
