// Small blocks that are freed go to lists by size class, which belong to the thread that freed them up to a budget.
// Large ones are whole pages, mapped from the system, and are split and merged under one lock.

#include "ebb/core/detail/tensor/pool.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>

#include "ebb/core/detail/base/headroom.hpp"
#include "ebb/core/error.hpp"
#include "ebb/core/memory.hpp"
#include "tensor/free_ranges.hpp"
#include "tensor/poison.hpp"

namespace ebb::detail {
namespace {

struct SizeClass {
    std::size_t index, bytes;
};

/// Steps of 64 bytes up to 4096, then four to each doubling, so that at most a fifth of a large block is unused.
constexpr SizeClass size_class(std::size_t bytes) {
    if (bytes <= 4096) {
        const std::size_t index = (bytes - (bytes != 0)) / pool_alignment;
        return {index, (index + 1) * pool_alignment};
    }
    const std::size_t shift = std::bit_width(bytes - 1) - 3, steps = (bytes - 1) >> shift;
    return {4 * shift + steps + 20, (steps + 1) << shift};
}

constexpr std::size_t largest_block = std::size_t{1} << 46;
constexpr std::size_t largest_small_block = 32 << 10, thread_budget = 2 << 20, huge_page = 2 << 20;

/// Under a limit the pool is the first to run out, so that the small allocations of the library and its host succeed.
constexpr std::size_t left_for_others = 4 << 20;

/// What may be cached beyond half of the most that was in use.
constexpr std::size_t always_kept = 16 << 20;

struct FreeBlock {
    FreeBlock* next;
    std::size_t bytes;
};

struct FreeLists {
    void push(void* block, SizeClass size) {
        ASAN_UNPOISON_MEMORY_REGION(block, sizeof(FreeBlock));
        heads[size.index] = ::new (block) FreeBlock{heads[size.index], size.bytes};
        ASAN_POISON_MEMORY_REGION(heads[size.index] + 1, size.bytes - sizeof(FreeBlock));
        set_bytes(bytes() + size.bytes);
    }

    void* pop(SizeClass size) {
        FreeBlock* block = heads[size.index];
        if (block == nullptr) return nullptr;
        heads[size.index] = block->next;
        set_bytes(bytes() - size.bytes);
        return block;
    }

    /// There must be one.
    std::pair<void*, SizeClass> pop_largest() {
        const auto head = std::find_if(heads.rbegin(), heads.rend(), [](FreeBlock* one) { return one != nullptr; });
        const SizeClass size = size_class((*head)->bytes);
        return {pop(size), size};
    }

    // Only the owner writes the count, but `memory_stats` reads it from any thread.
    std::size_t bytes() const { return held.load(std::memory_order_relaxed); }
    void set_bytes(std::size_t count) { held.store(count, std::memory_order_relaxed); }

