#include "ebb/core/tensor.hpp"

#include "ebb/core/layout.hpp"
#include "storage.hpp"
#include "tape/attempt.hpp"

namespace ebb {

using namespace detail;

std::string to_string(DType dtype) {
    constexpr std::array names{"f32", "f64", "i64", "u8", "boolean"};
    return names.at(static_cast<std::size_t>(dtype));
}

double value(const Tensor& x) { return value(only_element("value", stop_gradient(x))); }

Tensor stop_gradient(const Tensor& x) {
    data_of(storage_of(x));  // a deferred op would still lead the gradient to its operands
    return adopt(retain(&storage_of(x)));
}

namespace detail {

Real only_element(const char* op, const Tensor& x) {
    if (x.size() != 1) fail("{}: expected one element, got shape {}", op, x.shape());
    return read_element(x, 0);
}

Attempt<double> read_value_slowly(Storage& storage, Index offset) noexcept {
    const auto read = [&]<class T>(T) { return static_cast<double>(static_cast<const T*>(data_of(storage))[offset]); };
    return attempt([&] { return with_type(storage.dtype, read); });
}

void* writable_data(Tensor& x) {
    if (is_tracked(x)) {
        fail("mutable_data: expected a constant, got a tensor that is being differentiated; assign to its elements");
    }
    if (!is_unique(x)) x = copy_of(x);
    return out<void>(x);
}

void bad_indices(const Shape& shape, std::span<const Index> indices) {
    Shape given;
    for (const Index index : indices) given.push_back(index);
    if (given.rank() == shape.rank()) fail("index: {} is out of range for shape {}", given, shape);
    fail("index: expected {} indices for shape {}, got {}; row and slice take parts of a tensor", shape.rank(), shape,
         given.rank());
}

void require_element_type(const Storage& storage, DType asked) {
    if (storage.dtype != asked) fail("data: asked for {} elements of a tensor of {}", asked, storage.dtype);
}

void require_floating(const char* op, const Tensor& x) {
    if (!is_floating(x.dtype())) fail("{}: expected f32 or f64, got {}; cast it first", op, x.dtype());
}

void require_same_dtype(const char* op, const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype()) fail("{}: expected one dtype, got {} and {}; cast one", op, a.dtype(), b.dtype());
}

}  // namespace detail
}  // namespace ebb
