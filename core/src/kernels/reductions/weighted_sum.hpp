#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The loops of a Runge-Kutta step, on arrays of `count` elements.
template <class T>
struct WeightedSumKernels {
    /// y = the sum of weights[k] terms[k].
    void (*sum)(const double* weights, const T* const* terms, Index term_count, Index count, T* y);

    /// Its transpose: adds weights[k] x to each totals[k] that is not null. Two of those may be one array.
    void (*spread)(const double* weights, const T* x, Index count, T* const* totals, Index total_count);

    /// The largest |error| / (absolute + relative max(|a|, |b|)). It is NaN if `error` or `b` is not finite.
    T (*largest_ratio)(const T* error, const T* a, const T* b, Index count, T absolute, T relative);
};

}  // namespace ebb::detail
