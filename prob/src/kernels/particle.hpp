#pragma once

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"

namespace ebb::detail {

/// The loops of Hamiltonian dynamics, on arrays of `count` doubles.
struct ParticleKernels {
    /// Turns points (first, second) that are uniform in the unit disc into pairs of normal draws.
    void (*normals_from_disc)(double* first, double* second, Index count);

    /// Half a step for the momentum, and then a whole one for the position.
    void (*kick_and_drift)(double step, const double* gradient, const double* variance, Index count, double* momentum,
                           double* position);

    /// The sum of a variance b.
    double (*inner)(const double* a, const double* variance, const double* b, Index count);
};

}  // namespace ebb::detail
