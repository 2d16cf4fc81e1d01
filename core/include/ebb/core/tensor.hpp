#pragma once

#include <concepts>
#include <iosfwd>
#include <span>
#include <utility>
#include <vector>

#include "ebb/core/detail/base/context.hpp"
#include "ebb/core/detail/tensor/storage.hpp"
#include "ebb/core/real.hpp"

namespace ebb {

class Tensor;

namespace detail {

class Element;

/// A tracer is told of each read of a tensor's numbers.
inline bool is_tracing() { return thread_context.tracer != nullptr; }
[[gnu::cold]] void show_read(const Storage& storage);
/// Of the axes in [first, last), which may count from the end.
[[gnu::cold]] Attempt<bool> show_lengths(Storage& storage, Index first, Index last) noexcept;

/// It is also told of each length that code outside the library reads, since the ops that follow may depend on it.
/// This and its callers are always inlined, so that the linker has no copies to choose between.
[[gnu::always_inline]] inline void note_length_read([[maybe_unused]] Storage& storage, [[maybe_unused]] Index first,
                                                    [[maybe_unused]] Index last) {
#ifndef EBB_LIBRARY
    if (is_tracing()) [[unlikely]] {
        show_lengths(storage, first, last).get();
    }
#endif
}

inline Tensor adopt(Storage* storage, Id id = 0);
inline Storage& storage_of(const Tensor& x);
inline Id id_of(const Tensor& x);
inline void set_id(Tensor& x, Id id);

/// An index of an element: an integer, or a `Real`, as which the elements of an integer tensor read.
template <class T>
concept Subscript = std::integral<T> || std::derived_from<T, Real>;

[[noreturn, gnu::cold]] void bad_subscript(double given);

[[gnu::always_inline]] inline Index index_from(std::integral auto i) { return static_cast<Index>(i); }
[[gnu::always_inline]] inline Index index_from(const Real& i) {
    const double given = primal(i);
    const Index whole = std::abs(given) < 0x1p63 ? static_cast<Index>(given) : 0;
    if (static_cast<double>(whole) != given) bad_subscript(given);
    return whole;
}

/// An element, and its position in row-major order.
struct Located {
    Real element;
    Index offset;
};

/// Throws, naming the indices and the shape, unless there is one valid index per axis.
template <class Indexed, class... Indices>
Located locate(Indexed& x, Indices... indices);

inline Real read_element(const Tensor& x, Index offset);
inline void write_element(Tensor& x, Index offset, const Real& element);

void require_element_type(const Storage& storage, DType asked);
/// The elements of the constant `x`, which is given a copy first if it shares them. The second is for a pointer that
/// leaves the library.
void* writable_data(Tensor& x);
void* exposed_data(Tensor& x);

}  // namespace detail

/// A row-major array of up to eight axes. It is a value: copies share their elements until one is changed.
class Tensor {
public:
    /// An f32 vector with no elements.
    Tensor() = default;
    Tensor(const Tensor& other) noexcept : storage_(detail::retain(other.storage_)), id_(other.id_) {}
    Tensor(Tensor&& other) noexcept
        : storage_(std::exchange(other.storage_, &detail::empty_storage)), id_(std::exchange(other.id_, 0)) {}
    Tensor& operator=(Tensor other) & noexcept {
        std::swap(storage_, other.storage_);
        id_ = other.id_;
        return *this;
    }
    ~Tensor() { detail::release(storage_); }

    [[gnu::always_inline]] const Shape& shape() const {
        detail::note_length_read(*storage_, 0, Shape::max_rank);
        return storage_->shape;
    }
    /// The length of one axis; a negative one counts from the end.
    [[gnu::always_inline]] Index shape(Index axis) const {
        const Index length = storage_->shape[axis];
        detail::note_length_read(*storage_, axis, axis + 1);
        return length;
    }
    int rank() const { return storage_->shape.rank(); }
    /// The number of elements.
    [[gnu::always_inline]] Index size() const {
        detail::note_length_read(*storage_, 0, Shape::max_rank);
        return storage_->size;
    }
    DType dtype() const { return storage_->dtype; }

