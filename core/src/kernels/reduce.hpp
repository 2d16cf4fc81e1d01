#pragma once

// Each kernel reduces the middle of [outer, length, inner] to [outer, inner], for floats and doubles.
// The order of additions does not depend on the number of threads.

#include <cstdint>

#include "ebb/core/shape.hpp"

namespace ebb::detail {

template <class T>
double sum_all(const T* x, Index count);

/// The sums, divided by `divisor` before they are rounded.
template <class T>
void sum_middle(const T* x, AxisSplit split, double divisor, T* y);

class Strided;

/// Adds `x`, the positions [begin, begin + count) of a broadcast `view`, to the sums that they are a view of.
template <class T>
void add_to_sums(const T* x, const Strided& view, Index begin, Index count, double* sums);

enum class Extreme { largest, smallest };

/// A NaN wins. `length` is not 0.
template <class T>
void extreme_middle(Extreme which, const T* x, AxisSplit split, T* y);

/// The position of the first extreme or NaN. `length` is not 0.
template <class T>
void find_extreme_middle(Extreme which, const T* x, AxisSplit split, std::int64_t* y);

/// Running sums along the middle axis, from its end if `reversed`. `y` has the shape of `x`.
template <class T>
void running_sum_middle(const T* x, AxisSplit split, bool reversed, T* y);

}  // namespace ebb::detail
