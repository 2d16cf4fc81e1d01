#pragma once

// The loops of a direct convolution. They know nothing of windows: tables of offsets say where everything lies.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"
#include "kernels/images/winograd.hpp"

namespace ebb::detail {

/// Where one term of a sum lies, from the start of a row of `a` and of a vector of `b`.
struct TermOffsets {
    Index a, b;
};

/// Elements that will be needed next.
template <class T>
struct UpcomingImage {
    const T* begin = nullptr;
    Index count = 0;
};

/// Vector v of row r of `c` is the sum, over the terms, of a[rows[r] + term.a] times the vector at
/// b[vectors[v] + term.b]. Whole vectors of `b` are read, also for a last one of `c` that is short.
template <class T>
struct IndexedProduct {
    Index height, width, depth;  ///< The rows of `c`, its columns, and the terms.
    const T *a, *b;
    const Index *rows, *vectors;
    const TermOffsets* terms;
    T* c;
    Index c_stride;
    bool adds = false;                  ///< Whether the sums are added to `c`.
    const T* bias = nullptr;            ///< For each row.
    UpcomingImage<T> upcoming[2] = {};  ///< These come from memory while the arithmetic runs.
};

/// `count` neighbouring elements to write at `to`, of which the first is read at `from`.
struct CopyRun {
    Index from, to, count;
};

/// The same runs in each of several planes.
struct CopyRuns {
    const CopyRun *begin, *end;
    Index planes, from_stride, to_stride;
};

template <class T>
struct DirectKernels {
    Index lanes;

    void (*multiply)(const IndexedProduct<T>& product);
    /// The same with vectors of `a`, so that each lane is a sum of its own. The last term has `last_lanes` of them.
    void (*multiply_lanewise)(const IndexedProduct<T>& product, Index last_lanes);

    /// Reads elements that lie `step` apart, for runs of at most one vector.
    void (*gather)(const CopyRuns& runs, Index step, const T* from, T* to);
    /// Reads in turn from `ways` arrays that lie `distance` apart.
    void (*interleave)(const CopyRuns& runs, Index ways, Index distance, const T* from, T* to);
    /// Writes the transpose of a [rows, columns] matrix, with its own rows filled up to whole vectors.
    void (*transpose)(const T* from, Index from_stride, Index rows, Index columns, T* to, Index to_stride);

    /// Adds each element of `bias` to its own plane of `area` elements.
    void (*add_to_planes)(const T* bias, Index count, Index area, T* planes);

    /// Some bands of a convolution in f32. False if an output is not finite.
    bool (*winograd)(const WinogradTask& task, Index begin, Index end);
};

}  // namespace ebb::detail
