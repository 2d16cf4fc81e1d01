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

/// The position of an element. Throws, naming the indices and the shape, unless there is one valid index per axis.
template <std::size_t rank>
Index offset_of(const Shape& shape, const std::array<Index, rank>& indices);

inline Real read_element(const Tensor& x, Index offset);
void write_element(Tensor& x, Index offset, const Real& element);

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
    Real operator()(Indices... indices) const& {
        return detail::read_element(*this, offset(indices...));
    }
    template <detail::Subscript... Indices>
    detail::Element operator()(Indices... indices) &;
    template <detail::Subscript I>
    Real operator[](I i) const& {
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

    template <class... Indices>
    [[gnu::always_inline]] Index offset(Indices... indices) const {
        return detail::offset_of<sizeof...(Indices)>(storage_->shape, {detail::index_from(indices)...});
    }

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
inline Storage& storage_of(const Tensor& x) { return *x.storage_; }
inline Id id_of(const Tensor& x) { return x.id_; }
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

template <std::size_t rank>
[[noreturn, gnu::cold, gnu::noinline]] void bad_element(const Shape& shape, std::array<Index, rank> indices) {
    bad_indices(shape, indices);
}

template <std::size_t rank>
[[gnu::always_inline]] inline Index offset_of(const Shape& shape, const std::array<Index, rank>& indices) {
    static_assert(rank <= Shape::max_rank);
    if (shape.size() != rank) bad_element(shape, indices);
    Index offset = 0;
    for (std::size_t axis = 0; axis != rank; ++axis) {
        const Index length = shape.begin()[axis];
        if (static_cast<std::size_t>(indices[axis]) >= static_cast<std::size_t>(length)) bad_element(shape, indices);
        offset = offset * length + indices[axis];
    }
    return offset;
}

[[gnu::cold]] Attempt<double> read_value_slowly(Storage& storage, Index offset) noexcept;
[[gnu::cold]] Attempt<Id> link_element_slowly(const Storage& storage, Id tensor, Index offset) noexcept;

[[gnu::always_inline]] inline Real read_element(const Tensor& x, Index offset) {
    Storage& storage = storage_of(x);
    const void* data = storage.data.load(std::memory_order_acquire);
    double element = 0;
    if (data != nullptr && storage.dtype == f64) [[likely]] {
        element = static_cast<const double*>(data)[offset];
    } else if (data != nullptr && storage.dtype == f32) {
        element = static_cast<const float*>(data)[offset];
    } else {
        element = read_value_slowly(storage, offset).get();
    }
    const Id id = id_of(x);
    if (is_first_order(id)) [[likely]] {
        if (const Id first = recorder.variables[id - recorder.base].elements; first != 0) [[likely]] {
            return linked(element, {1, (first + offset) | recorder.nested});
        }
    }
    if (id == 0 && !is_tracing()) return element;
    return linked(element, {1, link_element_slowly(storage, id, offset).get()});
}

/// What indexing a mutable tensor gives: a snapshot of the element, which writes back only while it is a temporary.
/// So `y[0] = 1` changes `y`, and `auto a = y[0]; a = 1;` changes `a`.
class Element : public Real {
public:
    [[gnu::always_inline]] Element(Tensor& tensor, Index offset)
        : Real(read_element(tensor, offset)), tensor_(&tensor), offset_(offset) {}
    Element(const Element&) = default;

    // NOLINTBEGIN(misc-unconventional-assign-operator): a temporary has no self worth returning.
    Real operator=(const Real& x) && {
        write_element(*tensor_, offset_, x);
        return x;
    }
    Real operator=(const Element& x) && { return std::move(*this) = static_cast<const Real&>(x); }
    Real& operator=(const Real& x) & { return Real::operator=(x); }
    Real& operator=(const Element& x) & { return Real::operator=(x); }
    // NOLINTEND(misc-unconventional-assign-operator)

    Real operator+=(const Real& x) && { return std::move(*this) = Real(*this) + x; }
    Real operator-=(const Real& x) && { return std::move(*this) = Real(*this) - x; }
    Real operator*=(const Real& x) && { return std::move(*this) = Real(*this) * x; }
    Real operator/=(const Real& x) && { return std::move(*this) = Real(*this) / x; }

    friend void swap(Element&& a, Element&& b) {
        write_element(*a.tensor_, a.offset_, b);
        write_element(*b.tensor_, b.offset_, a);
    }

private:
    Tensor* tensor_;
    Index offset_;
};

}  // namespace detail

template <detail::Subscript... Indices>
[[gnu::always_inline]] inline detail::Element Tensor::operator()(Indices... indices) & {
    return {*this, offset(indices...)};
}

template <detail::Subscript I>
[[gnu::always_inline]] inline detail::Element Tensor::operator[](I i) & {
    return {*this, offset(i)};
}

}  // namespace ebb

template <>
struct fmt::formatter<ebb::Tensor> : ebb::detail::StringFormatter<ebb::Tensor> {};

template <>
struct fmt::formatter<ebb::detail::Element> : fmt::formatter<ebb::Real> {};
