#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "samplers/hamiltonian.hpp"

namespace ebb::detail {

/// How far the chains of a run have come, on standard error: lines that are redrawn on a terminal, and one plain line
/// now and then anywhere else. Any thread may use it.
class SamplingProgress {
public:
    SamplingProgress(int chains, Index iterations_each);

    /// Only the thread that runs `chain` may say this of it.
    void note(int chain, const Transition& transition, bool kept);

    /// Of the draws that were kept.
    Index divergences() const { return divergences_; }

    /// How long to wait before each `show`.
    std::chrono::milliseconds interval() const;
    void show();
    /// Shows the last state, if any was shown, and leaves it on the screen.
    void finish();

    /// Logs a warning, where the next `show` will not draw over it.
    void warn(std::string_view message);

private:
    /// On a cache line of its own, since each chain writes at every iteration.
    struct alignas(64) ChainState {
        std::atomic<Index> iterations = 0;
        std::atomic<double> step_size = 0;
        std::atomic<int> tree_depth = 0;
    };

    /// The whole run, and then each chain that has begun; of many chains, only some that are running.
    std::vector<std::string> lines() const;
    void erase();

    std::vector<ChainState> chains_;
    Index iterations_each_;
    std::atomic<Index> divergences_ = 0;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    bool terminal_, shown_ = false;
    std::size_t erasable_lines_ = 0;
    std::mutex screen_;
};

}  // namespace ebb::detail
