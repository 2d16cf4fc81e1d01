#pragma once

#include "ebb/core/layout.hpp"

namespace ebb::detail {

/// Throws, naming `op` and the value, unless each of the i64 `labels` is one of `classes`.
inline void require_classes(const char* op, const Tensor& labels, Index classes, const char* what = "labels") {
    const auto* label = in<std::int64_t>(labels);
    for (Index i = 0, count = labels.size(); i < count; ++i) {
        if (label[i] < 0 || label[i] >= classes) {
            fail("{}: expected {} from 0 to {}, got {} at position {}", op, what, classes - 1, label[i], i);
        }
    }
}

/// Throws unless `scores` is f32 or f64, and [..., classes] with at least two classes.
inline void require_scores(const char* op, const Tensor& scores) {
    require_floating(op, scores);
    if (scores.rank() == 0 || scores.shape(-1) == 0) {
        fail("{}: expected scores of shape [..., classes], got {}", op, scores.shape());
    }
    if (scores.shape(-1) == 1) {
        fail(
            "{}: expected two classes or more along the last axis, got the shape {}; for one logit a sample, use "
            "binary_cross_entropy as the loss and logits > 0 as the prediction",
            op, scores.shape());
    }
}

/// `labels` as i64. Throws unless there is one for each row of `scores`.
inline Tensor labels_for(const char* op, const Tensor& scores, const Tensor& labels) {
    require_scores(op, scores);
    const Shape rows = sub_shape(scores.shape(), 0, scores.rank() - 1);
    if (labels.shape() != rows || !is_integral(labels.dtype())) {
        fail("{}: expected integer labels of shape {} for scores of shape {}, got {} {}", op, rows, scores.shape(),
             labels.dtype(), labels.shape());
    }
    return labels.dtype() == i64 ? labels : cast(labels, i64);
}

/// The same, and throws unless each is among the classes.
inline Tensor checked_labels(const char* op, const Tensor& scores, const Tensor& labels) {
    Tensor wide = labels_for(op, scores, labels);
    require_classes(op, wide, scores.shape(-1));
    return wide;
}

}  // namespace ebb::detail
