#include "ops/layout/selection.hpp"

#include <algorithm>
#include <cstring>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/kernels/elementwise.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/sorting.hpp"

namespace ebb::detail {
namespace {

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

void add_to(const Selection& selection, Tensor& x, const Tensor& values) {
    with_type(x.dtype(), [&]<class T>(T) {
        const T* from = in<T>(values);
        T* to = out<T>(x);
        selection.for_each_run([=](Index whole, Index part, Index length) {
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
        with_stored_type(x.dtype(), [&]<class T>(T) {
            const T* from = in<T>(values);
            T* to = out<T>(x);
            for_each_run([=](Index whole, Index part, Index length) { copy_run(from + part, length, to + whole); });
        });
    }
    /// The writes are undone from the last, so one that was overwritten finds its adjoint zero already.
    void backward(Backward& back, Tensor& dx) const {
        if (!is_unique(dx)) dx = duplicate(dx);
        Tensor dvalues = skips ? zeros({size()}, dx.dtype()) : uninitialised({size()}, dx.dtype());
        with_float_type(dx.dtype(), [&]<class T>(T) {
            T *from = out<T>(dx), *to = out<T>(dvalues);
            for_each_run<true>([=](Index whole, Index part, Index length) {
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
        with_stored_type(x.dtype(), [&]<class T>(T) {
            const T* from = in<T>(x);
            T* to = out<T>(y);
            if (positions.dtype() == i64 && split.outer == 1 && !skips) {
                return copy_rows(from, in<std::int64_t>(positions), count, split.inner, to);
            }
            for_each_run([=](Index whole, Index part, Index length) { copy_run(from + whole, length, to + part); });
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

/// Whether sharing a part's elements beats copying them. The bound on the whole limits the memory that the part keeps
/// alive, and also the copy that a write to the whole must make while the part lives.
bool pays_to_share(const Tensor& x, Index part) {
    constexpr Index most_parts = 4;
    const Storage& whole = base_of(storage_of(x));
    return part >= thresholds.shared_range_elements && whole.size <= most_parts * part && !whole.exposed;
}

/// Takes one contiguous run of elements.
struct TakeRun {
    const char* name;
    const Selection* selection;  ///< These two are valid only until the op has run.
    const Shape* lengths;
    Index offset, size;

    void list(Attributes& attributes) const { selection->list(attributes); }
    Tensor result(const Tensor& x) const {
        if (pays_to_share(x, size)) return adopt(new_range(storage_of(x), offset, *lengths, size));
        Tensor y = adopt(new_storage(*lengths, size, x.dtype()));
        std::memcpy(out<void>(y), advanced(in<void>(x), x.dtype(), offset), byte_count(storage_of(y)));
        return y;
    }
    void backward(Backward& back, const Tensor& dy) const {
        if (!back.needs(0)) return;
        Tensor& total = back.total(0);
        if (!is_unique(total)) total = duplicate(total);
        void* run = advanced(out<void>(total), dy.dtype(), offset);
        map_arrays(Function::add_2, dy.dtype(), size, run, run, in<void>(dy));
    }
    void backward_in_ops(Backward& back, const Tensor& dy) const {
        if (!back.needs(0)) return;
        Tensor& total = back.total(0);
        apply_in_place(AddAt{{name, -1, {1, total.size(), 1}, offset, size}}, total, dy);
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

}  // namespace

Tensor take(const Tensor& x, const Selection& selection, const Shape& shape) {
    if (selection.split.outer == 1 && selection.step == 1 && selection.positions.dtype() != i64) {
        return apply(
            TakeRun{selection.name, &selection, &shape, selection.begin * selection.split.inner, selection.size()}, x);
    }
    return apply(Take{selection, &shape}, x);
}

void add_at(Tensor& x, const Selection& selection, const Tensor& values) {
    apply_in_place(AddAt{selection}, x, values);
}

void put(Tensor& x, const Selection& selection, const Tensor& values) { apply_in_place(Put{selection}, x, values); }

Tensor take_rows(const Tensor& table, const Selection& rows, const Shape& shape, Index padding, bool as_rows) {
    return apply(LookUp{{rows, &shape}, padding, as_rows}, table);
}

}  // namespace ebb::detail
