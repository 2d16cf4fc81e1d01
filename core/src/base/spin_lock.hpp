#pragma once

#include <atomic>
#include <thread>

namespace ebb::detail {

class alignas(64) SpinLock {
public:
    void lock() {
        while (held_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
    }
    void unlock() { held_.clear(std::memory_order_release); }

private:
    std::atomic_flag held_;
};

/// The lock of `object`, to be held for a few instructions that take no other. Objects share a few locks, so that
/// `fork` can wait for them all: a child could never take one that was held.
SpinLock& lock_of(const void* object);

}  // namespace ebb::detail