    /// One element, by one index per axis, in constant time. It reads as a `Real`, and on a tensor that is not const
    /// it can be assigned to; both are differentiable. An index is an integer or a `Real`, as in `alpha[group[i]]`.
    /// Throws for one that is out of range, or not whole, and for an i64 element that a double cannot hold.
    template <detail::Subscript... Indices>
    [[gnu::always_inline]] Real operator()(Indices... indices) const& {
        return detail::locate(*this, detail::index_from(indices)...).element;
    }
    template <detail::Subscript... Indices>
    detail::Element operator()(Indices... indices) &;
    template <detail::Subscript I>
    [[gnu::always_inline]] Real operator[](I i) const& {
        return (*this)(i);
    }
    template <detail::Subscript I>
    detail::Element operator[](I i) &;

    /// A copy of the elements, converted to `T`.
    template <class T = double>
    std::vector<T> to_vector() const {
        return detail::with_stored_type(dtype(), [&]<class Stored>(Stored) {
            const std::span<const Stored> elements = data<Stored>();
            return std::vector<T>(elements.begin(), elements.end());
        });
    }

    /// The elements in place, valid until the tensor changes or ends. Throws unless `T` is the dtype's own type:
    /// `float`, `double`, `std::int64_t`, `std::uint8_t`, `bool` or `BFloat16`.
    template <detail::Stored T>
    std::span<const T> data() const {
        if (dtype() != detail::dtype_of<T>) detail::require_element_type(*storage_, detail::dtype_of<T>);
        if (detail::is_tracing()) detail::show_read(*storage_);
        detail::recorder.ids_read |= id_;
        return {static_cast<const T*>(detail::data_of(*storage_)), static_cast<std::size_t>(storage_->size)};
    }

    /// The same for writing, valid until the tensor is next copied or used in an op. Throws for a tracked tensor.
    template <detail::Stored T>
    std::span<T> mutable_data() & {
        detail::require_element_type(*storage_, detail::dtype_of<T>);
        return {static_cast<T*>(detail::exposed_data(*this)), static_cast<std::size_t>(storage_->size)};
    }

private:
    friend Tensor detail::adopt(detail::Storage* storage, detail::Id id);
    friend detail::Storage& detail::storage_of(const Tensor& x);
    friend detail::Id detail::id_of(const Tensor& x);
    friend void detail::set_id(Tensor& x, detail::Id id);

