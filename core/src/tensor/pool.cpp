// Freed blocks are kept in lists by size class: small ones with the thread that freed them, the rest under one lock.

#include "ebb/core/detail/tensor/pool.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>
#include <span>

#include "ebb/core/detail/base/headroom.hpp"
#include "ebb/core/error.hpp"
#include "ebb/core/memory.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(block, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(block, bytes)
#endif

namespace ebb::detail {
namespace {

struct SizeClass {
    std::size_t index, bytes;
};

/// Steps of 64 bytes up to 512, then four to each doubling, so that at most a fifth of a block is unused.
constexpr SizeClass size_class(std::size_t bytes) {
    if (bytes <= 512) {
        const std::size_t index = (bytes - (bytes != 0)) / pool_alignment;
        return {index, (index + 1) * pool_alignment};
    }
    const std::size_t shift = std::bit_width(bytes - 1) - 3, steps = (bytes - 1) >> shift;
    return {4 * shift + steps - 24, (steps + 1) << shift};
}

constexpr std::size_t largest_block = std::size_t{1} << 46;
constexpr std::size_t largest_small_block = 32 << 10, thread_budget = 2 << 20, huge_page = 2 << 20;

/// Under a limit the pool is the first to run out, so that the small allocations of the library and its host succeed.
constexpr std::size_t left_for_others = 4 << 20;

struct FreeBlock {
    FreeBlock* next;
    std::size_t bytes;
};

template <std::size_t largest>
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

    template <class Take>
    void drain(Take take) {
        for (FreeBlock*& head : heads) {
            while (head != nullptr) {
                const SizeClass size = size_class(head->bytes);
                take(pop(size), size);
            }
        }
    }

    // Only the owner writes the count, but `memory_stats` reads it from any thread.
    std::size_t bytes() const { return held.load(std::memory_order_relaxed); }
    void set_bytes(std::size_t count) { held.store(count, std::memory_order_relaxed); }

