#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/layout.hpp"

#include <algorithm>

namespace ebb::detail {

Shape AxisRange::reduced(const Tensor& x) const {
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
        const bool stays = axis < first || axis >= last;
        if (stays || keep) shape.push_back(stays ? x.shape().begin()[axis] : 1);
    }
    return shape;
}

Tensor reduce_over(const char* op, const Tensor& x, const Axes& axes, bool keep_dims,
                   FunctionRef<Tensor(const Tensor&, AxisRange)> reduce) {
    if (x.dtype() == bf16) return reduce_over(op, cast(x, f32), axes, keep_dims, reduce);
    const Shape& shape = x.shape();
    std::array<bool, Shape::max_rank> reduced{};
    int first = shape.rank(), last = 0, count = 0;
    for (const Index given : axes) {
        const int axis = resolve_axis(op, given, shape);
        if (std::exchange(reduced[axis], true)) fail("{}: axis {} of shape {} is named twice", op, axis, shape);
        first = std::min(first, axis);
        last = std::max(last, axis + 1);
        ++count;
    }
    if (last - first <= count) return reduce(x, {first, first + count, keep_dims});

    Shape order, kept = shape;
    for (const bool wanted : {false, true}) {
        for (int axis = 0; axis < shape.rank(); ++axis) {
            if (reduced[axis] == wanted) order.push_back(axis);
            if (reduced[axis]) kept[axis] = 1;
        }
    }
    Tensor y = reduce(reorder(x, order), {shape.rank() - count, shape.rank()});
    return keep_dims ? reshaped(std::move(y), kept) : y;
}

AxisSet repeated_axes(const Shape& from, const Shape& to) {
    AxisSet axes = 0;
    for (int axis = 0, own = from.rank() - to.rank(); axis < to.rank(); ++axis, ++own) {
        if (own < 0 || from.begin()[own] == 1) axes |= 1 << axis;
    }
    return axes;
}

}  // namespace ebb::detail
