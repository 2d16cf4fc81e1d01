#pragma once

#include <span>

#include "ebb/core/tensor.hpp"

namespace ebb::detail {

template <class T>
void fill(T* elements, Index count, T with);

/// Copies doubles to `T`s, and turns -0 into 0.
template <class T>
void copy_without_negative_zeros(std::span<const double> from, T* to);

/// Converts each element of `x` into `y`. Throws for one that an integer dtype cannot hold.
void convert(const Tensor& x, Tensor& y);

}  // namespace ebb::detail
