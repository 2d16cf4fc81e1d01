#pragma once

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

inline std::size_t byte_count(const Storage& storage) {
    return static_cast<std::size_t>(storage.size) * element_bytes(storage.dtype);
}

/// A tensor whose `data` is still null.
Tensor without_elements(const Shape& shape, DType dtype);

/// A constant with elements of its own.
Tensor copy_of(const Tensor& x);

/// `x`, and its id, in a shape of the same size.
Tensor with_shape(Tensor x, const Shape& shape);

/// Zeros that cost nothing until they are written to.
Tensor shared_zeros(const Shape& shape, DType dtype);

}  // namespace ebb::detail