    detail::Storage* storage_ = &detail::empty_storage;
    detail::Id id_ = 0;
};

/// The only element of `x`, as a plain number. Throws for any other size.
double value(const Tensor& x);

/// `x` as a constant.
[[nodiscard]] Tensor stop_gradient(const Tensor& x);

/// The elements in nested brackets, with the middle of long axes left out, then the dtype and the shape.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& stream, const Tensor& x);

namespace detail {

/// A tensor that takes over one reference to `storage`.
inline Tensor adopt(Storage* storage, Id id) {
    Tensor x;
    x.storage_ = storage;
    x.id_ = id;
    return x;
}
[[gnu::always_inline]] inline Storage& storage_of(const Tensor& x) { return *x.storage_; }
[[gnu::always_inline]] inline Id id_of(const Tensor& x) { return x.id_; }
inline void set_id(Tensor& x, Id id) { x.id_ = id; }

/// Whether `x` is tracked by a running call. Throws if that call is on another thread.
inline bool is_tracked(const Tensor& x) { return slot_of(id_of(x)) != 0; }

/// A tensor for a kernel to fill.
inline Tensor uninitialised(const Shape& shape, DType dtype) {
    return adopt(new_storage(shape, element_count(shape), dtype));
}
inline Tensor uninitialised_like(const Tensor& x, DType dtype) {
    return adopt(new_storage(x.shape(), x.size(), dtype));
}

/// A constant with elements of its own.
Tensor duplicate(const Tensor& x);

/// `x`, and its id, in a shape of the same size. It is no op: a tracer does not see it.
Tensor with_shape(Tensor x, const Shape& shape);

/// Unchecked access for kernels. `out` is for a tensor that nobody else holds.
template <class T>
const T* in(const Tensor& x) {
    return static_cast<const T*>(data_of(storage_of(x)));
}
template <class T>
T* out(Tensor& x) {
    return static_cast<T*>(data_of(storage_of(x)));
}

/// Whether no other tensor sees the elements of `x`, so that they may be overwritten.
inline bool is_unique(const Tensor& x) { return is_unique(storage_of(x)); }

/// The only element of `x`, still differentiable. Throws, naming `op`, for any other size.
Real only_element(const char* op, const Tensor& x);

[[noreturn, gnu::cold]] void not_floating(const char* op, DType dtype);
[[noreturn, gnu::cold]] void mixed_dtypes(const char* op, DType a, DType b);

/// Throws, naming `op`, unless `x` is f32 or f64, and unless `a` and `b` have one dtype.
inline void require_floating(const char* op, const Tensor& x) {
    if (!is_floating(x.dtype())) not_floating(op, x.dtype());
}
inline void require_same_dtype(const char* op, const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype()) mixed_dtypes(op, a.dtype(), b.dtype());
}

[[noreturn]] void bad_indices(const Shape& shape, std::span<const Index> indices);

/// The indices come one by one, so that the caller need not gather them until it has failed.
template <class... Indices>
[[noreturn, gnu::cold, gnu::noinline]] void bad_element(const Storage& storage, Indices... indices) {
    bad_indices(storage.shape, std::array<Index, sizeof...(indices)>{indices...});
}

/// There is an index for each axis.
template <class... Indices>
[[gnu::always_inline]] inline Index offset_of(const Storage& storage, Indices... indices) {
    Index offset = 0;
    const Index* length = storage.shape.begin();
    [[maybe_unused]] const auto step = [&](Index i) __attribute__((always_inline)) {
        if (static_cast<std::size_t>(i) >= static_cast<std::size_t>(*length)) bad_element(storage, indices...);
        offset = offset * *length++ + i;
    };
    (step(indices), ...);
    return offset;
}

[[gnu::cold]] Attempt<double> read_value_slowly(Storage& storage, Index offset) noexcept;
[[gnu::cold]] Attempt<Id> link_element_slowly(const Storage& storage, Id tensor, Index offset) noexcept;
[[gnu::cold]] Attempt<bool> write_element_slowly(Tensor& x, Index offset, double number, double scale, Id id) noexcept;

/// These two are for f32 or f64 elements that this thread knows to be there.
[[gnu::always_inline]] inline double load_float(const Storage& storage, Index offset) {
    if (storage.dtype == f64) [[likely]] {
        return static_cast<const double*>(storage.data)[offset];
    }
    return static_cast<const float*>(storage.data)[offset];
}
/// Returns the number as it was rounded.
[[gnu::always_inline]] inline double store_float(Storage& storage, Index offset, double number) {
    if (storage.dtype == f64) [[likely]] {
        return static_cast<double*>(storage.data)[offset] = number;
    }
    return static_cast<float*>(storage.data)[offset] = static_cast<float>(number);
}

[[gnu::always_inline]] inline Real* entries_of(ElementTable* table) { return reinterpret_cast<Real*>(table + 1); }

[[gnu::always_inline]] inline bool reads_from_table(const Tensor& x, std::size_t rank) {
    return storage_of(x).table->readers[rank] == id_of(x);
}

/// Right for any tensor, but quick only for one that has not been written to while it was tracked.
[[gnu::always_inline]] inline Real read_without_table(const Tensor& x, Index offset) {
    Storage& storage = storage_of(x);
    const Id id = id_of(x);
    if (const Id slot = id - recorder.base; slot < slot_limit) [[likely]] {
        if (const Id first = recorder.variables[slot].first; first != 0) [[likely]] {
            return linked(load_float(storage, offset), {1, (first + offset) | recorder.nested});
        }
    } else if (id == 0 && is_floating(storage.dtype) && !is_pending(storage) && !is_tracing()) {
        return linked(load_float(storage, offset), {1, 0});
    }
    const double element = read_value_slowly(storage, offset).get();
    return linked(element, {1, link_element_slowly(storage, id, offset).get()});
}

[[gnu::always_inline]] inline Real read_element(const Tensor& x, Index offset) {
    const Storage& storage = storage_of(x);
    return reads_from_table(x, storage.shape.size()) ? entries_of(storage.table)[offset]
                                                     : read_without_table(x, offset);
}

template <class Indexed, class... Indices>
[[gnu::always_inline]] inline Located locate(Indexed& x, Indices... indices) {
    static_assert(sizeof...(indices) <= Shape::max_rank);
    const Storage& storage = storage_of(x);
    // One way must jump. A tensor that is not const has usually been written to, and a const one is usually an input.
    constexpr double chance = std::is_const_v<Indexed> ? 0.1 : 0.9;
    if (__builtin_expect_with_probability(reads_from_table(x, sizeof...(indices)), true, chance)) {
        const Index offset = offset_of(storage, indices...);
        return {entries_of(storage.table)[offset], offset};
    }
    if (storage.shape.size() != sizeof...(indices)) bad_element(storage, indices...);
    const Index offset = offset_of(storage, indices...);
    return {read_without_table(x, offset), offset};
}

[[gnu::always_inline]] inline void write_element(Tensor& x, Index offset, const Real& element) {
    Storage& storage = storage_of(x);
    const Id id = id_of(x);
    const Link link = link_of(element);
    if (is_unshared(storage)) [[likely]] {
        if (ElementTable* table = storage.table; table->writer.load(std::memory_order_relaxed) == id) [[likely]] {
            if (is_first_order(id) && is_first_order_or_constant(link)) [[likely]] {
                entries_of(table)[offset] = linked(store_float(storage, offset, primal(element)), link);
                return;
            }
        } else if ((id | link.id) == 0 && is_floating(storage.dtype) && !is_pending(storage)) {
            store_float(storage, offset, primal(element));
            return;
        }
    }
    write_element_slowly(x, offset, primal(element), link.scale, link.id).get();
}

/// What indexing a mutable tensor gives: a snapshot of the element, which writes back only while it is a temporary.
/// So `y[0] = 1` changes `y`, and `auto a = y[0]; a = 1;` changes `a`.
class Element : public Real {
public:
    [[gnu::always_inline]] Element(Tensor& tensor, const Located& at)
        : Real(at.element), tensor_(&tensor), offset_(at.offset) {}
    Element(const Element&) = default;

