#include "measure.hpp"

#include <algorithm>

#include "ebb/core/detail/base/require.hpp"

namespace ebb::detail {

namespace {

/// The names that any rank has. A rank that had no rows has none.
std::vector<std::string> names_of_all_ranks(World& world, const std::vector<std::string>& own) {
    std::vector<std::string> all;
    for (const std::string& name : world.gather(own)) {
        if (std::find(all.begin(), all.end(), name) == all.end()) all.push_back(name);
    }
    return all;
}

}  // namespace

Index rows_of_batch(BatchLoss& batch_loss, Index number) {
    if (const BatchSchedule* schedule = batch_loss.schedule()) return schedule->rows_of(number);
    const BatchParts parts = batch_loss.parts();
    const bool has_rows = !parts.tensors.empty() && parts.tensors.front()->rank() > 0;
    return has_rows ? parts.tensors.front()->shape(0) : 1;
}

double weight_of(const LossWithMetrics& result, Index rows) {
    const double weight = result.weight.value_or(static_cast<double>(rows));
    require_positive("LossWithMetrics", "weight", weight);
    return weight;
}

RunningMeans pooled(World& world, const RunningMeans& own) {
    if (world.size() == 1) return own;
    RunningMeans all{world.sum(own.loss_sum), world.sum(own.weight), names_of_all_ranks(world, own.names)};
    for (const std::string& name : all.names) {
        const auto found = std::find(own.names.begin(), own.names.end(), name);
        const bool has = found != own.names.end();
        all.sums.push_back(world.sum(has ? own.sums[found - own.names.begin()] : 0));
        all.weights.push_back(world.sum(has ? own.weights[found - own.names.begin()] : 0));
    }
    return all;
}

EvalScope::EvalScope(const ModelCells& cells) {
    switched_.reserve(cells.modes.size());
    for (const Mode& mode : cells.modes) {
        if (mode.training()) switched_.emplace_back(mode).set_training(false);
    }
}

EvalScope::~EvalScope() {
    for (Mode& mode : switched_) mode.set_training(true);
}

}  // namespace ebb::detail
