#pragma once

#include <array>

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb::detail {

inline constexpr std::size_t most_tile_operands = 4;
using TileOperands = std::array<const Tensor*, most_tile_operands>;
using Tiles = std::array<const void*, most_tile_operands>;

/// Calls `kernel(count, to, tiles)` over the elements of `result`, on several threads where that pays. Each tile is
/// that range of an operand as broadcast to the result's shape; it is null for a null operand.
void for_each_tile(Tensor& result, const TileOperands& operands, double nanoseconds_each,
                   FunctionRef<void(Index, void*, const Tiles&)> kernel);

}  // namespace ebb::detail
