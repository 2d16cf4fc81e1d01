#pragma once

#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/prob/log_density.hpp"

namespace ebb::detail {

/// From the pool, for its alignment.
using Coordinates = PoolVector<double>;

/// A point of phase space, with the log-density and its gradient there.
struct Phase {
    Coordinates position, momentum, gradient;
    double log_density = 0;
};

/// What one iteration did.
struct Transition {
    double acceptance = 0, step_size = 0, energy = 0;
    int tree_depth = 0, steps = 0;
    bool divergent = false;
};

/// A trajectory whose energy has risen by more than this has left the true path for good.
inline constexpr double divergent_energy = 1000;

/// A particle in the potential -log-density. Its inverse mass matrix is diagonal, or is B B^T for a square basis B.
/// Then momenta and gradients are held as components along the columns of B, where the masses are ones.
class Hamiltonian {
public:
    explicit Hamiltonian(const LogDensity& density)
        : density_(density),
          inverse_mass_(density.size(), 1),
          root_mass_(inverse_mass_),
          plain_gradient_(density.size()) {}

    /// A point at rest where the density is finite.
    Phase start(Rng& rng) const;

    void draw_momentum(Phase& phase, Rng& rng) const;
    void leapfrog(Phase& phase, double step);

    /// Infinite wherever it is not finite, so that a NaN is always a rejection.
    double energy(const Phase& phase) const;

    /// The velocity of momentum `a`, along `b`.
    double inner(const Coordinates& a, const Coordinates& b) const;

    const Coordinates& inverse_mass() const { return inverse_mass_; }
    void set_inverse_mass(Coordinates variances);

    /// Takes B^T, in f64, and brings the gradient of `phase` into that basis.
    void set_basis(Tensor directions, Phase& phase);

    /// B^T, which has no elements while the masses are diagonal.
    const Tensor& directions() const { return directions_; }

private:
    bool has_basis() const { return directions_.size() != 0; }
    void evaluate(Phase& phase);

    const LogDensity& density_;
    Coordinates inverse_mass_, root_mass_;
    Tensor directions_;
    Coordinates plain_gradient_;
};

/// One chain's way from each draw to the next.
class Kernel {
public:
    Kernel() = default;
    Kernel(const Kernel&) = delete;
    Kernel& operator=(const Kernel&) = delete;
    virtual ~Kernel() = default;

    virtual Transition advance(Phase& phase) = 0;
};

}  // namespace ebb::detail
