// Three ops on a selection of positions, each the derivative of another: Take, AddAt and Put.
// The last two work in place, on values and on adjoints alike, which is why a loop over rows costs what it touches.

#include "ebb/core/indexing.hpp"

#include <algorithm>
#include <cstring>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/sorting.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/strided.hpp"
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
    template <bool backwards = false, class Visit>
    void for_each_run(Visit visit) const {
        const Index outer = split.outer, length = split.length, inner = split.inner;
        const std::int64_t* listed = positions.dtype() == i64 ? in<std::int64_t>(positions) : nullptr;
        for (Index block = 0; block < outer && count * inner != 0; ++block) {
            if (listed == nullptr && step == 1) {
                visit((block * length + begin) * inner, block * count * inner, count * inner);
                continue;
            }
            const auto visit_each = [&, end = count](auto width) {
                for (Index done = 0; done < end; ++done) {
                    const Index i = backwards ? end - 1 - done : done;
                    const Index position = listed != nullptr ? listed[i] : begin + i * step;
                    if (position != skipped)
                        visit((block * length + position) * width, (block * end + i) * width, width);
                }
            };
            // Single elements get a loop of their own, with no call in it.
            inner == 1 ? visit_each(std::integral_constant<Index, 1>{}) : visit_each(inner);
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

/// The rows may lie anywhere in a large table, so the later ones are fetched meanwhile.
template <class T>
[[gnu::noinline]] void copy_rows(const T* table, const std::int64_t* rows, Index count, Index width, T* to) {
    constexpr Index ahead = 6, line = pool_alignment / sizeof(T);
    parallel_for(count, 0.5 + 0.1 * static_cast<double>(width), [=](Index begin, Index end) {
        if (width == 1) {
            for (Index i = begin; i < end; ++i) to[i] = table[rows[i]];
            return;
        }
        for (Index i = begin; i < end; ++i) {
            const T* later = table + rows[std::min(i + ahead, end - 1)] * width;
            for (Index j = 0; j < std::min(width, 4 * line); j += line) __builtin_prefetch(later + j);
            copy_run(table + rows[i] * width, width, to + i * width);
        }
    });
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

/// Leaves out each place whose position comes again later.
Selection last_writes(Selection selection) {
    if (selection.positions.dtype() != i64) return selection;
    const Sorted places = sort(reshaped(selection.positions, {selection.count}));
    const auto *position = in<std::int64_t>(places.values), *place = in<std::int64_t>(places.indices);
    for (Index i = 0; i + 1 < selection.count; ++i) {
        if (position[i] != position[i + 1]) continue;
        selection.positions.mutable_data<std::int64_t>()[place[i]] = Selection::skipped;
        selection.skips = true;
    }
    return selection;
}

/// Likewise. Of two writes to one position the last wins.
struct Put : Selection {
    void compute(Tensor& x, const Tensor& values) const {
        with_type(x.dtype(), [&]<class T>(T) {
            const T* from = in<T>(values);
            T* to = out<T>(x);
            for_each_run([&](Index whole, Index part, Index length) { copy_run(from + part, length, to + whole); });
        });
    }
    /// The writes are undone from the last, so one that was overwritten finds its adjoint zero already.
    void backward(Backward& back, Tensor& dx) const {
        if (!is_unique(dx)) dx = duplicate(dx);
        Tensor dvalues = skips ? zeros({size()}, dx.dtype()) : uninitialised({size()}, dx.dtype());
        with_float_type(dx.dtype(), [&]<class T>(T) {
            T *from = out<T>(dx), *to = out<T>(dvalues);
            for_each_run<true>([&](Index whole, Index part, Index length) {
                copy_run(from + whole, length, to + part);
                std::fill_n(from + whole, length, T{0});
            });
        });
        back.add(0, std::move(dvalues));
    }
    void backward_in_ops(Backward& back, Tensor& dx) const {
        if (back.needs(0)) back.add(0, take(dx, last_writes(*this), {size()}));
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
            if (positions.dtype() == i64 && split.outer == 1 && !skips) {
                return copy_rows(from, in<std::int64_t>(positions), count, split.inner, to);
            }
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

/// Takes rows of an embedding.
struct LookUp : Take {
    Index padding;
    bool as_rows;

    void save(Needs, const Tensor&, const Tensor&) {
        if (padding == skipped) return;
        const std::span<std::int64_t> read = positions.mutable_data<std::int64_t>();
        std::replace(read.begin(), read.end(), padding, skipped);
        skips = true;
    }
    void backward(Backward& back, Tensor& dy) const {
        if (!back.needs(0)) return;
        if (!as_rows || back.has_total(0)) return Take::backward(back, dy);
        TableRows rows{with_shape(positions, {count}), with_shape(stop_gradient(dy), {count, split.inner})};
        back.add(0, table_of({split.length, split.inner}, std::move(rows)));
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
    return apply(LookUp{{part.selection, &part.shape}, padding, always_as_rows || pays}, table);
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
    apply_in_place(AddAt{part.selection}, x, fitted("scatter_add", x, part, values));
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
