#pragma once

// What training and validation share: a batch's weight, the means over ranks, and eval mode.

#include "ebb/optim/world.hpp"
#include "ebb/train/history.hpp"
#include "model_cells.hpp"

namespace ebb::detail {

/// The rows of the batch that `batch_loss` holds, which has this number. It is 1 if that cannot be told.
Index rows_of_batch(BatchLoss& batch_loss, Index number);

/// The weight that a loss gave itself, or else `rows`. Throws unless it is positive.
double weight_of(const LossWithMetrics& result, Index rows);

/// The sums of all ranks, on every rank.
RunningMeans pooled(World& world, const RunningMeans& own);

/// While it lives, a model is in eval mode, and draws do not touch the generator that training uses.
class EvalScope {
public:
    explicit EvalScope(const ModelCells& cells);
    EvalScope(const EvalScope&) = delete;
    EvalScope& operator=(const EvalScope&) = delete;
    ~EvalScope();

private:
    std::vector<Mode> switched_;
    Scoped<Rng> noise_{default_rng(), Rng{}};
};

}  // namespace ebb::detail
