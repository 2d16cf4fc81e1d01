#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ebb::detail {

/// The head of a block in which a tape keeps a written tensor as a vector of `Real`s. The tape and the tensor's storage
/// each hold a reference.
struct ElementTable {
    /// The base of the tape's ids, while a write need tell the tape nothing.
    std::atomic<std::uint64_t> writer{0};
    std::atomic<int> references{1};
    std::size_t bytes = 0;
    ElementTable* earlier = nullptr;  ///< On the same tape.
};

void release(ElementTable* table) noexcept;

}  // namespace ebb::detail
