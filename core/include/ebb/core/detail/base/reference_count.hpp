#pragma once

// Reference counting. A locked instruction takes as long as a small op, so it is left out where
// nobody can race: for the last reference, and, as in `std::shared_ptr`, until the program starts its second thread.

#include <atomic>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace ebb::detail {

[[gnu::always_inline]] inline bool is_only_thread() {
#if __has_include(<sys/single_threaded.h>)
    return __libc_single_threaded != 0;
#else
    return false;
#endif
}

template <class Count>
[[gnu::always_inline]] inline void add_references(std::atomic<Count>& references, Count count) noexcept {
    if (is_only_thread()) {
        references.store(references.load(std::memory_order_relaxed) + count, std::memory_order_relaxed);
    } else {
        references.fetch_add(count, std::memory_order_relaxed);
    }
}

/// Returns whether they were the last.
template <class Count>
[[gnu::always_inline]] inline bool drop_references(std::atomic<Count>& references, Count count) noexcept {
    const Count before = references.load(std::memory_order_acquire);
    if (before == count) return true;
    if (!is_only_thread()) return references.fetch_sub(count, std::memory_order_acq_rel) == count;
    references.store(before - count, std::memory_order_relaxed);
    return false;
}

}  // namespace ebb::detail
