#include "fusion/plans.hpp"

#include <ostream>

#include "ebb/core/detail/fusion/plan.hpp"

namespace ebb {
namespace detail {

std::shared_ptr<Planned> Planner::plan_for(const Expression& expression) {
    const std::lock_guard lock(cache->mutex);
    return cache->expressions.get(expression, [&] {
        has_planned = true;
        return std::make_shared<Planned>();
    });
}

std::shared_ptr<const Program> Planner::program_for(Planned& planned, const Expression& expression, Goal goal) const {
    const std::lock_guard lock(cache->mutex);
    return planned.latest =
               planned.programs.get(goal, [&] { return std::make_shared<const Program>(expression, goal); });
}

std::shared_ptr<PlanCache> make_plan_cache() { return std::make_shared<PlanCache>(); }

Plan report(PlanCache& cache) {
    Plan plan{.groups = {}, .hits = cache.hits, .rebuilds = cache.rebuilds};
    const std::lock_guard lock(cache.mutex);
    cache.expressions.for_each([&](const std::shared_ptr<Planned>& planned) {
        if (planned->latest == nullptr) return;
        plan.groups.push_back(planned->latest->text);
        plan.bytes = std::max<std::size_t>(plan.bytes, planned->latest->tiles * piece_bytes);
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
