// A child of fork has one thread, and none of the others is there to release a lock.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <future>
#include <thread>

#include "ebb/core.hpp"
#include "ebb/io/batches.hpp"
#include "ebb/nn/normalisation.hpp"
#include "support/catch.hpp"

using namespace ebb;

namespace {

/// Whether `work` returns true in a child. An alarm ends one that hangs.
bool holds_in_child(const std::function<bool()>& work) {
    const pid_t child = fork();
    if (child == 0) {
        std::signal(SIGALRM, SIG_DFL);
        alarm(20);
        _exit(work() ? 0 : 1);
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST_CASE("a child of fork can use a BatchNorm that another thread was using") {
    const BatchNorm layer{2};
    const bool training = GENERATE(false, true);
    if (!training) eval_mode(layer);
    const Tensor x = tensor({1, 2, 3, 4}, {2, 2});
    std::atomic<bool> done = false;
    std::promise<void> started;
    std::thread other([&] {
        layer(x);
        started.set_value();
        while (!done) layer(x);
    });
    started.get_future().wait();
    bool all_went_on = true;
    for (int attempt = 0; attempt < 50 && all_went_on; ++attempt) {
        all_went_on = holds_in_child([&] { return layer(x).size() == 4; });
    }
    done = true;
    other.join();
    CHECK(all_went_on);
}

TEST_CASE("a child of fork can log while another thread is in the sink") {
    std::promise<void> entered, released;
    bool heard = false;
    set_log_sink([&](LogLevel, std::string_view message) {
        heard = message == "child";
        if (heard) return;
        entered.set_value();
        released.get_future().wait();
    });
    std::thread other([] { detail::write_log(LogLevel::error, "parent"); });
    entered.get_future().wait();
    CHECK(holds_in_child([&] {
        detail::write_log(LogLevel::error, "child");
        return heard;
    }));
    released.set_value();
    other.join();
    set_log_sink({});
}

TEST_CASE("a child that is forked inside a prefetching loop gets an error, and can leave the loop") {
    auto loader = batches(arange(4), 1, {.shuffle = false, .prefetch = true});
    std::optional batch = loader.begin();
    CHECK(value(**batch) == 0);
    CHECK(holds_in_child([&] {
        bool refused = false;
        try {
            *++*batch;
        } catch (const Error& error) {
            refused = std::string_view(error.what()).find("fork before the loop") != std::string_view::npos;
        }
        batch.reset();
        return refused;
    }));
    CHECK(value(*++*batch) == 1);
}
