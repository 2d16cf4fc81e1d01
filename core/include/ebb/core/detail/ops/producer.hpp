#pragma once

#include <initializer_list>
#include <string_view>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The name of the op that computed the elements of `x`, if the tape shows that they all come from the `suspects`.
/// It looks through ops that only move or select elements. Null otherwise, and so for any constant.
const char* producer_among(const Tensor& x, std::initializer_list<std::string_view> suspects);

}  // namespace ebb::detail
