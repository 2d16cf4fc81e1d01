#pragma once

#include <cstdint>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// A mask that is never stored: whether an element is kept is a keyed hash of its position, which costs less to
/// compute again than to read from memory.
struct HashedMask {
    std::uint64_t key;
    double rate;
};

template <class T>
struct DropoutKernels {
    /// Drops or scales the elements [begin, end).
    void (*apply)(HashedMask mask, const T* x, T* y, Index begin, Index end);
};

}  // namespace ebb::detail
