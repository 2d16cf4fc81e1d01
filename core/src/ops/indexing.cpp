// Three ops on a selection of positions, each the derivative of another: Take, AddAt and Put.
// The last two work in place, on values and on adjoints alike, which is why a loop over rows costs what it touches.

#include "ebb/core/indexing.hpp"

#include <algorithm>
#include <cstring>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/math.hpp"
#include "kernels/elementwise.hpp"
#include "ops/elementwise.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Some positions along the middle of [outer, length, inner].
struct Selection {
    /// Among the positions, a place that is left out: it reads as zero and is never written.
    static constexpr std::int64_t skipped = -1;

    const char* name;
    int axis;  ///< For a tracer; -1 if the tensor is read as a flat array.
    AxisSplit split;
    Index begin = 0, count = 0, step = 1;
    Tensor positions = {};  ///< If it is i64, it stands in place of the range.
    bool skips = false;

    Index size() const { return split.outer * count * split.inner; }

    void list(Attributes& attributes) const {
        attributes.add("axis", axis);
        if (positions.dtype() == i64) {
            attributes.add("positions", positions);
        } else {
            attributes.add("begin", begin).add("count", count).add("step", step);
        }
    }

    /// Calls `visit(offset in the whole, offset in the part, count)` for each contiguous run.
    template <class Visit>
    void for_each_run(Visit visit) const {
        const auto [outer, length, inner] = split;
        const std::int64_t* listed = positions.dtype() == i64 ? in<std::int64_t>(positions) : nullptr;
        for (Index block = 0; block < outer && count * inner != 0; ++block) {
            if (listed == nullptr && step == 1) {
                visit((block * length + begin) * inner, block * count * inner, count * inner);
                continue;
            }
            for (Index i = 0; i < count; ++i) {
                const Index position = listed != nullptr ? listed[i] : begin + i * step;
                if (position != skipped) visit((block * length + position) * inner, (block * count + i) * inner, inner);
            }
        }
    }
};

template <class T>
void copy_run(const T* from, Index count, T* to) {
    if (count == 1) {
        *to = *from;
    } else {
        std::memcpy(to, from, static_cast<std::size_t>(count) * sizeof(T));
    }
}

Tensor take(const Tensor& x, const Selection& selection, const Shape& shape);

void add_to(const Selection& selection, Tensor& x, const Tensor& values) {
    with_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(values);
        T* to = out<T>(x);
        selection.for_each_run([&](Index whole, Index part, Index length) {
            if (std::is_floating_point_v<T> && length > 2) {
                return kernels_of(Function::add_2, dtype_of<T>).value(length, to + whole, to + whole, from + part);
            }
            for (Index i = 0; i < length; ++i) to[whole + i] = static_cast<T>(to[whole + i] + from[part + i]);
        });
    });
}

/// Its source is not the tensor itself, though it may share its elements.
struct AddAt : Selection {
    void compute(Tensor& x, const Tensor& values) const { add_to(*this, x, values); }
    void backward(Backward& back, const Tensor& dx) const {
        if (back.needs(0)) back.add(0, take(dx, *this, {size()}));
    }
};

/// Likewise. No position is selected twice.
struct Put : Selection {
    void compute(Tensor& x, const Tensor& values) const {
        with_type(x.dtype(), [&]<class T>(T) {
            const T* from = in<T>(values);
            T* to = out<T>(x);
            for_each_run([&](Index whole, Index part, Index length) { copy_run(from + part, length, to + whole); });
        });
    }
    void backward(Backward& back, Tensor& dx) const {
        if (back.needs(0)) back.add(0, take(dx, *this, {size()}));
        apply_in_place(*this, dx, zeros({size()}, dx.dtype()));
    }
};

struct Take : Selection {
    const Shape* lengths;  ///< Valid only until the op has run.

    const Shape& shape(const Tensor&) const { return *lengths; }
    void compute(Tensor& y, const Tensor& x) const {
        if (skips) std::memset(out<void>(y), 0, byte_count(storage_of(y)));
        with_type(x.dtype(), [&]<class T>(T) {
            const T* from = in<T>(x);
            T* to = out<T>(y);
            for_each_run([&](Index whole, Index part, Index length) { copy_run(from + whole, length, to + part); });
        });
    }
    void backward(Backward& back, const Tensor& dy) const {
        if (!back.needs(0)) return;
        Tensor& total = back.total(0);
        if (!is_unique(total)) total = duplicate(total);
        add_to(*this, total, dy);
    }
    void backward_in_ops(Backward& back, const Tensor& dy) const {
        if (back.needs(0)) apply_in_place(AddAt{*this}, back.total(0), dy);
    }
};

Tensor take(const Tensor& x, const Selection& selection, const Shape& shape) {
    return apply(Take{selection, &shape}, x);
}

void put(Tensor& x, const Selection& selection, const Tensor& values) { apply_in_place(Put{selection}, x, values); }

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
    for (const std::int64_t position : list.data<std::int64_t>()) {
        if (position < 0 || position >= x.shape(axis)) {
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

/// Where in `x` each of `indices` points, as its position along `axis`, with its own place along the other axes.
Tensor flat_positions(const char* op, const Tensor& x, const Tensor& indices, Index axis) {
    const int along = resolve_axis(op, axis, x.shape());
    bool fits = indices.rank() == x.rank();
    for (int other = 0; fits && other < x.rank(); ++other)
        fits = other == along || indices.shape(other) <= x.shape(other);
    if (!fits)
        fail("{}: expected indices that fit within {} off axis {}, got {}", op, x.shape(), axis, indices.shape());
    Tensor flat =
        checked_positions(op, x, indices, along) * static_cast<double>(split_at(x.shape(), along, along + 1).inner);
    for (int other = 0; other < x.rank(); ++other) {
        if (other == along) continue;
        Shape column{indices.shape(other)};
        while (column.rank() < x.rank() - other) column.push_back(1);
        flat +=
            reshaped(arange(column[0], i64), column) * static_cast<double>(split_at(x.shape(), other, other + 1).inner);
    }
    return flat;
}

/// Leaves out each place whose position comes again later.
void keep_last_writes(Selection& selection) {
    PoolVector<std::pair<std::int64_t, Index>> places;
    for (const std::int64_t position : selection.positions.data<std::int64_t>())
        places.emplace_back(position, places.size());
    std::sort(places.begin(), places.end());
    for (std::size_t i = 0; i + 1 < places.size(); ++i) {
        if (places[i].first != places[i + 1].first) continue;
        selection.positions.mutable_data<std::int64_t>()[places[i].second] = Selection::skipped;
        selection.skips = true;
    }
}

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
    constexpr const char* op = "take_along";
    return take(x, {op, -1, {1, x.size(), 1}, 0, indices.size(), 1, flat_positions(op, x, indices, axis)},
                indices.shape());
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
    Part part = listed_in("scatter", x, indices, axis);
    keep_last_writes(part.selection);
    put(x, part.selection, fitted("scatter", x, part, values));
    return x;
}

Tensor scatter_add(Tensor x, const Tensor& indices, const Tensor& values, Index axis) {
    const Part part = listed_in("scatter_add", x, indices, axis);
    apply_in_place(AddAt{part.selection}, x, fitted("scatter_add", x, part, values));
    return x;
}

}  // namespace ebb
