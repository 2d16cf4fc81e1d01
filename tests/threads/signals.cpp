// A host's signal handlers, such as a profiler's or one for Ctrl-C, may run at any point of a kernel.

#include <pthread.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>

#include "ebb/core.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "support/catch.hpp"

namespace {

using ebb::Index;

constinit thread_local std::intptr_t known_frame = 0;
constinit std::atomic<int> handled{0}, handled_off_the_stack{0};

std::intptr_t frame_address() { return reinterpret_cast<std::intptr_t>(__builtin_frame_address(0)); }

void note_frame(int /*signal*/) {
    constexpr std::intptr_t deepest_call = 1 << 20;
    if (known_frame != 0 && std::abs(frame_address() - known_frame) > deepest_call) ++handled_off_the_stack;
    ++handled;
}

template <class Body>
void on_each_thread(Body body) {
    ebb::detail::run_in_parts(ebb::thread_count(), ebb::thread_count(), [&](Index part, Index) { body(part); });
}

void set_profiling_timer(suseconds_t microseconds) {
    const itimerval timer{{0, microseconds}, {0, microseconds}};
    setitimer(ITIMER_PROF, &timer, nullptr);
}

void set_blocked(int how, int signal) {
    sigset_t one{};
    sigaddset(&one, signal);
    pthread_sigmask(how, &one, nullptr);
}

bool is_blocked(int signal) {
    sigset_t mask{};
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, signal) == 1;
}

}  // namespace

TEST_CASE("a signal during a product is handled on its thread's stack") {
    ebb::set_threads(GENERATE(1, 2));
    // oneDNN takes working space for a sum this long. ebb shares out the product of few rows, and oneDNN the other.
    const ebb::Tensor a = ebb::ones({GENERATE(32, 300), 1024}), b = ebb::ones({1024, 300});
    on_each_thread([](Index) { known_frame = frame_address(); });
    handled = handled_off_the_stack = 0;

    std::signal(SIGPROF, note_frame);
    set_profiling_timer(1000);
    bool correct = true;
    while (handled < 40) correct &= all_true(matmul(a, b) == 1024);
    set_profiling_timer(0);
    std::signal(SIGPROF, SIG_IGN);

    CHECK(handled_off_the_stack == 0);
    CHECK(correct);
}

TEST_CASE("a product leaves each thread's blocked signals as they were") {
    ebb::set_threads(2);
    const auto own_signal = [](Index part) { return part == 0 ? SIGUSR1 : SIGUSR2; };
    on_each_thread([&](Index part) { set_blocked(SIG_BLOCK, own_signal(part)); });
    matmul(ebb::ones({300, 300}), ebb::ones({300, 300}));

    std::atomic<int> changed = 0;
    on_each_thread([&](Index part) {
        if (!is_blocked(own_signal(part)) || is_blocked(own_signal(1 - part)) || is_blocked(SIGINT)) ++changed;
        set_blocked(SIG_UNBLOCK, own_signal(part));
    });
    CHECK(changed == 0);
}
