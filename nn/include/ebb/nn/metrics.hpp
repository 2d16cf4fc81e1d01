#pragma once

// `predictions` are f32 or f64 scores [..., classes], of which the highest wins, or integer or boolean classes [...],
// such as `logits > 0`. `labels` are integer or boolean [...]. Other shapes, and classes out of range, throw.

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// The share of predictions that equal their label, in [0, 1]; NaN if there are none, or a score is NaN.
[[nodiscard]] double accuracy(const Tensor& predictions, const Tensor& labels);

/// i64 counts [classes, classes], with a row for each label and a column for each prediction.
/// Scores give the number of classes themselves; predicted classes need `classes`. Throws for a NaN score.
[[nodiscard]] Tensor confusion_matrix(const Tensor& predictions, const Tensor& labels,
                                      std::optional<Index> classes = {});

}  // namespace ebb
