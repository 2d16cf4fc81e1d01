#pragma once

#include "course.hpp"
#include "measure.hpp"

namespace ebb::detail {

/// A number that should have been finite.
struct NotFinite {
    const char* what;
    double number;
};

/// The batches of one step, and the update that they make.
struct TrainingStep {
    /// Adds each batch's numbers to `epoch`, and steps the optimiser. With a loss or a gradient to clip that is not
    /// finite, it returns that instead of stepping.
    std::optional<NotFinite> take(Course::Span batches);

    const FitCall& call;
    const FitOptions& options;
    World& world;
    const ModelCells& cells;
    RunningMeans& epoch;
    double loss = 0;  ///< Of the step, once it is taken.
};

}  // namespace ebb::detail
