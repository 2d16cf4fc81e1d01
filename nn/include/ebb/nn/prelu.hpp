#pragma once

#include "ebb/nn/summary.hpp"

namespace ebb {

struct PReluOptions {
    double slope = 0.25;  ///< At the start.
    DType dtype = f32;
};

/// `leaky_relu` with slopes that are learned: one for all elements, or one for each channel of [batch, channels, ...].
class PRelu : public detail::BuiltInLayer {
public:
    PRelu() : PRelu(1) {}
    /// Throws unless there is at least one slope.
    explicit PRelu(detail::AnyInteger channels, const PReluOptions& options = {});

    /// Throws for other channels or another dtype.
    Tensor operator()(const Tensor& x) const;

    std::string label() const;

    Param weight;  ///< [channels]
    EBB_FIELDS(weight)
};

}  // namespace ebb
