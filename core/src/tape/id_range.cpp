#include "tape/id_range.hpp"

#include <pthread.h>

#include <array>
#include <mutex>
#include <utility>

#include "ebb/core/error.hpp"

namespace ebb::detail {
namespace {

constexpr int counter_bits = 49;
constexpr Id range_count = nested_bit >> counter_bits;

constinit std::array<IdRange, range_count> all_ranges{};  // untouched until used
constinit std::mutex ranges_mutex;
constinit Id ranges_made = 1;  // range 0 holds the constants' id and the idle base
constinit IdRange* shared_spares = nullptr;
constinit thread_local IdRange* own_spares = nullptr;

[[maybe_unused]] const int ranges_fork_guard =
    pthread_atfork([] { ranges_mutex.lock(); }, [] { ranges_mutex.unlock(); }, [] { ranges_mutex.unlock(); });

void push(IdRange*& list, IdRange& range) { range.next_spare = std::exchange(list, &range); }
IdRange& pop(IdRange*& list) { return *std::exchange(list, list->next_spare); }

struct ReturnSparesAtExit {
    ~ReturnSparesAtExit() {
        const std::lock_guard lock(ranges_mutex);
        while (own_spares != nullptr) push(shared_spares, pop(own_spares));
    }
};

[[gnu::noinline]] IdRange& take_shared_range() {
    thread_local const ReturnSparesAtExit guard;
    const std::lock_guard lock(ranges_mutex);
    if (shared_spares == nullptr) {
        if (ranges_made == range_count) fail("gradient: expected at most {} threads taking gradients", range_count - 1);
        all_ranges[ranges_made].next = ranges_made << counter_bits;
        push(shared_spares, all_ranges[ranges_made++]);
    }
    IdRange& range = pop(shared_spares);
    range.thread.store(&recorder, std::memory_order_relaxed);
    return range;
}

}  // namespace

IdRange& open_id_range() {
    IdRange& range = own_spares != nullptr ? pop(own_spares) : take_shared_range();
    range.live_from.store(range.next, std::memory_order_release);
    return range;
}

void close_id_range(IdRange& range, Id ids) noexcept {
    range.live_from.store(0, std::memory_order_release);
    range.next += ids;
    const bool exhausted = (range.next + slot_limit) >> counter_bits != range.next >> counter_bits;
    if (!exhausted) push(own_spares, range);
}

void require_not_foreign(Id id) {
    const IdRange& range = all_ranges[id >> counter_bits];
    const Id live_from = range.live_from.load(std::memory_order_acquire);
    if (live_from != 0 && id >= live_from && range.thread.load(std::memory_order_relaxed) != &recorder) {
        fail(
            "a value that a gradient call is tracking on one thread was used on another; compute with it on the "
            "calling thread, or pass stop_gradient of it");
    }
}

}  // namespace ebb::detail
