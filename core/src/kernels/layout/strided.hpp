#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The order in which a broadcast or permuted view reads a contiguous array.
class Strided {
public:
    Strided() = default;

    /// An array of shape `from`, repeated to fill `to`.
    static Strided broadcast(const Shape& from, const Shape& to);
    /// Axis i of the view is axis `order[i]` of the array.
    static Strided permuted(const Shape& from, const Shape& order);
    /// The corner of the array that has the shape `to`, but with its first position along `axis` repeated.
    static Strided line_starts(const Shape& from, const Shape& to, int axis);

    /// Calls `visit(position in the range, offset in the array, count, stride)` for each run of the view's positions
    /// [begin, begin + count).
    template <class Visit>
    [[gnu::always_inline]] void for_each_run(Index begin, Index count, Visit visit) const {
        std::array<Index, Shape::max_rank> index{};
        Index offset = 0;
        for (int axis = rank_; axis-- > 0 && begin != 0; begin /= lengths_[axis]) {
            index[axis] = begin % lengths_[axis];
            offset += index[axis] * strides_[axis];
        }
        // Runs may be short, so the state of the last two axes is kept where no store can change it.
        const int last = rank_ - 1, second = std::max(last - 1, 0);
        const Index width = lengths_[last], stride = strides_[last], rows = lengths_[second], step = strides_[second];
        for (Index done = 0, row = index[second], column = index[last]; done < count; column = 0) {
            const Index run = std::min(count - done, width - column);
            visit(done, offset, run, stride);
            done += run;
            offset += step - column * stride;
            if (++row < rows) continue;
            row = 0;
            offset -= rows * step;
            for (int axis = second; axis-- > 0;) {
                offset += strides_[axis];
                if (++index[axis] < lengths_[axis]) break;
                offset -= lengths_[axis] * strides_[axis];
                index[axis] = 0;
            }
        }
    }

    struct Run {
        Index offset, stride;
    };
    /// The view's positions [begin, begin + count), if they all lie along its last axis.
    std::optional<Run> as_one_run(Index begin, Index count) const {
        if (const Index width = lengths_[rank_ - 1]; count > width || begin % width + count > width)
            return std::nullopt;
        Run found{};
        for_each_run(begin, 1, [&](Index, Index offset, Index, Index stride) { found = {offset, stride}; });
        return found;
    }

    /// If it is one run over and over, as a row that broadcasts is: the length of that run. Otherwise 0.
    [[gnu::always_inline]] Index period() const { return rank_ == 2 && strides_[0] == 0 ? lengths_[1] : 0; }

    /// If its last two axes are those of a matrix transposed: that matrix's rows and columns.
    [[gnu::always_inline]] std::optional<std::array<Index, 2>> transposed_matrix() const {
        if (rank_ < 2 || strides_[rank_ - 2] != 1 || strides_[rank_ - 1] <= 1) return std::nullopt;
        return std::array{lengths_[rank_ - 1], lengths_[rank_ - 2]};
    }

private:
    /// Adds an axis inside the others. Axes that continue each other merge, so runs are as long as they can be.
    void push(Index length, Index stride);

    int rank_ = 1;
    std::array<Index, Shape::max_rank> lengths_{1}, strides_{};
};

}  // namespace ebb::detail
