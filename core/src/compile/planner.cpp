#include "compile/planner.hpp"

#include <ostream>

#include "compile/defer.hpp"
#include "storage.hpp"

namespace ebb {
namespace detail {
namespace {

/// Makes ordinary tensors of those that outlive the call. One that memory cannot be found for reads as an error.
void release_tensors(Planner& planner) {
    const std::lock_guard lock(planner.mutex);
    while (planner.deferred != nullptr) {
        const Tensor held = adopt(retain(planner.deferred->storage));
        Storage& storage = storage_of(held);
        try {
            const Pause eagerly;
            data_of(storage);
        } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): `materialise` reports it to whoever reads it
        }
        destroy(std::exchange(storage.deferred, nullptr));
    }
}

}  // namespace

std::shared_ptr<const Program> Planner::program_for(const Expression& expression) {
    const std::lock_guard lock(cache_.mutex);
    return cache_.programs.get(expression, [&] {
        built_ = true;
        return std::make_shared<const Program>(expression);
    });
}

void destroy(Deferred* deferred) noexcept {
    const std::lock_guard lock(deferred->planner->mutex);
    *deferred->link_here = deferred->next;
    if (deferred->next != nullptr) deferred->next->link_here = deferred->link_here;
    delete deferred;
}

std::shared_ptr<PlanCache> make_plan_cache() { return std::make_shared<PlanCache>(); }

Planner& Call::planner() {
    thread_local PlanCache for_plain_calls;
    if (planner_ == nullptr) planner_.reset(new Planner(before_.plans != nullptr ? *before_.plans : for_plain_calls));
    return *planner_;
}

void Call::EndPlanner::operator()(Planner* planner) const noexcept {
    release_tensors(*planner);
    delete planner;
}

void count_call(PlanCache& cache, const Planner* planner) {
    ++(planner != nullptr && planner->has_built() ? cache.rebuilds : cache.hits);
}

Plan report(PlanCache& cache) {
    Plan plan{.groups = {}, .hits = cache.hits, .rebuilds = cache.rebuilds};
    const std::lock_guard lock(cache.mutex);
    cache.programs.for_each([&](const std::shared_ptr<const Program>& program) {
        plan.groups.push_back(program->text);
        plan.bytes = std::max(plan.bytes, program->tiles * tile_bytes);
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
