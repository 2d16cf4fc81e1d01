#include "samplers/progress.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdio>

#include "ebb/core/log.hpp"

namespace ebb::detail {
namespace {

constexpr std::size_t most_chains_shown = 16;

void put_on_screen(const std::string& text) { static_cast<void>(std::fputs(text.c_str(), stderr)); }

}  // namespace

SamplingProgress::SamplingProgress(int chains, Index iterations_each)
    : chains_(chains), iterations_each_(iterations_each), terminal_(isatty(STDERR_FILENO) != 0) {}

void SamplingProgress::note(int chain, const Transition& transition, bool kept) {
    ChainState& state = chains_[chain];
    state.step_size.store(transition.step_size, std::memory_order_relaxed);
    state.tree_depth.store(transition.tree_depth, std::memory_order_relaxed);
    state.iterations.store(state.iterations.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    if (kept && transition.divergent) ++divergences_;
}

std::chrono::milliseconds SamplingProgress::interval() const {
    return std::chrono::milliseconds(terminal_ ? 200 : 5000);
}

std::vector<std::string> SamplingProgress::lines() const {
    std::vector<std::string> result(1);
    Index done = 0;
    for (std::size_t chain = 0; chain < chains_.size(); ++chain) {
        const ChainState& state = chains_[chain];
        const Index iterations = state.iterations;
        done += iterations;
        const bool crowded_out = chains_.size() > most_chains_shown && iterations == iterations_each_;
        if (iterations == 0 || crowded_out || result.size() > most_chains_shown) continue;
        result.push_back(fmt::format("chain {}: {:3}%, step size {:.2g}", chain + 1,
                                     100 * iterations / iterations_each_, state.step_size.load()));
        if (const int depth = state.tree_depth; depth > 0) result.back() += fmt::format(", tree depth {}", depth);
    }
    const Index total = std::ssize(chains_) * iterations_each_;
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    result.front() = fmt::format("sampling: {:3}% of {} iterations, {} divergent, {:.1f} s", 100 * done / total, total,
                                 divergences(), seconds);
    return result;
}

void SamplingProgress::show() {
    const std::vector<std::string> text = lines();
    const std::lock_guard lock(screen_);
    erase();
    put_on_screen(fmt::format("{}\n", fmt::join(text, terminal_ ? "\n  " : "; ")));
    shown_ = true;
    if (terminal_) erasable_lines_ = text.size();
}

void SamplingProgress::finish() {
    if (shown_) show();
    const std::lock_guard lock(screen_);
    erasable_lines_ = 0;
}

void SamplingProgress::warn(std::string_view message) {
    const std::lock_guard lock(screen_);
    erase();
    write_log(LogLevel::warning, message);
}

void SamplingProgress::erase() {
    if (erasable_lines_ != 0) put_on_screen(fmt::format("\r\x1b[{}A\x1b[J", std::exchange(erasable_lines_, 0)));
}

}  // namespace ebb::detail
