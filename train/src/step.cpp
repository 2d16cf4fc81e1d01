#include "step.hpp"

#include <algorithm>
#include <cmath>

#include "ebb/core/mixed_precision.hpp"
#include "ebb/optim/gradients.hpp"

namespace ebb::detail {

namespace {

/// Leaves this rank's rows in the batch that `batch_loss` holds. Returns a stand-in for the whole batch, with as many
/// rows and a hash of its contents: that is all that `World::value_and_gradient` needs.
Tensor keep_own_rows(const World& world, BatchLoss& batch_loss) {
    const BatchParts parts = batch_loss.parts();
    if (!parts.divisible || parts.tensors.empty()) {
        fail("fit: ranks can divide only a batch that is a tensor, or a tuple or a plain struct of up to six tensors");
    }
    const Tensor first = *parts.tensors.front();
    std::uint64_t hash = 0;
    for (const Tensor* part : parts.tensors) {
        batch_rows({&first, part});
        hash = 31 * hash + batch_fingerprint({part});
        *const_cast<Tensor*>(part) = world.shard(*part);
    }
    return tensor(std::vector(static_cast<std::size_t>(first.shape(0)), static_cast<std::int64_t>(hash)), i64);
}

/// The gradient of one batch, over all ranks. `result` gets its loss, metrics and weight.
template <class Parameters>
auto batch_gradient(const TrainingStep& step, const Parameters& parameters, Index number, LossWithMetrics& result) {
    BatchLoss& batch_loss = step.call.training;
    batch_loss.read(number);
    const Index rows = rows_of_batch(batch_loss, number);
    const auto loss = [&] {
        result = batch_loss.loss();
        return result.loss;
    };
    const auto f = [&](const auto&...) { return step.options.mixed_precision ? mixed_precision(loss)() : loss(); };

    World& world = step.world;
    if (world.size() == 1) {
        auto [mean, gradient] = value_and_gradient(f, parameters);
        result.loss = mean;
        result.weight = weight_of(result, rows);
        return std::move(gradient);
    }
    const Tensor whole = keep_own_rows(world, batch_loss);
    const auto own_rows = static_cast<double>(world.shard(whole).size());
    auto [mean, gradient] = world.value_and_gradient(f, parameters, whole);
    if constexpr (std::is_same_v<Parameters, Params>) world.average_state(step.cells.states, own_rows);
    RunningMeans own;
    if (own_rows > 0) {
        const double share = result.weight ? 1 : own_rows / static_cast<double>(whole.size());
        own.add(mean, result.metrics, share * weight_of(result, rows));
    }
    const RunningMeans all = pooled(world, own);
    result = {mean, all.metrics(), all.weight};
    return std::move(gradient);
}

/// `parameters` is the user's `Params`, whose gradient call makes checks of its own, or else the model's cells.
template <class Parameters>
std::optional<NotFinite> step_in(TrainingStep& step, const Parameters& parameters, Course::Span batches) {
    using Gradient = std::conditional_t<std::is_same_v<Parameters, Params>, Grads, Parameters>;
    const auto update = [&](const Gradient& gradient) -> std::optional<NotFinite> {
        const double norm = step.options.clip_norm ? clip_by_norm(gradient, *step.options.clip_norm) : 0;
        if (!std::isfinite(norm)) return NotFinite{"the gradient", norm};
        step.call.optimiser.step(parameters, gradient);
        return std::nullopt;
    };

    Accumulator<Gradient> accumulator;
    RunningMeans losses;
    for (Index number = batches.begin; number < batches.end; ++number) {
        LossWithMetrics result;
        const Gradient gradient = batch_gradient(step, parameters, number, result);
        const double loss = value(result.loss), weight = result.weight.value_or(1);
        if (!std::isfinite(loss)) return NotFinite{"the loss", loss};
        step.epoch.add(loss, result.metrics, weight);
        losses.add(loss, {}, weight);
        step.loss = losses.loss();
        if (batches.end - batches.begin == 1) return update(gradient);
        accumulator.add(gradient, weight);
    }
    return update(accumulator.take());
}

}  // namespace

std::optional<NotFinite> TrainingStep::take(Course::Span batches) {
    const Params* registry = call.model.registry;
    return registry != nullptr ? step_in(*this, *registry, batches) : step_in(*this, cells, batches);
}

}  // namespace ebb::detail
