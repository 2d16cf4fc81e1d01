#include "ebb/core/threads.hpp"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>

#include "ebb/core/detail/base/cpu_quota.hpp"
#include "ebb/core/detail/base/headroom.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/error.hpp"

namespace ebb {
namespace {

constexpr int most_threads = 1024;

constinit std::atomic<int> chosen_count{0};

// OpenMP's workers do not survive a fork, and a parallel region in the child would wait for them for ever.
constinit std::atomic<bool> forked{false};
[[maybe_unused]] const int threads_fork_guard = pthread_atfork(nullptr, nullptr, [] { forked = true; });

/// What OpenMP takes when nobody tells it: every core that the process sees.
const int untold_count = std::getenv("OMP_NUM_THREADS") == nullptr ? omp_get_num_procs() : 0;

int default_count() {
    const int count = omp_get_max_threads();
    return count == untold_count ? detail::within_cpu_quota(count) : count;
}

}  // namespace

void set_threads(int count) {
    if (count < 1 || count > most_threads) detail::fail("set_threads: expected 1 to {}, got {}", most_threads, count);
    chosen_count.store(count, std::memory_order_relaxed);
}

int thread_count() {
    if (detail::thread_context.serial || forked.load(std::memory_order_relaxed) || omp_in_parallel() != 0) return 1;
    const int chosen = chosen_count.load(std::memory_order_relaxed);
    // oneDNN leaves out the share of any thread that it planned for and OpenMP does not start.
    const int allowed = omp_get_max_active_levels() == 0 ? 1 : omp_get_thread_limit();
    return std::min(chosen != 0 ? chosen : default_count(), allowed);
}

namespace detail {

constinit Thresholds thresholds;
constinit thread_local ThreadContext thread_context;

std::vector<int> allowed_cores() {
    std::vector<int> cores;
    for (int place = 0; place < omp_get_num_places(); ++place) {
        const std::size_t before = cores.size();
        cores.resize(before + omp_get_place_num_procs(place));
        omp_get_place_proc_ids(place, cores.data() + before);
    }
#if defined(__linux__)
    if (cpu_set_t own{}; cores.empty() && sched_getaffinity(0, sizeof own, &own) == 0) {
        for (int core = 0; core < CPU_SETSIZE; ++core) {
            if (CPU_ISSET(core, &own)) cores.push_back(core);
        }
    }
#endif
    for (const bool known = !cores.empty(); !known && cores.size() < std::thread::hardware_concurrency();) {
        cores.push_back(static_cast<int>(cores.size()));
    }
    return cores;
}

void run_on([[maybe_unused]] const std::vector<int>& cores) {
#if defined(__linux__)
    cpu_set_t set{};
    for (const int core : cores) CPU_SET(core, &set);
    sched_setaffinity(0, sizeof set, &set);  // if it is refused, the thread stays where it is
#endif
}

int threads_for(double nanoseconds) {
    if (nanoseconds < 2 * thresholds.thread_nanoseconds) return 1;
    return static_cast<int>(std::min<double>(nanoseconds / thresholds.thread_nanoseconds, thread_count()));
}

void run_in_parts(int parts, Index count, FunctionRef<void(Index, Index)> body) {
    const int team = thread_count();
    if (thread_local int started = 1; team > started) {
        require_headroom("OpenMP", (team - started) * thread_headroom);
        started = team;
    }
    std::exception_ptr error;
    std::atomic_flag failed;
    // The whole team always starts, since OpenMP ends and remakes threads whenever the team's size changes.
#pragma omp parallel num_threads(team)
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
