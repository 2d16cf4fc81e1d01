#include "kernels/layout/strided.hpp"

namespace ebb::detail {
namespace {

std::array<Index, Shape::max_rank> contiguous_strides(const Shape& shape) {
    std::array<Index, Shape::max_rank> strides{};
    Index stride = 1;
    for (int axis = shape.rank(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
    return strides;
}

}  // namespace

void Strided::push(Index length, Index stride) {
    if (length == 1) return;
    if (lengths_[rank_ - 1] != 1 && strides_[rank_ - 1] != length * stride) lengths_[rank_++] = 1;
    lengths_[rank_ - 1] *= length;
    strides_[rank_ - 1] = stride;
}

Strided Strided::broadcast(const Shape& from, const Shape& to) {
    const auto strides = contiguous_strides(from);
    Strided view;
    for (int axis = 0; axis < to.rank(); ++axis) {
        const int own = axis - (to.rank() - from.rank());
        view.push(to[axis], own < 0 || from[own] == 1 ? 0 : strides[own]);
    }
    return view;
}

Strided Strided::permuted(const Shape& from, const Shape& order) {
    const auto strides = contiguous_strides(from);
    Strided view;
    for (const Index axis : order) view.push(from[axis], strides[axis]);
    return view;
}

Strided Strided::line_starts(const Shape& from, const Shape& to, int axis) {
    const auto strides = contiguous_strides(from);
    Strided view;
    for (int other = 0; other < to.rank(); ++other) view.push(to[other], other == axis ? 0 : strides[other]);
    return view;
}

}  // namespace ebb::detail
