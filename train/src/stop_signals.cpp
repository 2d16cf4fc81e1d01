#include "stop_signals.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

namespace ebb::detail {

namespace {

constexpr std::array<int, 2> stop_signal_numbers{SIGINT, SIGTERM};

constinit std::atomic<bool> stop_signal_came{false};  // Atomic, since any thread may take the signal.
constinit std::mutex stop_signals_mutex;
int stop_signal_users = 0;
std::array<struct sigaction, 2> handlers_found{};

}  // namespace

StopSignals::StopSignals() {
    const std::lock_guard lock(stop_signals_mutex);
    if (stop_signal_users++ > 0) return;
    stop_signal_came = false;
    struct sigaction action {};
    action.sa_handler = [](int) { stop_signal_came = true; };
    action.sa_flags = SA_RESTART;
    for (std::size_t i = 0; i < handlers_found.size(); ++i)
        sigaction(stop_signal_numbers[i], &action, &handlers_found[i]);
}

StopSignals::~StopSignals() {
    const std::lock_guard lock(stop_signals_mutex);
    if (--stop_signal_users > 0) return;
    for (std::size_t i = 0; i < handlers_found.size(); ++i)
        sigaction(stop_signal_numbers[i], &handlers_found[i], nullptr);
}

bool StopSignals::caught() { return stop_signal_came; }

}  // namespace ebb::detail
