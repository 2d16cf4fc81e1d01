#pragma once

#include "ebb/nn/summary.hpp"

namespace ebb {

/// Merges the axes from `first_axis` on, in constant time: by default from [batch, ...] to [batch, features].
class Flatten : public detail::BuiltInLayer {
public:
    Flatten() = default;
    /// A negative axis counts from the end.
    explicit Flatten(Index first) : first_axis(first) {}

    /// Throws if `x` has no such axis.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Index first_axis = 1;
};

}  // namespace ebb
