// Three ops on a selection of positions, each the derivative of another: take, add_at and put.
// The last two work in place, on values and on adjoints alike, which is why a loop over rows costs what it touches.

#include "ebb/core/indexing.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/pool.hpp"
#include "ebb/core/detail/track.hpp"
#include "kernels/elementwise.hpp"
#include "ops/elementwise.hpp"
#include "storage.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Some positions along the middle of [outer, length, inner].
struct Selection {
    /// In a list, a place that is left out: it reads as zero and is never written.
    static constexpr std::int64_t skipped = -1;

    AxisSplit split;
    Index begin = 0, count = 0, step = 1;
    Tensor list = {};  ///< If it is i64: the positions, in place of the range.

    /// Calls `visit(offset in the whole, offset in the part, count)` for each contiguous run.
    template <class Visit>
    void for_each_run(Visit visit) const {
        const auto [outer, length, inner] = split;
        const std::int64_t* listed = list.dtype() == i64 ? in<std::int64_t>(list) : nullptr;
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

    bool skips = false;
};

template <class T>
void copy_run(const T* from, Index count, T* to) {
    if (count == 1) {
        *to = *from;
    } else {
        std::memcpy(to, from, static_cast<std::size_t>(count) * sizeof(T));
    }
}

void add_at(Tensor& x, const Selection& selection, const Tensor& values);

Tensor take(const Tensor& x, const Selection& selection, const Shape& shape) {
    Tensor y = selection.skips ? zeros(shape, x.dtype()) : uninitialised(shape, x.dtype());
    with_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(x);
        T* to = out<T>(y);
        selection.for_each_run([&](Index whole, Index part, Index count) { copy_run(from + whole, count, to + part); });
    });
    if (auto node = track("slice", y, x)) {
        node.rule([selection](Backward& back, const Tensor& dy) {
            if (back.needs(0)) add_at(back.total(0), selection, dy);
        });
    }
    return y;
}

/// `values` is not `x` itself, though it may share its elements.
void add_at(Tensor& x, const Selection& selection, const Tensor& values) {
    if (auto node = track_update("scatter_add", x, values)) {
        node.rule([selection, size = values.size()](Backward& back, const Tensor& dx) {
            if (back.needs(0)) back.add(0, take(dx, selection, {size}));
        });
    }
    with_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(values);
        T* to = out<T>(x);
        selection.for_each_run([&](Index whole, Index part, Index count) {
            if (std::is_floating_point_v<T> && count > 2) {
                return kernels_of(Function::add_2, dtype_of<T>).value(count, to + whole, to + whole, from + part);
            }
            for (Index i = 0; i < count; ++i) to[whole + i] = static_cast<T>(to[whole + i] + from[part + i]);
        });
    });
}

/// Likewise. No position is selected twice.
void put(Tensor& x, const Selection& selection, const Tensor& values) {
    if (auto node = track_update("scatter", x, values)) {
        node.rule([selection, size = values.size()](Backward& back, Tensor& dx) {
            if (back.needs(0)) back.add(0, take(dx, selection, {size}));
            put(dx, selection, zeros({size}, dx.dtype()));
        });
    }
    with_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(values);
        T* to = out<T>(x);
        selection.for_each_run([&](Index whole, Index part, Index count) { copy_run(from + part, count, to + whole); });
    });
}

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
    return {{split_at(x.shape(), along, along + 1), begin, shape[along], step}, shape};
}

Part row_of(const char* op, const Tensor& x, Index i) {
    if (x.rank() == 0 || i < 0 || i >= x.shape(0)) fail("{}: row {} is out of range for shape {}", op, i, x.shape());
    return {{split_at(x.shape(), 0, 1), i, 1}, sub_shape(x.shape(), 1, x.rank())};
}

Part listed_in(const char* op, const Tensor& x, const Tensor& indices, Index axis) {
    const int along = resolve_axis(op, axis, x.shape());
    if (indices.dtype() != i64 && indices.dtype() != u8)
        fail("{}: expected i64 or u8 indices, got {}", op, indices.dtype());
    Tensor list = cast(indices, i64);
    for (const std::int64_t position : list.data<std::int64_t>()) {
        if (position < 0 || position >= x.shape(along)) {
            fail("{}: index {} is out of range for axis {} of shape {}", op, position, axis, x.shape());
        }
    }
    Shape shape = sub_shape(x.shape(), 0, along);
    for (const Index length : indices.shape()) shape.push_back(length);
    for (int later = along + 1; later < x.rank(); ++later) shape.push_back(x.shape(later));
    return {{split_at(x.shape(), along, along + 1), 0, indices.size(), 1, std::move(list)}, shape};
}

/// Leaves out each place whose position comes again later.
void keep_last_writes(Selection& selection) {
    PoolVector<std::pair<std::int64_t, Index>> places;
    for (const std::int64_t position : selection.list.data<std::int64_t>())
        places.emplace_back(position, places.size());
    std::sort(places.begin(), places.end());
    for (std::size_t i = 0; i + 1 < places.size(); ++i) {
        if (places[i].first != places[i + 1].first) continue;
        selection.list.mutable_data<std::int64_t>()[places[i].second] = Selection::skipped;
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

Tensor detail::segment(const Tensor& x, Index offset, const Shape& shape) {
    return take(x, {{1, x.size(), 1}, offset, element_count(shape)}, shape);
}

void set_slice(Tensor& x, Index axis, Index begin, Index end, const Tensor& values) {
    const Part part = range_of("set_slice", x, axis, begin, end, 1);
    put(x, part.selection, fitted("set_slice", x, part, values));
}

void set_slice(Tensor& x, Index axis, Index begin, Index end, const Real& fill) {
    set_slice(x, axis, begin, end, number_beside("set_slice", fill, x));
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
    add_at(x, part.selection, fitted("scatter_add", x, part, values));
    return x;
}

}  // namespace ebb