    std::array<FreeBlock*, size_class(largest_small_block).index + 1> heads{};
    std::atomic<std::size_t> held{0};
};

struct ThreadCache {
    FreeLists lists;
    std::size_t budget = 0;  ///< 0 before the thread is enrolled, and again once it is ending.
    bool enrolled = false;
    ThreadCache* next = nullptr;
};

// All of this is trivially destructible, so static tensors may be freed at any point of the program's exit.
constinit thread_local ThreadCache cache;

constinit struct Shared {
    std::mutex mutex;
    FreeLists lists;
    ThreadCache* threads = nullptr;
    std::size_t reserved = 0, peak = 0, limit = 0, allocations = 0;
    std::size_t highest_use = 0;  ///< Like `peak`, but since the last `release_memory`.
    std::size_t stagger = 0;      ///< Of the last large block.
} shared_pool;

/// Only under the lock.
FreeRanges& free_ranges() {
    alignas(FreeRanges) static std::byte place[sizeof(FreeRanges)];
    static auto* const ranges = ::new (place) FreeRanges;
    return *ranges;
}

/// All but the threads' own lists.
std::size_t shared_bytes() { return shared_pool.lists.bytes() + free_ranges().bytes(); }
std::size_t handed_out() { return shared_pool.reserved - shared_bytes(); }

bool is_small(SizeClass size) { return size.bytes <= largest_small_block; }

/// Large blocks begin at different places within their first 4 KiB. Otherwise the same element of each would want the
/// same set of the cache, which holds only a few.
constexpr std::size_t stagger_span = 4096, stagger_step = 17 * pool_alignment;

std::size_t bytes_taken(SizeClass size) {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return is_small(size) ? size.bytes : (size.bytes + stagger_span + page - 1) & ~(page - 1);
}

void* staggered(void* pages) {
    shared_pool.stagger = (shared_pool.stagger + stagger_step) % stagger_span;
    return static_cast<std::byte*>(pages) + shared_pool.stagger;
}
std::byte* pages_of(void* block) {
    return static_cast<std::byte*>(block) - reinterpret_cast<std::uintptr_t>(block) % stagger_span;
}

[[maybe_unused]] const int fork_guard =
    pthread_atfork([] { shared_pool.mutex.lock(); }, [] { shared_pool.mutex.unlock(); },
                   [] {
                       shared_pool.threads = cache.budget != 0 ? &cache : nullptr;
                       cache.next = nullptr;
                       shared_pool.mutex.unlock();
                   });

void share_own_cache() {
    while (cache.lists.bytes() != 0) {
        const auto [block, size] = cache.lists.pop_largest();
        shared_pool.lists.push(block, size);
    }
}

/// Gives cached memory back to the system, until the pool has at most `bytes` in all or caches nothing.
void shrink_to(std::size_t bytes) {
    while (shared_pool.reserved > bytes && shared_bytes() != 0) {
        if (free_ranges().bytes() > shared_pool.lists.bytes()) {
            const FreeRanges::Range range = free_ranges().take_smallest();
            ASAN_UNPOISON_MEMORY_REGION(range.data(), range.size());
            // It fails if the hole would take the process past its limit on mappings.
            if (munmap(range.data(), range.size()) != 0) return free_ranges().add(range);
            shared_pool.reserved -= range.size();
        } else {
            const auto [block, size] = shared_pool.lists.pop_largest();
            ASAN_UNPOISON_MEMORY_REGION(block, size.bytes);
            ::operator delete (block, std::align_val_t{pool_alignment});
            shared_pool.reserved -= size.bytes;
        }
    }
}

void release_cached() {
    share_own_cache();
    shrink_to(0);
}

/// Before the pool grows by `bytes`, it drops what is too small or of other sizes, if it has much more than it needs.
void make_room(std::size_t bytes) {
    const std::size_t needed = std::max(shared_pool.highest_use, handed_out() + bytes);
    shrink_to(needed + needed / 2 + always_kept - bytes);
}

/// Lists the thread's cache for as long as the thread lives.
struct Enrolment {
    Enrolment() {
        const std::lock_guard lock(shared_pool.mutex);
        cache.next = std::exchange(shared_pool.threads, &cache);
        cache.budget = thread_budget;
    }
    ~Enrolment() {
        const std::lock_guard lock(shared_pool.mutex);
        ThreadCache** link = &shared_pool.threads;
        while (*link != &cache) link = &(*link)->next;
        *link = cache.next;
        cache.budget = 0;
        share_own_cache();
    }
};

void enrol_thread() {
    if (std::exchange(cache.enrolled, true)) return;
    thread_local const Enrolment enrolment;
}

void* map_pages(std::size_t bytes) {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    // Huge pages make the first touch of a large tensor, and every later walk over it, cheaper.
    if (bytes >= huge_page) madvise(pages, bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

void* ask_system(SizeClass size) {
    const std::size_t bytes = bytes_taken(size);
    if (shared_pool.limit != 0 && shared_pool.reserved + bytes > shared_pool.limit) return nullptr;
    if (!has_headroom(bytes + left_for_others)) return nullptr;
    void* block =
        is_small(size) ? ::operator new (bytes, std::align_val_t{pool_alignment}, std::nothrow) : map_pages(bytes);
    if (block == nullptr) return nullptr;
    shared_pool.reserved += bytes;
    ++shared_pool.allocations;
    return block;
}

[[gnu::noinline]] void* allocate_shared(std::size_t bytes) {
    enrol_thread();
    const std::lock_guard lock(shared_pool.mutex);
    void* block = nullptr;
    if (bytes <= largest_block) {
        const SizeClass size = size_class(bytes);
        block = is_small(size) ? shared_pool.lists.pop(size) : free_ranges().take(bytes_taken(size));
        if (block == nullptr) {
            make_room(bytes_taken(size));
            block = ask_system(size);
        }
        if (block == nullptr) {
            release_cached();
            block = ask_system(size);
        }
    }
    if (block == nullptr) {
        throw OutOfMemory(
            fmt::format("out of memory: asked for {} bytes with {} in use{}", bytes, handed_out(),
                        shared_pool.limit != 0 ? fmt::format(" and a limit of {}", shared_pool.limit) : ""));
    }
    shared_pool.peak = std::max(shared_pool.peak, handed_out());
    shared_pool.highest_use = std::max(shared_pool.highest_use, handed_out());
    return bytes <= largest_small_block ? block : staggered(block);
}

[[gnu::noinline]] void free_shared(void* block, SizeClass size) {
    enrol_thread();
    const std::lock_guard lock(shared_pool.mutex);
    is_small(size) ? shared_pool.lists.push(block, size) : free_ranges().add({pages_of(block), bytes_taken(size)});
}

}  // namespace

[[gnu::flatten]] void* pool_allocate(std::size_t bytes) {
    void* block = bytes <= largest_small_block ? cache.lists.pop(size_class(bytes)) : nullptr;
    if (block == nullptr) block = allocate_shared(bytes);
    ASAN_POISON_MEMORY_REGION(block, size_class(bytes).bytes);
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    return block;
}

[[gnu::flatten]] void pool_free(void* block, std::size_t bytes) noexcept {
    const SizeClass size = size_class(bytes);
    if (bytes <= largest_small_block && cache.lists.bytes() + size.bytes <= cache.budget) [[likely]] {
        cache.lists.push(block, size);
    } else {
        free_shared(block, size);
    }
}

}  // namespace ebb::detail

namespace ebb {

using detail::shared_pool;

MemoryStats memory_stats() {
    const std::lock_guard lock(shared_pool.mutex);
    std::size_t cached = detail::shared_bytes();
    for (const auto* thread = shared_pool.threads; thread != nullptr; thread = thread->next)
        cached += thread->lists.bytes();
    cached = std::min(cached, shared_pool.reserved);  // a block on its way between two threads may be counted in both
    return {shared_pool.reserved - cached, cached, shared_pool.peak, shared_pool.allocations};
}

void reset_peak_memory() {
    const std::lock_guard lock(shared_pool.mutex);
    detail::share_own_cache();
    shared_pool.peak = detail::handed_out();
}

void set_memory_limit(std::size_t bytes) {
    const std::lock_guard lock(shared_pool.mutex);
    shared_pool.limit = bytes;
    if (bytes != 0 && shared_pool.reserved > bytes) detail::release_cached();
}

void release_memory() {
    const std::lock_guard lock(shared_pool.mutex);
    detail::release_cached();
    shared_pool.highest_use = detail::handed_out();
}

}  // namespace ebb