    // NOLINTBEGIN(misc-unconventional-assign-operator): a temporary has no self worth returning.
    [[gnu::always_inline]] Real operator=(const Real& x) && {
        write_element(*tensor_, offset_, x);
        return x;
    }
    [[gnu::always_inline]] Real operator=(const Element& x) && {
        return std::move(*this) = static_cast<const Real&>(x);
    }
    Real& operator=(const Real& x) & { return Real::operator=(x); }
    Real& operator=(const Element& x) & { return Real::operator=(x); }
    // NOLINTEND(misc-unconventional-assign-operator)

    [[gnu::always_inline]] Real operator+=(const Real& x) && { return std::move(*this) = Real(*this) + x; }
    [[gnu::always_inline]] Real operator-=(const Real& x) && { return std::move(*this) = Real(*this) - x; }
    [[gnu::always_inline]] Real operator*=(const Real& x) && { return std::move(*this) = Real(*this) * x; }
    [[gnu::always_inline]] Real operator/=(const Real& x) && { return std::move(*this) = Real(*this) / x; }

    Real operator++() && { return std::move(*this) += 1; }
    Real operator--() && { return std::move(*this) -= 1; }
    Real operator++(int) && { return stepped_by(1); }
    Real operator--(int) && { return stepped_by(-1); }

    friend void swap(Element&& a, Element&& b) {
        write_element(*a.tensor_, a.offset_, b);
        write_element(*b.tensor_, b.offset_, a);
    }

private:
    Real stepped_by(double step) const {
        write_element(*tensor_, offset_, *this + step);
        return *this;
    }

    Tensor* tensor_;
    Index offset_;
};

}  // namespace detail

template <detail::Subscript... Indices>
[[gnu::always_inline]] inline detail::Element Tensor::operator()(Indices... indices) & {
    return {*this, detail::locate(*this, detail::index_from(indices)...)};
}

template <detail::Subscript I>
[[gnu::always_inline]] inline detail::Element Tensor::operator[](I i) & {
    return (*this)(i);
}

}  // namespace ebb

template <>
struct fmt::formatter<ebb::Tensor> : ebb::detail::StringFormatter<ebb::Tensor> {};

template <>
struct fmt::formatter<ebb::detail::Element> : fmt::formatter<ebb::Real> {};
