#pragma once

#include <functional>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

/// A constant that `make` computes when it is first read, if it ever is. `make` must give this shape and dtype.
Tensor postponed(const Shape& shape, DType dtype, std::function<Tensor()> make);

}  // namespace ebb::detail
