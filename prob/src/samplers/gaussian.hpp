#pragma once

// What the approximations share: each fits a Gaussian to the unconstrained density, and draws from it.

#include "ebb/prob/sample.hpp"

namespace ebb::detail {

struct Gaussian {
    /// The points that the rows of standard normal `noise` stand for.
    Tensor points(const Tensor& noise) const;

    Tensor mean;
    Tensor scale;  ///< Standard deviations [n], or [n, n] with scale scale^T the covariance.
};

/// Draws from the Gaussian that `fit` gives.
Draws sample_gaussian(Model model, SampleOptions options, FunctionRef<Gaussian(const LogDensity&, Rng&)> fit);

}  // namespace ebb::detail
