#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "compile/program.hpp"
#include "ebb/core/compile.hpp"
#include "ebb/core/detail/pool.hpp"
#include "recently_used.hpp"

namespace ebb::detail {

/// The programs of one compiled function, or of a thread's plain calls.
class PlanCache {
public:
    std::mutex mutex;
    RecentlyUsed<Expression, std::shared_ptr<const Program>> programs;
    std::atomic<std::size_t> hits{0}, rebuilds{0};
};

/// How a deferred tensor is computed. The tape keeps it after that, for the backward pass.
struct Recipe {
    Function f;
    std::array<Tensor, 2> operands;
    std::array<Slot, 2> slots;
    Id id = 0;               ///< The result's.
    int weight = 1;          ///< At least the number of ops in its group.
    bool evaluated = false;  ///< Some group has computed it and not kept it.
};

/// Ties a tensor to its gradient call, until either ends.
struct Deferred : Pooled {
    Planner* planner;
    Storage* storage;
    std::shared_ptr<Recipe> recipe;  ///< Null once the elements exist.
    Deferred *next, **link_here;
};

/// The deferred tensors of one gradient call.
class Planner : public Pooled {
public:
    explicit Planner(PlanCache& cache) : cache_(cache) {}

    std::shared_ptr<const Program> program_for(const Expression& expression);
    bool has_built() const { return built_; }

    /// Guards the recipes and the list: any thread may be the first to read a tensor, or the last to drop it.
    std::recursive_mutex mutex;
    Deferred* deferred = nullptr;

private:
    PlanCache& cache_;
    bool built_ = false;
};

}  // namespace ebb::detail
