#include "ebb/core/tensor.hpp"

#include <cstring>

namespace ebb {

using namespace detail;

double value(const Tensor& x) {
    recorder.ids_read |= id_of(x);
    return value(only_element("value", stop_gradient(x)));
}

Tensor stop_gradient(const Tensor& x) { return adopt(retain(&storage_of(x))); }

namespace detail {

Real only_element(const char* op, const Tensor& x) {
    if (x.size() != 1) fail("{}: expected one element, got shape {}", op, x.shape());
    return read_element(x, 0);
}

void* writable_data(Tensor& x) {
    if (is_tracked(x)) {
        fail("mutable_data: expected a constant, got a tensor that is being differentiated; assign to its elements");
    }
    if (is_tracing()) show_read(storage_of(x));
    if (!is_unique(x)) x = duplicate(x);
    return out<void>(x);
}

void* exposed_data(Tensor& x) {
    void* elements = writable_data(x);
    Storage& storage = storage_of(x);
    (storage.owner == Owner::base ? *storage.base : storage).exposed = true;
    return elements;
}

void bad_indices(const Shape& shape, std::span<const Index> indices) {
    Shape given;
    for (const Index index : indices) given.push_back(index);
    if (given.rank() == shape.rank()) fail("index: {} is out of range for shape {}", given, shape);
    fail("index: expected {} indices for shape {}, got {}; row and slice take parts of a tensor", shape.rank(), shape,
         given.rank());
}

void bad_subscript(double given) {
    if (std::isfinite(given) && given == std::trunc(given)) fail("index: {} is out of range for any shape", given);
    fail("index: expected a whole number, got {}", given);
}

void require_element_type(const Storage& storage, DType asked) {
    if (storage.dtype != asked) fail("data: asked for {} elements of a tensor of {}", asked, storage.dtype);
}

void not_floating(const char* op, DType dtype) { fail("{}: expected f32 or f64, got {}; cast it first", op, dtype); }

void mixed_dtypes(const char* op, DType a, DType b) {
    fail("{}: expected one dtype, got {} and {}; cast one", op, a, b);
}

Tensor duplicate(const Tensor& x) {
    Tensor copy = uninitialised_like(x, x.dtype());
    std::memcpy(out<void>(copy), in<void>(x), byte_count(storage_of(x)));
    return copy;
}

Tensor with_shape(Tensor x, const Shape& shape) {
    Storage& storage = storage_of(x);
    if (storage.shape == shape) return x;
    if (&storage == &empty_storage || storage.references.load(std::memory_order_acquire) != 1 ||
        storage.form != Form::dense) {
        return adopt(new_view(storage, shape), id_of(x));
    }
    storage.shape = shape;
    shortcut_of(x) = {};
    return x;
}

}  // namespace detail
}  // namespace ebb
