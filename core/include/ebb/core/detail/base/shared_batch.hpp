#pragma once

// How a loss in nn learns that a `World` in optim has given it only a part of the batch.

#include "ebb/core/detail/base/context.hpp"
#include "ebb/core/detail/base/index.hpp"

namespace ebb::detail {

/// The numerator and the denominator of a weighted mean.
struct WeightedSum {
    double sum = 0, weight = 0;
};

/// A batch whose rows are divided among ranks.
class SharedBatch {
public:
    /// The sums over all ranks, of terms whose first axis has `length`. Every rank that has rows must ask.
    virtual WeightedSum total(WeightedSum own, Index length) = 0;

    /// The fraction of the rows that this rank has. Its gradient will be multiplied by that.
    virtual double share() const = 0;

protected:
    ~SharedBatch() = default;
};

}  // namespace ebb::detail
