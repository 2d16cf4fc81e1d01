// The ways to name a part of a tensor. Each checks its arguments, and makes a selection of them.

#include "ebb/core/indexing.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/math.hpp"
#include "kernels/layout/strided.hpp"
#include "ops/elementwise/operands.hpp"
#include "ops/layout/selection.hpp"

namespace ebb {

using namespace detail;

namespace {

/// A selection with the shape that it reads as.
struct Part {
    Selection selection;
    Shape shape;
};

Part range_of(const char* op, const Tensor& x, Index axis, Index begin, Index end, Index step) {
    const int along = resolve_axis(op, axis, x.shape());
    if (begin < 0 || begin > end || end > x.shape(along)) {
        fail("{}: the range [{}, {}) is out of range for axis {} of shape {}", op, begin, end, axis, x.shape());
    }
    if (step <= 0) fail("{}: expected a positive step, got {}", op, step);
    Shape shape = x.shape();
    shape[along] = begin == end ? 0 : (end - begin - 1) / step + 1;
    return {{op, along, split_at(x.shape(), along, along + 1), begin, shape[along], step}, shape};
}

Part row_of(const char* op, const Tensor& x, Index i) {
    if (x.rank() == 0 || i < 0 || i >= x.shape(0)) fail("{}: row {} is out of range for shape {}", op, i, x.shape());
    return {{op, 0, split_at(x.shape(), 0, 1), i, 1}, sub_shape(x.shape(), 1, x.rank())};
}

/// `indices` as i64. Throws unless each is a position along `axis` of `x`.
Tensor checked_positions(const char* op, const Tensor& x, const Tensor& indices, int axis) {
    if (indices.dtype() != i64 && indices.dtype() != u8)
        fail("{}: expected i64 or u8 indices, got {}", op, indices.dtype());
    Tensor list = cast(indices, i64);
    const Index length = x.shape(axis);
    for (const std::int64_t position : std::span(in<std::int64_t>(list), list.size())) {
        if (position < 0 || position >= length) {
            fail("{}: index {} is out of range for axis {} of shape {}", op, position, axis, x.shape());
        }
    }
    return list;
}

Part listed_in(const char* op, const Tensor& x, const Tensor& indices, Index axis) {
    const int along = resolve_axis(op, axis, x.shape());
    Tensor list = checked_positions(op, x, indices, along);
    Shape shape = sub_shape(x.shape(), 0, along);
    for (const Index length : indices.shape()) shape.push_back(length);
    for (int later = along + 1; later < x.rank(); ++later) shape.push_back(x.shape(later));
    return {{op, along, split_at(x.shape(), along, along + 1), 0, indices.size(), 1, std::move(list)}, shape};
}

/// Where in an array of shape `within` each index points: along `axis` it says, and elsewhere its own place does.
struct FlatPositions {
    static constexpr const char* name = "flat_positions";
    Shape within;
    int axis;

    void compute(Tensor& y, const Tensor& indices) const {
        const Strided starts = Strided::line_starts(within, y.shape(), axis);
        const Index inner = split_at(within, axis, axis + 1).inner;
        parallel_for(y.size(), 0.5, [&](Index begin, Index end) {
            const std::int64_t* from = in<std::int64_t>(indices) + begin;
            std::int64_t* to = out<std::int64_t>(y) + begin;
            starts.for_each_run(begin, end - begin, [=](Index done, Index offset, Index count, Index stride) {
                for (Index i = 0; i < count; ++i) to[done + i] = offset + i * stride + from[done + i] * inner;
            });
        });
    }
};

Part along_axis(const char* op, const Tensor& x, const Tensor& indices, Index axis) {
    const int along = resolve_axis(op, axis, x.shape());
    bool fits = indices.rank() == x.rank();
    for (int other = 0; fits && other < x.rank(); ++other)
        fits = other == along || indices.shape(other) <= x.shape(other);
    if (!fits)
        fail("{}: expected indices that fit within {} off axis {}, got {}", op, x.shape(), axis, indices.shape());
    Tensor flat = apply(FlatPositions{x.shape(), along}, checked_positions(op, x, indices, along));
    return {{op, -1, {1, x.size(), 1}, 0, indices.size(), 1, std::move(flat)}, indices.shape()};
}

/// The positions, in row-major order, at which a mask holds.
struct TruePositions {
    static constexpr const char* name = "true_positions";
    static constexpr DType dtype = i64;

