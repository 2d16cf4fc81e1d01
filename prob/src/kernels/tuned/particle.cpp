#include "kernels/particle.hpp"

#include "ebb/core/detail/kernels/simd_math.hpp"

namespace ebb::detail::EBB_SET {
namespace {

void normals_from_disc(double* first, double* second, Index count) {
    simd::for_each_part<double>(0, count, [=](auto part) {
        const auto u = part.load(first), v = part.load(second), radius2 = u * u + v * v;
        const auto scale = sqrt(2 * abs(log(radius2)) / radius2);
        part.store(first, u * scale);
        part.store(second, v * scale);
    });
}

void kick_and_drift(double step, const double* gradient, const double* variance, Index count, double* momentum,
                    double* position) {
    simd::for_each_part<double>(0, count, [=](auto part) {
        const auto kicked = part.load(momentum) + 0.5 * step * part.load(gradient);
        part.store(momentum, kicked);
        part.store(position, part.load(position) + step * part.load(variance) * kicked);
    });
}

double weighted_inner(const double* a, const double* variance, const double* b, Index count) {
    simd::Vec<double> total = 0;
    simd::for_each_part<double>(0, count,
                                [&](auto part) { total += part.load(a) * part.load(variance) * part.load(b); });
    return sum_lanes(total);
}

constexpr ParticleKernels particle_kernels{normals_from_disc, kick_and_drift, weighted_inner};

}  // namespace
}  // namespace ebb::detail::EBB_SET

EBB_PROVIDE(particle_kernels)
