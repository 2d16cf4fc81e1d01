#pragma once

// The loss of `fit` and `evaluate` is a function of a model and a batch. It gives the mean over the batch.
//
//     the model is       and the loss is called as
//     a tree             loss(model, batch)
//     a Params           loss(batch)
//
// A batch that is a tuple or a pair is spread over the arguments. The result is a `Real`, a tensor of one element, or a
// `LossWithMetrics`.

#include <optional>
#include <string_view>
#include <vector>

#include "ebb/io/metrics.hpp"

namespace ebb {

/// A loss, and further numbers to average and log: `return {loss, {{"accuracy", accuracy(logits, labels)}}};`
struct LossWithMetrics {
    Real loss;
    std::vector<LoggedValue> metrics{};
    /// What the loss is a mean over, such as the tokens that are not padding. Unless given, the rows of the batch.
    std::optional<double> weight{};

    /// One of the metrics, or "loss". Throws for another name.
    double operator[](std::string_view name) const;
};

}  // namespace ebb
