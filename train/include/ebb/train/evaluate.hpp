#pragma once

#include "ebb/optim/world.hpp"
#include "ebb/train/detail/batch_loss.hpp"

namespace ebb {

struct EvaluateOptions {
    World* world = nullptr;  ///< Its ranks take the batches in turn, and all get the result.
};

namespace detail {
LossWithMetrics evaluate_batches(const ModelRef& model, BatchLoss& batch_loss, World* world);
}

/// The means of a loss and its metrics over one pass through `data`, which comes from `batches`. See loss.hpp.
/// The model is in eval mode meanwhile. The order and any noise are the same at each call, and `default_rng()` is left
/// as it was. Throws if there is no batch, or if the loss runs a layer in train mode that is not the model's.
template <detail::Tree Model, class Loss, detail::BatchesOfData Data>
LossWithMetrics evaluate(const Model& model, Loss&& loss, Data&& data, const EvaluateOptions& options = {}) {
    detail::BatchLossOf batch_loss(model, loss, data);
    return detail::evaluate_batches(detail::ModelRef(model), batch_loss, options.world);
}

}  // namespace ebb
