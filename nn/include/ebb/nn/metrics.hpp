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

/// How the classes are put together, as in scikit-learn.
enum class Average : unsigned char {
    binary,    ///< Class 1 alone. It throws for a class above 1.
    macro,     ///< The mean over the classes that occur, as a label or as a prediction.
    weighted,  ///< The same, weighted by how often each is the label.
    micro,     ///< From the counts of all classes together, which gives the accuracy.
};

struct MetricOptions {
    Average average = Average::binary;
};

// A share of nothing is 0, as in scikit-learn. These three are NaN if there are no samples, or a score is NaN.
// They are no means over samples, so take them of a whole data set, and not batch by batch.

/// The share of a class's predictions that are right.
[[nodiscard]] double precision(const Tensor& predictions, const Tensor& labels, const MetricOptions& options = {});
/// The share of a class's samples that are predicted as it.
[[nodiscard]] double recall(const Tensor& predictions, const Tensor& labels, const MetricOptions& options = {});
/// The harmonic mean of those two.
[[nodiscard]] double f1_score(const Tensor& predictions, const Tensor& labels, const MetricOptions& options = {});

/// The area under the ROC curve. `scores` has one number for each label of 0 or 1, such as a logit. Or it holds
/// probabilities [..., classes], and the result is the mean of each class against the rest.
/// NaN if a class has no sample, or a score is NaN.
[[nodiscard]] double roc_auc(const Tensor& scores, const Tensor& labels);

/// 1 - (squared error) / (squared error of the targets' mean), for numbers [samples], or the mean of that over the
/// outputs of [samples, outputs]. Targets that are all equal give 1 if they are met, and else 0. One sample gives NaN.
[[nodiscard]] double r2_score(const Tensor& predictions, const Tensor& targets);

}  // namespace ebb
