#pragma once

#include <cstdint>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// A mask that is never stored: whether an element is kept is a keyed hash of its position, which costs less to
/// compute again than to read from memory.
struct HashedMask {
    /// The hash starts from the key's low word, plus this for each position.
    static constexpr std::uint32_t step = 0x9E3779B9U;

    /// The part of the mask from `position` on.
    [[gnu::always_inline]] HashedMask from(Index position) const {
        const std::uint32_t low = static_cast<std::uint32_t>(key) + static_cast<std::uint32_t>(position) * step;
        return {key >> 32 << 32 | low, rate};
    }

    std::uint64_t key;
    double rate;
};

template <class T>
struct DropoutKernels {
    /// Drops or scales the elements [begin, end).
    void (*apply)(HashedMask mask, const T* x, T* y, Index begin, Index end);
};

}  // namespace ebb::detail