    std::array<FreeBlock*, size_class(largest).index + 1> heads{};
    std::atomic<std::size_t> held{0};
};

struct ThreadCache {
    FreeLists<largest_small_block> lists;
    std::size_t budget = 0;  ///< 0 before the thread is enrolled, and again once it is ending.
    bool enrolled = false;
    ThreadCache* next = nullptr;
};

// All of this is trivially destructible, so static tensors may be freed at any point of the program's exit.
constinit thread_local ThreadCache cache;

constinit struct Shared {
    std::mutex mutex;
    FreeLists<largest_block> lists;
    ThreadCache* threads = nullptr;
    std::size_t reserved = 0, peak = 0, limit = 0, allocations = 0;
    std::size_t highest_use = 0;       ///< Like `peak`, but never reset.
    std::size_t allowance = 32 << 20;  ///< What may be cached beyond half of that.
    std::array<bool, size_class(largest_block).index + 1> trimmed{};
} shared_pool;

[[maybe_unused]] const int fork_guard =
    pthread_atfork([] { shared_pool.mutex.lock(); }, [] { shared_pool.mutex.unlock(); },
                   [] {
                       shared_pool.threads = cache.budget != 0 ? &cache : nullptr;
                       cache.next = nullptr;
                       shared_pool.mutex.unlock();
                   });

void share_own_cache() {
    cache.lists.drain([](void* block, SizeClass size) { shared_pool.lists.push(block, size); });
}

void give_back(void* block, SizeClass size) {
    ASAN_UNPOISON_MEMORY_REGION(block, size.bytes);
    ::operator delete (block, std::align_val_t{pool_alignment});
    shared_pool.reserved -= size.bytes;
}

void release_cached() {
    share_own_cache();
    shared_pool.lists.drain(give_back);
}

/// Makes room for a block of a class that has none, so that a tensor that keeps growing does not leave a trail of all
/// its sizes. A class that is missed after it was trimmed is in use after all, and earns the pool a larger allowance.
void trim_for(SizeClass wanted) {
    if (std::exchange(shared_pool.trimmed[wanted.index], false)) shared_pool.allowance += 2 * wanted.bytes;
    const std::size_t in_use = shared_pool.reserved - shared_pool.lists.bytes() + wanted.bytes;
    shared_pool.highest_use = std::max(shared_pool.highest_use, in_use);
    const std::size_t most = shared_pool.highest_use + shared_pool.highest_use / 2 + shared_pool.allowance;
    for (FreeBlock* const& head :
         std::span(shared_pool.lists.heads).subspan(size_class(largest_small_block).index + 1)) {
        while (head != nullptr && shared_pool.reserved + wanted.bytes > most) {
            const SizeClass size = size_class(head->bytes);
            give_back(shared_pool.lists.pop(size), size);
            shared_pool.trimmed[size.index] = true;
        }
    }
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

void* ask_system(std::size_t bytes) {
    if (shared_pool.limit != 0 && shared_pool.reserved + bytes > shared_pool.limit) return nullptr;
    if (!has_headroom(bytes + left_for_others)) return nullptr;
    void* block = ::operator new (bytes, std::align_val_t{pool_alignment}, std::nothrow);
    if (block == nullptr) return nullptr;
    shared_pool.reserved += bytes;
    ++shared_pool.allocations;
#ifdef MADV_HUGEPAGE
    // Huge pages make the first touch of a large tensor, and every later walk over it, cheaper.
    const std::size_t lead = -reinterpret_cast<std::uintptr_t>(block) % huge_page;
    if (bytes >= lead + huge_page) {
        madvise(static_cast<char*>(block) + lead, (bytes - lead) / huge_page * huge_page, MADV_HUGEPAGE);
    }
#endif
    return block;
}

[[gnu::noinline]] void* allocate_shared(std::size_t bytes) {
    enrol_thread();
    const std::lock_guard lock(shared_pool.mutex);
    void* block = nullptr;
    if (bytes <= largest_block) {
        const SizeClass size = size_class(bytes);
        block = shared_pool.lists.pop(size);
        if (block == nullptr) {
            if (size.bytes > largest_small_block) trim_for(size);
            block = ask_system(size.bytes);
        }
        if (block == nullptr) {
            release_cached();
            block = ask_system(size.bytes);
        }
    }
    if (block == nullptr) {
        throw OutOfMemory(
            fmt::format("out of memory: asked for {} bytes with {} in use{}", bytes,
                        shared_pool.reserved - shared_pool.lists.bytes(),
                        shared_pool.limit != 0 ? fmt::format(" and a limit of {}", shared_pool.limit) : ""));
    }
    shared_pool.peak = std::max(shared_pool.peak, shared_pool.reserved - shared_pool.lists.bytes());
    return block;
}

[[gnu::noinline]] void free_shared(void* block, SizeClass size) {
    enrol_thread();
    const std::lock_guard lock(shared_pool.mutex);
    shared_pool.lists.push(block, size);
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
    std::size_t cached = shared_pool.lists.bytes();
    for (const auto* thread = shared_pool.threads; thread != nullptr; thread = thread->next)
        cached += thread->lists.bytes();
    cached = std::min(cached, shared_pool.reserved);  // a block on its way between two threads may be counted in both
    return {shared_pool.reserved - cached, cached, shared_pool.peak, shared_pool.allocations};
}

void reset_peak_memory() {
    const std::lock_guard lock(shared_pool.mutex);
    detail::share_own_cache();
    shared_pool.peak = shared_pool.reserved - shared_pool.lists.bytes();
}

void set_memory_limit(std::size_t bytes) {
    const std::lock_guard lock(shared_pool.mutex);
    shared_pool.limit = bytes;
    if (bytes != 0 && shared_pool.reserved > bytes) detail::release_cached();
}

void release_memory() {
    const std::lock_guard lock(shared_pool.mutex);
    detail::release_cached();
}

}  // namespace ebb
