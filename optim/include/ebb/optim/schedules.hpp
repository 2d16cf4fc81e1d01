#pragma once

// A schedule gives the rate for a step or an epoch, counted from 0: `opt.set_lr(schedule(opt.steps()))`.
// It keeps no count of its own, so there is nothing to resume. With `lr` left at 1 it is a factor, for any purpose:
// `warm_up(t) * cosine(t)`. A call throws for a negative step, or a field out of range.

#include "ebb/core/tree.hpp"

namespace ebb {

/// Multiplies by `gamma` after each `every` steps.
struct StepSchedule {
    double lr = 1;
    Index every = 1;
    double gamma = 0.1;
    EBB_FIELDS(lr, every, gamma)
    [[nodiscard]] double operator()(Index step) const;
};

/// Multiplies by `gamma` after each step.
struct ExponentialSchedule {
    double lr = 1;
    double gamma = 0;  ///< Must be given.
    EBB_FIELDS(lr, gamma)
    [[nodiscard]] double operator()(Index step) const;
};

/// Half a cosine from `lr` down to `min_lr`, where it then stays.
struct CosineSchedule {
    double lr = 1;
    Index steps = 0;  ///< Must be given.
    double min_lr = 0;
    EBB_FIELDS(lr, steps, min_lr)
    [[nodiscard]] double operator()(Index step) const;
};

/// A straight line from `start_factor * lr` up to `lr`, where it then stays.
struct WarmUpSchedule {
    double lr = 1;
    Index steps = 5;
    double start_factor = 1.0 / 3;
    EBB_FIELDS(lr, steps, start_factor)
    [[nodiscard]] double operator()(Index step) const;
};

/// Half a cosine from `lr / div_factor` up to `lr`, and another down to `final_div_factor` times less than the start.
struct OneCycleSchedule {
    double lr = 1;
    Index steps = 0;         ///< Must be given.
    double pct_start = 0.3;  ///< The share of the steps that rise.
    double div_factor = 25;
    double final_div_factor = 1e4;
    double base_momentum = 0.85;
    double max_momentum = 0.95;
    EBB_FIELDS(lr, steps, pct_start, div_factor, final_div_factor, base_momentum, max_momentum)
    [[nodiscard]] double operator()(Index step) const;
    /// The momentum, or `beta1`, that goes with that rate: it falls as the rate rises.
    double momentum(Index step) const;
};

}  // namespace ebb
