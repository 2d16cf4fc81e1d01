#pragma once

#include <concepts>
#include <iosfwd>
#include <span>
#include <utility>
#include <vector>

#include "ebb/core/detail/base/context.hpp"
#include "ebb/core/detail/tape/shortcut.hpp"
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
inline Shortcut& shortcut_of(const Tensor& x);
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
        : storage_(std::exchange(other.storage_, &detail::empty_storage)),
          id_(std::exchange(other.id_, 0)),
          shortcut_(std::exchange(other.shortcut_, {})) {}
    Tensor& operator=(Tensor other) & noexcept {
        std::swap(storage_, other.storage_);
        id_ = other.id_;
        shortcut_ = other.shortcut_;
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
    friend detail::Shortcut& detail::shortcut_of(const Tensor& x);
    friend void detail::set_id(Tensor& x, detail::Id id);

    detail::Storage* storage_ = &detail::empty_storage;
    detail::Id id_ = 0;
    /// A read sets this even in a const tensor. So a copy, which another thread may be making, leaves it out.
    mutable detail::Shortcut shortcut_;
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
[[gnu::always_inline]] inline Shortcut& shortcut_of(const Tensor& x) { return x.shortcut_; }
inline void set_id(Tensor& x, Id id) {
    x.id_ = id;
    x.shortcut_ = {};
}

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
[[noreturn, gnu::cold, gnu::noinline]] void bad_element(const Shape& shape, Indices... indices) {
    bad_indices(shape, std::array<Index, sizeof...(indices)>{indices...});
}

/// `lengths` has one for each index.
template <class... Indices>
[[gnu::always_inline]] inline Index offset_within(const Tensor& x, const Index* lengths, Indices... indices) {
    Index offset = 0;
    [[maybe_unused]] const auto step = [&](Index i) __attribute__((always_inline)) {
        if (!is_in_range(i, *lengths)) bad_element(storage_of(x).shape, indices...);
        offset = offset * *lengths++ + i;
    };
    (step(indices), ...);
    return offset;
}

template <class... Indices>
[[gnu::always_inline]] inline Index offset_of(const Tensor& x, Indices... indices) {
    const Shape& shape = storage_of(x).shape;
    if (shape.size() != sizeof...(indices)) bad_element(shape, indices...);
    return offset_within(x, shape.begin(), indices...);
}

[[gnu::cold]] Attempt<Real> read_element_slowly(const Tensor& x, Index offset) noexcept;
[[gnu::cold]] Attempt<bool> write_element_slowly(Tensor& x, Index offset, double number, double scale, Id id) noexcept;

/// These two are for f32 or f64 elements that this thread knows to be there.
[[gnu::always_inline]] inline double load_float(const Storage& storage, Index offset) {
    if (usually(storage.dtype == f64)) return static_cast<const double*>(storage.data)[offset];
    return static_cast<const float*>(storage.data)[offset];
}
/// Returns the number as it was rounded.
[[gnu::always_inline]] inline double store_float(Storage& storage, Index offset, double number) {
    if (usually(storage.dtype == f64)) return static_cast<double*>(storage.data)[offset] = number;
    return static_cast<float*>(storage.data)[offset] = static_cast<float>(number);
}

[[gnu::always_inline]] inline Real read_from_block(const Tensor& x, Index offset) {
    return linked(load_float(storage_of(x), offset), {1, (shortcut_of(x).first + offset) | recorder.nested});
}

[[gnu::always_inline]] inline Real read_without_block(const Tensor& x, Index offset) {
    const Storage& storage = storage_of(x);
    if (id_of(x) == 0 && is_floating(storage.dtype) && !is_pending(storage) && !is_tracing()) {
        return linked(load_float(storage, offset), {1, 0});
    }
    if (const Real* entries = shortcut_of(x).entries) return entries[offset];
    const Real element = read_element_slowly(x, offset).get();
    return linked(primal(element), link_of(element));
}

[[gnu::always_inline]] inline Real read_element(const Tensor& x, Index offset) {
    return __builtin_expect(shortcut_of(x).first != 0, true) ? read_from_block(x, offset)
                                                             : read_without_block(x, offset);
}

template <class Indexed, class... Indices>
[[gnu::always_inline]] inline Located locate(Indexed& x, Indices... indices) {
    constexpr std::size_t rank = sizeof...(indices);
    static_assert(rank <= Shape::max_rank);
    const Shortcut& shortcut = shortcut_of(x);
    // A const tensor is usually an input, and any other has usually been written to. Each tries its own way first.
    constexpr bool is_const = std::is_const_v<Indexed>;
    if (is_const && usually(shortcut.first != 0)) {
        const Index offset = offset_of(x, indices...);
        return {read_from_block(x, offset), offset};
    }
    if constexpr (rank != 0 && rank <= Shortcut::most_axes) {
        const Real* entries = shortcut.entries;  // loaded first, so that neighbouring reads share it
        const std::array lengths = shortcut.lengths<rank>();
        if (usually(is_in_range(std::array{indices...}[0], lengths[0]))) {
            const Index offset = offset_within(x, lengths.data(), indices...);
            return {entries[offset], offset};
        }
    }
    const Index offset = offset_of(x, indices...);
    return {is_const ? read_without_block(x, offset) : read_element(x, offset), offset};
}

[[gnu::always_inline]] inline void write_element(Tensor& x, Index offset, const Real& element) {
    Storage& storage = storage_of(x);
    const Link link = link_of(element);
    if (Real* entries = shortcut_of(x).entries; usually(entries != nullptr)) {
        // An inner call must hear of a write that it depends on. Any other link is checked when it is used.
        if (table_of(entries).writer.load(std::memory_order_relaxed) == recorder.base && link.id < nested_bit &&
            is_unshared(storage)) [[likely]] {
            entries[offset] = linked(store_float(storage, offset, primal(element)), link);
            return;
        }
    } else if ((id_of(x) | link.id) == 0 && is_unshared(storage) && is_floating(storage.dtype) &&
               !is_pending(storage)) {
        store_float(storage, offset, primal(element));
        return;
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
