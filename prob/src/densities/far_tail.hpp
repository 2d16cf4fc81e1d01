#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/random.hpp"

namespace ebb::detail {

/// A batch of densities so far in a tail that their logarithms are huge, and differences of them are lost in rounding.
/// Their derivatives keep every digit, so a difference is taken as the integral of the derivative. Distances are
/// measured outwards, along `direction`, and apart from the points, to which they may be too small to add. All tensors
/// are f64.
class FarTail {
public:
    /// `direction` is 1 for an upper tail and -1 for a lower. It and the mask `wanted` have the batch's shape. Results
    /// for other elements may be anything.
    FarTail(FunctionRef<Tensor(const Tensor&)> log_density, Tensor direction, Tensor wanted)
        : log_density_(log_density), direction_(std::move(direction)), wanted_(std::move(wanted)) {}

    /// Whether the density falls at a nearly steady rate from `start`, as all the rest assume.
    bool is_steep(const Tensor& start, const Tensor& end) const;

    /// log(f(x) / f(start)).
    Tensor log_ratio(const Tensor& start, const Tensor& x) const;

    /// The logarithm of the probability from `start` out to `end`, over f(start).
    Tensor log_mass(const Tensor& start, const Tensor& end) const;

    /// Draws from `start` out to `end`, all constants.
    Tensor sample(const Tensor& start, const Tensor& end, const Shape& size, Rng& rng) const;

private:
    Tensor steepness(const Tensor& x) const;
    Tensor fall(const Tensor& start, const Tensor& distance) const;
    Tensor reach(const Tensor& start, const Tensor& end) const;

    FunctionRef<Tensor(const Tensor&)> log_density_;
    Tensor direction_, wanted_;
};

}  // namespace ebb::detail
