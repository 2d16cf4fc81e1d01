#pragma once

// Max pooling of planes, for floats and doubles. oneDNN's would drop a NaN. The kernels may use threads.

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/detail/kernels/window.hpp"

namespace ebb::detail {

/// The positions from `begin` up to `end`.
struct Bin {
    Index begin, end;
};

/// Bin `i` of `count` that cover `length` positions. Neighbours overlap where they cannot part at a whole number.
[[gnu::always_inline]] constexpr Bin even_bin(Index i, Index count, Index length) {
    return {i * length / count, ((i + 1) * length + count - 1) / count};
}

/// A plane is one channel of one image, with all its spatial axes.
struct Pooling {
    Window window;
    Size3d input, output;
    Index planes;
    bool adaptive = false;  ///< Even bins take the window's place.
};

/// `x` has planes of the input's size and `y` of the output's. Winners, like `y`, are positions within a plane of `x`:
/// integers as wide as the elements, so that one comparison selects both, and kept as their bits.
template <class T>
struct PoolingKernels {
    /// `winners` may be null.
    void (*find_maxima)(const Pooling& pooling, const T* x, T* y, T* winners);
    /// The elements at the winners' positions, and the adjoint of that.
    void (*pick)(const Pooling& pooling, const T* winners, const T* x, T* y);
    void (*place)(const Pooling& pooling, const T* winners, const T* y, T* x);
};

}  // namespace ebb::detail
