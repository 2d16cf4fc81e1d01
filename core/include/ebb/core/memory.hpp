#pragma once

#include <cstddef>

namespace ebb {

/// The pool that holds all tensors and tapes, over all threads.
struct MemoryStats {
    std::size_t in_use = 0;       ///< Bytes in live tensors and tapes.
    std::size_t cached = 0;       ///< Bytes kept for reuse.
    std::size_t peak = 0;         ///< The most bytes handed out since `reset_peak_memory`, to within 2 MiB a thread.
    std::size_t allocations = 0;  ///< How often the pool has asked the system for memory.
};

/// The figures of all threads together. `reset_peak_memory` starts the peak again from what is in use.
MemoryStats memory_stats();
void reset_peak_memory();

/// Caps the pool, in use and cached together; 0 lifts the cap. An allocation past it throws `OutOfMemory`.
void set_memory_limit(std::size_t bytes);

/// Returns cached memory to the system. Each other thread keeps at most 2 MiB of small blocks until it ends.
void release_memory();

}  // namespace ebb
