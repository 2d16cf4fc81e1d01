#include "ebb/train/evaluate.hpp"

#include <algorithm>

#include "measure.hpp"

namespace ebb {

double LossWithMetrics::operator[](std::string_view name) const {
    if (name == "loss") return value(loss);
    const auto found = std::find_if(metrics.begin(), metrics.end(), [&](const auto& x) { return x.name == name; });
    if (found == metrics.end()) detail::fail("LossWithMetrics: no metric is named '{}'", name);
    return found->number;
}

LossWithMetrics detail::evaluate_batches(const ModelRef& model, BatchLoss& batch_loss, World* world) {
    BatchSchedule& schedule = *batch_loss.schedule();
    if (schedule.size() == 0) fail("evaluate: expected one batch or more, got none");
    const Scoped same_order(schedule, schedule);
    schedule.set_seed(0);

    const EvalScope eval{ModelCells(model)};
    // A layer that the loss captured, and that the model does not hold, refuses to run in train mode.
    const Scoped predicting(thread_context.predicting, true);
    World alone;
    World& ranks = world != nullptr ? *world : alone;
    RunningMeans own;
    for (Index number = ranks.rank(); number < schedule.size(); number += ranks.size()) {
        default_rng() = Rng(0, static_cast<std::uint64_t>(number));
        batch_loss.read(number);
        const LossWithMetrics result = batch_loss.loss();
        own.add(value(result.loss), result.metrics, weight_of(result, schedule.rows_of(number)));
    }
    const RunningMeans all = pooled(ranks, own);
    return {all.loss(), all.metrics(), all.weight};
}

}  // namespace ebb
