#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The head of a block in which a tape keeps a written tensor as a vector of `Real`s. The tensor's storage points to
/// it too, so that one comparison tells a loop that it may read or write an element there. Both hold a reference.
struct alignas(64) ElementTable {
    /// No tensor has this id.
    static constexpr std::uint64_t nobody = 1ULL << 48;

    /// The tensor's id stands at the number of its axes. It is set only while nothing else sees the storage. No other
    /// version of the elements ever has that id, so it may stay after the gradient call.
    std::array<std::uint64_t, Shape::max_rank + 1> readers{nobody, nobody, nobody, nobody, nobody,
                                                           nobody, nobody, nobody, nobody};
    /// The same id, while a write need tell the tape nothing.
    std::atomic<std::uint64_t> writer{nobody};
    std::atomic<int> references{1};
    std::size_t bytes = 0;
    ElementTable* earlier = nullptr;  ///< On the same tape.
};

/// What every other storage points to. It is not counted.
extern constinit ElementTable no_table;

void release(ElementTable* table) noexcept;

}  // namespace ebb::detail