    Shape shape(const Tensor& mask) const {
        if (mask.dtype() != boolean) fail("masked_select: expected a boolean mask, got {}", mask.dtype());
        return {std::count(in<bool>(mask), in<bool>(mask) + mask.size(), true)};
    }
    void compute(Tensor& y, const Tensor& mask) const {
        const bool* holds = in<bool>(mask);
        std::int64_t *next = out<std::int64_t>(y), *const end = next + y.size();
        for (Index i = 0; next != end; next += holds[i++] ? 1 : 0) *next = i;  // No branch to mispredict.
    }
};

/// `values` in the shape of the part of `x` that they go to.
Tensor fitted(const char* op, const Tensor& x, const Part& part, const Tensor& values) {
    require_same_dtype(op, x, values);
    if (broadcast_shapes(op, part.shape, values.shape()) != part.shape) {
        fail("{}: expected values that broadcast to {}, got {}", op, part.shape, values.shape());
    }
    return broadcast_to(values, part.shape);
}

}  // namespace

Tensor slice(const Tensor& x, Index axis, Index begin, Index end, Index step) {
    const Part part = range_of("slice", x, axis, begin, end, step);
    return take(x, part.selection, part.shape);
}

Tensor row(const Tensor& x, Index i) {
    const Part part = row_of("row", x, i);
    return take(x, part.selection, part.shape);
}

Tensor gather(const Tensor& x, const Tensor& indices, Index axis) {
    const Part part = listed_in("gather", x, indices, axis);
    return take(x, part.selection, part.shape);
}

Tensor gather(const Tensor& x, const std::vector<Index>& indices, Index axis) {
    return gather(x, tensor(indices, i64), axis);
}

Tensor take_along(const Tensor& x, const Tensor& indices, Index axis) {
    const auto taken = [&] {
        const Part part = along_axis("take_along", x, indices, axis);
        return take(x, part.selection, part.shape);
    };
    return as_one_op(
        "take_along", [&](Attributes& listed) { listed.add("axis", axis); }, taken, x, indices);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
    constexpr const char* op = "masked_select";
    const Shape both = broadcast_shapes(op, x.shape(), mask.shape());
    const Tensor all = broadcast_to(x, both), chosen = apply(TruePositions{}, broadcast_to(mask, both));
    return take(all, {op, -1, {1, all.size(), 1}, 0, chosen.size(), 1, chosen}, chosen.shape());
}

Tensor masked_select(const Tensor& x, const Tensor& mask, Index axis) {
    constexpr const char* op = "masked_select";
    const Shape expected{x.shape(resolve_axis(op, axis, x.shape()))};
    if (mask.shape() != expected) {
        fail("{}: expected a mask of shape {} for axis {} of shape {}, got {}", op, expected, axis, x.shape(),
             mask.shape());
    }
    return gather(x, apply(TruePositions{}, mask), axis);
}

Tensor detail::look_up(const Tensor& table, const Tensor& indices, Index padding, bool always_as_rows) {
    const Part part = listed_in("gather", table, indices, 0);
    const bool pays = table.size() - part.selection.size() >= thresholds.unread_elements;
    return take_rows(table, part.selection, part.shape, padding, always_as_rows || pays);
}

Tensor detail::segment(const Tensor& x, Index offset, const Shape& shape) {
    return take(x, {"segment", -1, {1, x.size(), 1}, offset, element_count(shape)}, shape);
}

void set_slice(Tensor& x, Index axis, Index begin, Index end, const Tensor& values) {
    const Part part = range_of("set_slice", x, axis, begin, end, 1);
    put(x, part.selection, fitted("set_slice", x, part, values));
}

void set_slice(Tensor& x, Index axis, Index begin, Index end, const Real& fill) {
    set_slice(x, axis, begin, end, number_beside("set_slice", fill, x.dtype()));
}

void set_row(Tensor& x, Index i, const Tensor& values) {
    const Part part = row_of("set_row", x, i);
    put(x, part.selection, fitted("set_row", x, part, values));
}

Tensor scatter(Tensor x, const Tensor& indices, const Tensor& values, Index axis) {
    const Part part = listed_in("scatter", x, indices, axis);
    put(x, part.selection, fitted("scatter", x, part, values));
    return x;
}

Tensor scatter_add(Tensor x, const Tensor& indices, const Tensor& values, Index axis) {
    const Part part = listed_in("scatter_add", x, indices, axis);
    add_at(x, part.selection, fitted("scatter_add", x, part, values));
    return x;
}

Tensor put_along(Tensor x, const Tensor& indices, const Tensor& values, Index axis) {
    const auto written = [&] {
        const Part part = along_axis("put_along", x, indices, axis);
        put(x, part.selection, fitted("put_along", x, part, values));
        return std::move(x);
    };
    return as_one_op(
        "put_along", [&](Attributes& listed) { listed.add("axis", axis); }, written, x, indices, values);
}

Tensor put_along(Tensor x, const Tensor& indices, const Real& fill, Index axis) {
    const Tensor number = number_beside("put_along", fill, x.dtype());
    return put_along(std::move(x), indices, number, axis);
}

}  // namespace ebb
