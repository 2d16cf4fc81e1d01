#include "base/spin_lock.hpp"

#include <pthread.h>

#include <array>
#include <cstdint>

namespace ebb::detail {
namespace {

constinit std::array<SpinLock, 61> spin_locks{};

void lock_all() {
    for (SpinLock& each : spin_locks) each.lock();
}
void unlock_all() {
    for (SpinLock& each : spin_locks) each.unlock();
}
[[maybe_unused]] const int spin_locks_fork_guard = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

SpinLock& lock_of(const void* object) {
    return spin_locks[reinterpret_cast<std::uintptr_t>(object) % spin_locks.size()];
}

}  // namespace ebb::detail
