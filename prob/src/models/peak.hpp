#pragma once

#include "ebb/core/detail/solvers/lbfgs.hpp"
#include "ebb/prob/log_density.hpp"

namespace ebb::detail {

struct Peak {
    Tensor position;
    double log_density;
    bool converged;
};

/// The highest point that searches from `starts` starts reach, among those that converged if any did.
/// Throws, naming `owner`, for a count that is out of range.
Peak find_peak(const char* owner, const LogDensity& density, int starts, Index max_iterations, Rng& rng);

/// Between the optimiser's vectors and f64 tensors.
lbfgs::Vector to_coordinates(const Tensor& x);
Tensor from_coordinates(const lbfgs::Vector& x);

}  // namespace ebb::detail
