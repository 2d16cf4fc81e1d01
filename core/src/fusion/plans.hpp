#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/recently_used.hpp"
#include "fusion/program.hpp"

namespace ebb::detail {

/// What is known of one expression: its programs, and how its sums have fared. The latter only picks between ways that
/// give the same bits, so it may be shared, and out of date.
struct Planned {
    /// Whether it is worth finding the leaves' adjoints along with the sum, on a guess at the sum's own.
    bool rewards_guessing() const { return misses < 2 && !has_other_readers; }

    void note_adjoint(double adjoint) {
        misses = last_adjoint.exchange(adjoint) == adjoint ? 0 : std::min(misses + 1, 2);
    }

    RecentlyUsed<Goal, std::shared_ptr<const Program>, 4> programs;
    std::shared_ptr<const Program> latest;

    std::atomic<double> last_adjoint{1};
    std::atomic<int> misses{0};
    std::atomic<bool> has_other_readers{false};  ///< Something besides the sum has needed a value that it did not keep.
};

/// The plans of one compiled function, or of a thread's plain calls.
class PlanCache {
public:
    std::mutex mutex;
    RecentlyUsed<Expression, std::shared_ptr<Planned>> expressions;
    std::atomic<std::size_t> hits{0}, rebuilds{0};
};

/// What the pending tensors of one gradient call share. It lives as long as any of them.
struct Planner {
    explicit Planner(std::shared_ptr<PlanCache> plans) : cache(std::move(plans)) {}

    std::shared_ptr<Planned> plan_for(const Expression& expression);
    std::shared_ptr<const Program> program_for(Planned& planned, const Expression& expression, Goal goal) const;

    /// Guards the recipes, since any thread may be the first to read a tensor.
    std::mutex mutex;
    const std::shared_ptr<PlanCache> cache;
    std::atomic<bool> has_planned{false};
    Index ops = 0;
    int guesses = 0;
};

}  // namespace ebb::detail
