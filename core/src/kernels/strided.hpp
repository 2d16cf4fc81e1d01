#pragma once

#include <algorithm>
#include <array>

#include "ebb/core/detail/function_ref.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// The order in which a broadcast or permuted view reads a contiguous array.
class Strided {
public:
    Strided() = default;

    /// An array of shape `from`, repeated to fill `to`.
    static Strided broadcast(const Shape& from, const Shape& to);
    /// Axis i of the view is axis `order[i]` of the array.
    static Strided permuted(const Shape& from, const Shape& order);

    /// Calls `visit(position in the range, offset in the array, count, stride)` for each run of the view's positions
    /// [begin, begin + count).
    template <class Visit>
    void for_each_run(Index begin, Index count, Visit visit) const {
        std::array<Index, Shape::max_rank> index{};
        Index offset = 0;
        for (int axis = rank_; axis-- > 0 && begin != 0; begin /= lengths_[axis]) {
            index[axis] = begin % lengths_[axis];
            offset += index[axis] * strides_[axis];
        }
        const int last = rank_ - 1;
        for (Index done = 0; done < count;) {
            const Index run = std::min(count - done, lengths_[last] - index[last]);
            visit(done, offset, run, strides_[last]);
            done += run;
            offset -= index[last] * strides_[last];
            index[last] = 0;
            for (int axis = last; axis-- > 0;) {
                offset += strides_[axis];
                if (++index[axis] < lengths_[axis]) break;
                offset -= lengths_[axis] * strides_[axis];
                index[axis] = 0;
            }
        }
    }

    /// Copies the view's positions [begin, begin + count) of `array` to `to`.
    void copy(const void* array, DType dtype, Index begin, Index count, void* to) const;

    /// The whole view of `x`, as a constant of `shape`.
    Tensor apply(const Tensor& x, const Shape& shape) const;

private:
    /// Adds an axis inside the others. Axes that continue each other merge, so runs are as long as they can be.
    void push(Index length, Index stride);

    int rank_ = 1;
    std::array<Index, Shape::max_rank> lengths_{1}, strides_{};
};

/// The elements that fit the first-level cache several times over.
inline constexpr Index tile_length = 512;

inline constexpr std::size_t most_tile_operands = 4;
using Tiles = std::array<const void*, most_tile_operands>;

/// Calls `kernel(begin, count, tiles)` over the elements of `result`, on several threads where that pays. Each tile is
/// that range of an operand as broadcast to the result's shape; it is null for a null operand.
void for_each_tile(const Tensor& result, const std::array<const Tensor*, most_tile_operands>& operands,
                   double nanoseconds_each, FunctionRef<void(Index, Index, const Tiles&)> kernel);

}  // namespace ebb::detail
