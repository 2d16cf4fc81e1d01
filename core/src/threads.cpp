#include "ebb/core/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "ebb/core/detail/parallel.hpp"

namespace ebb {
namespace {

constexpr int most_threads = 1024;

constinit std::atomic<int> chosen_count{0};
constinit thread_local bool serial = false;

// OpenMP's workers do not survive a fork, and a parallel region in the child would wait for them for ever.
constinit std::atomic<bool> forked{false};
[[maybe_unused]] const int threads_fork_guard = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

void set_threads(int count) {
    if (count < 1 || count > most_threads) detail::fail("set_threads: expected 1 to {}, got {}", most_threads, count);
    chosen_count.store(count, std::memory_order_relaxed);
}

int thread_count() {
    static const int default_count = omp_get_max_threads();
    if (serial || forked.load(std::memory_order_relaxed) || omp_in_parallel() != 0) return 1;
    const int chosen = chosen_count.load(std::memory_order_relaxed);
    // oneDNN leaves out the share of any thread that it planned for and OpenMP does not start.
    const int allowed = omp_get_max_active_levels() == 0 ? 1 : omp_get_thread_limit();
    return std::min(chosen != 0 ? chosen : default_count, allowed);
}

namespace detail {

constinit Thresholds thresholds;

SerialScope::SerialScope() : was_serial_(std::exchange(serial, true)) {}
SerialScope::~SerialScope() { serial = was_serial_; }

int threads_for(double nanoseconds) {
    if (nanoseconds < 2 * thresholds.thread_nanoseconds) return 1;
    return static_cast<int>(std::min<double>(nanoseconds / thresholds.thread_nanoseconds, thread_count()));
}

void run_in_parts(int parts, Index count, FunctionRef<void(Index, Index)> body) {
    std::exception_ptr error;
    std::atomic_flag failed;
    // The whole team always starts, since OpenMP ends and remakes threads whenever the team's size changes.
#pragma omp parallel num_threads(thread_count())
    {
        const Index used = std::min(parts, omp_get_num_threads()), part = omp_get_thread_num();
        const Index begin = count * part / used, end = count * (part + 1) / used;
        try {
            if (part < used && begin < end) body(begin, end);
        } catch (...) {
            if (!failed.test_and_set()) error = std::current_exception();
        }
    }
    if (error) std::rethrow_exception(error);
}

}  // namespace detail
}  // namespace ebb
