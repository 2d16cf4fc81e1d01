#include <atomic>
#include <mutex>
#include <ostream>

#include "base/recently_used.hpp"
#include "ebb/core/detail/fusion/plan.hpp"
#include "fusion/program.hpp"

namespace ebb {
namespace detail {

/// The programs of one compiled function, or of one thread's other work.
class PlanCache {
public:
    std::mutex mutex;
    RecentlyUsed<Expression, std::shared_ptr<const Program>> programs;
    std::atomic<std::size_t> hits{0}, rebuilds{0};
};

std::shared_ptr<const Program> plan_for(const Expression& expression) {
    // A static's destructor may read a pending tensor after the thread's own objects are gone.
    struct ThreadCache {
        explicit ThreadCache(bool& flag) : has_ended(flag) {}
        ~ThreadCache() { has_ended = true; }
        bool& has_ended;
        PlanCache plans;
    };
    thread_local bool has_ended = false;
    if (has_ended) return std::make_shared<const Program>(expression);
    thread_local ThreadCache own(has_ended);

    Compilation* const compilation = thread_context.compilation;
    PlanCache& cache = compilation != nullptr ? compilation->cache : own.plans;
    const std::lock_guard lock(cache.mutex);
    return cache.programs.get(expression, [&] {
        if (compilation != nullptr) compilation->has_planned = true;
        return std::make_shared<const Program>(expression);
    });
}

Compilation::~Compilation() { ++(has_planned ? cache.rebuilds : cache.hits); }

std::shared_ptr<PlanCache> make_plan_cache() { return std::make_shared<PlanCache>(); }

Plan report(PlanCache& cache) {
    Plan plan{.groups = {}, .hits = cache.hits, .rebuilds = cache.rebuilds};
    const std::lock_guard lock(cache.mutex);
    cache.programs.for_each([&](const std::shared_ptr<const Program>& program) {
        plan.groups.push_back(program->text);
        plan.bytes = std::max(plan.bytes, static_cast<std::size_t>(program->working_bytes()));
    });
    return plan;
}

}  // namespace detail

std::string to_string(const Plan& plan) {
    std::string text = fmt::format("fused groups: {}, bytes: {}, hits: {}, rebuilds: {}", plan.groups.size(),
                                   plan.bytes, plan.hits, plan.rebuilds);
    for (const std::string& group : plan.groups) text += "\n  " + group;
    return text;
}

std::ostream& operator<<(std::ostream& stream, const Plan& plan) { return stream << to_string(plan); }

}  // namespace ebb
