#pragma once

#include <bitset>
#include <chrono>
#include <optional>

#include "samplers/hamiltonian.hpp"

namespace ebb::detail {

/// Notices, once, that a chain's trees keep reaching the depth limit in warm-up. Those of a healthy chain may do so
/// until its masses have adapted, so that is excused for as long as it wastes little time.
class CrawlWatch {
public:
    /// A `depth_limit` of 0 stands for none.
    CrawlWatch(Index warmup, int depth_limit)
        : excused_(std::min<Index>(300, warmup * 9 / 10)), depth_limit_(depth_limit), done_(depth_limit == 0) {}

    /// Takes each transition of warm-up, and gives what to say of the chain, if anything.
    std::optional<std::string> see(const Transition& transition) {
        if (done_) return std::nullopt;
        ++iterations_;
        at_limit_ <<= 1;
        at_limit_[0] = transition.tree_depth >= depth_limit_;
        if (at_limit_.count() < too_many) return std::nullopt;
        if (iterations_ < excused_ && Clock::now() - start_ < patience) return std::nullopt;
        done_ = true;
        return fmt::format(
            "is crawling at iteration {} of warm-up: {} of its last {} trees reached the depth limit of {}, and its "
            "step size is {:.2g}; try a dense metric, a start nearer the posterior, or other parameters",
            iterations_, at_limit_.count(), std::min<Index>(iterations_, remembered), depth_limit_,
            transition.step_size);
    }

private:
    using Clock = std::chrono::steady_clock;
    static constexpr std::size_t remembered = 32, too_many = 8;
    static constexpr std::chrono::seconds patience{5};

    Index excused_, iterations_ = 0;
    int depth_limit_;
    bool done_;
    std::bitset<remembered> at_limit_;
    Clock::time_point start_ = Clock::now();
};

}  // namespace ebb::detail
