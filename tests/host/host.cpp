// ebb as a guest in a program with threads, floating-point modes and limits of its own.

#include <omp.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <ebb/ebb.hpp>
#include <fstream>
#include <thread>

#include "support/catch.hpp"

using namespace ebb;

namespace {

/// The status of a process that trains a small convolutional net with `room` bytes of address space to grow into:
/// 0 if it did, and 1 for `OutOfMemory`.
int status_within(std::size_t room) {
    if (const pid_t child = fork(); child != 0) {
        int status = 0;
        waitpid(child, &status, 0);
        return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    }
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit{pages * sysconf(_SC_PAGESIZE) + room, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    try {
        const Chain net{Conv2d{4, 16, 3, relu}, Conv2d{16, 16, 3}, Flatten{}, Dense{16 * 20 * 20, 64}};
        gradient([x = ones({48, 4, 24, 24})](const Chain& m) { return sum(m(x)); }, net);
        _exit(0);
    } catch (const OutOfMemory&) {
        _exit(1);
    } catch (...) {
        _exit(2);
    }
}

}  // namespace

TEST_CASE("threads that an optimiser starts keep subnormal numbers", "[subnormals]") {
    set_threads(1);
    const Param weights{ones({1 << 18})}, slopes{ones({1 << 18})};
    Adam opt{1e-3};
    opt.step(weights, slopes);
    set_threads(2);
    opt.step(weights, slopes);
    CHECK(all_true(isfinite(log(full({1'000'000}, 1e-40)))));
}

TEST_CASE("the thread count follows the host's OpenMP setting", "[openmp]") {
    omp_set_num_threads(1);
    CHECK(thread_count() == 1);
    omp_set_num_threads(2);
    CHECK(thread_count() == 2);
    matmul(ones({300, 300}), ones({300, 300}));
    CHECK(omp_get_max_threads() == 2);
}

TEST_CASE("under any limit on address space, a model trains or throws OutOfMemory", "[address_space]") {
    constexpr std::size_t mebibyte = 1 << 20;
    for (std::size_t room = 1; room < 120; room += 3) {
        INFO(room << " MiB");
        const int status = status_within(room * mebibyte);
        CHECK((status == 0 || status == 1));
    }
    CHECK(status_within(mebibyte) == 1);
    CHECK(status_within(300 * mebibyte) == 0);
}

TEST_CASE("chains are not pinned to the core of the thread that starts them", "[pinned]") {
    int cores = 0;
    for (int place = 0; place < omp_get_num_places(); ++place) cores += omp_get_place_num_procs(place);
    std::atomic<bool> pinned = false;
    const auto model = [&, caller = std::this_thread::get_id()](Trace& m) {
        m.sample("x", Normal{0, 1});
        cpu_set_t own{};
        sched_getaffinity(0, sizeof own, &own);
        if (std::this_thread::get_id() != caller && CPU_COUNT(&own) < cores) pinned = true;
    };
    sample(model, Nuts{}, {.draws = 20, .warmup = 20, .chains = 4, .progress = false});
    CHECK((cores > 0 && !pinned));
}

TEST_CASE("the pool keeps a small multiple of a tensor that grows", "[growth]") {
    const Tensor piece = ones({1 << 18});
    Tensor grown = piece;
    while (grown.size() < 100 * piece.size()) grown = concat({grown, piece});
    CHECK(memory_stats().in_use + memory_stats().cached < 4 * sizeof(float) * grown.size());
}
