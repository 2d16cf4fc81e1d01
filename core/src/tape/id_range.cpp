#include "tape/id_range.hpp"

#include <pthread.h>

#include <array>
#include <mutex>
#include <utility>

#include "ebb/core/error.hpp"

namespace ebb::detail {
namespace {

constexpr int counter_bits = 49;
constexpr Id lane_count = curved_bit >> counter_bits;

constinit std::array<Lane, lane_count> all_lanes{};  // untouched until used
constinit std::mutex lanes_mutex;
constinit Id lanes_made = 1;  // lane 0 holds the constants' id and the idle base
constinit Lane* shared_spares = nullptr;
constinit thread_local Lane* own_spares = nullptr;

[[maybe_unused]] const int lanes_fork_guard =
    pthread_atfork([] { lanes_mutex.lock(); }, [] { lanes_mutex.unlock(); }, [] { lanes_mutex.unlock(); });

void push(Lane*& list, Lane& lane) { lane.next_spare = std::exchange(list, &lane); }
Lane& pop(Lane*& list) { return *std::exchange(list, list->next_spare); }

struct ReturnSparesAtExit {
    ~ReturnSparesAtExit() {
        const std::lock_guard lock(lanes_mutex);
        while (own_spares != nullptr) push(shared_spares, pop(own_spares));
    }
};

[[gnu::noinline]] Lane& take_shared_lane() {
    thread_local const ReturnSparesAtExit guard;
    const std::lock_guard lock(lanes_mutex);
    if (shared_spares == nullptr) {
        if (lanes_made == lane_count) fail("gradient: expected at most {} threads taking gradients", lane_count - 1);
        all_lanes[lanes_made].next = lanes_made << counter_bits;
        push(shared_spares, all_lanes[lanes_made++]);
    }
    Lane& lane = pop(shared_spares);
    lane.thread.store(&recorder, std::memory_order_relaxed);
    return lane;
}

}  // namespace

Lane& open_lane() {
    Lane& lane = own_spares != nullptr ? pop(own_spares) : take_shared_lane();
    lane.live_from.store(lane.next, std::memory_order_release);
    return lane;
}

void close_lane(Lane& lane, Id ids) noexcept {
    lane.live_from.store(0, std::memory_order_release);
    lane.next += ids;
    const bool exhausted = (lane.next + slot_limit) >> counter_bits != lane.next >> counter_bits;
    if (!exhausted) push(own_spares, lane);
}

void require_not_foreign(Id id) {
    const Lane& lane = all_lanes[id >> counter_bits];
    const Id live_from = lane.live_from.load(std::memory_order_acquire);
    if (live_from != 0 && id >= live_from && lane.thread.load(std::memory_order_relaxed) != &recorder) {
        fail(
            "a value that a gradient call is tracking on one thread was used on another; compute with it on the "
            "calling thread, or pass stop_gradient of it");
    }
}

}  // namespace ebb::detail
