#pragma once

// Kernels that fill, move and convert elements of any dtype.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/dtype.hpp"
#include "kernels/layout/strided.hpp"

namespace ebb::detail {

struct CopyKernels {
    /// Writes `count` copies of `element`. It may use threads.
    void (*fill)(DType dtype, const void* element, Index count, void* to);

    /// Copies the positions [begin, begin + count) of a view of `from`.
    void (*copy_range)(DType dtype, const Strided& view, const void* from, Index begin, Index count, void* to);

    /// Copies all `count` positions of a view. It may use threads.
    void (*copy_view)(DType dtype, const Strided& view, const void* from, Index count, void* to);

    /// Copies a matrix to rows that lie `stride` apart. It may use threads.
    void (*copy_rows)(DType dtype, Index rows, Index width, const void* from, void* to, Index stride);

    /// Converts elements, each of which must fit. It may use threads.
    void (*convert)(DType from_dtype, const void* from, Index count, DType to_dtype, void* to);
};

template <Stored T>
void fill(T* elements, Index count, T with) {
    tuned<CopyKernels>().fill(dtype_of<T>, &with, count, elements);
}

/// Converts elements. Throws for one that an integer dtype cannot hold.
void convert(DType from_dtype, const void* from, Index count, DType to_dtype, void* to);

}  // namespace ebb::detail
