#include "samplers/hamiltonian.hpp"

#include "ebb/core/detail/simd_math.hpp"

namespace ebb::detail {
namespace {

/// Marsaglia's polar method, in one pass that rejects without a branch and one on vectors. Drawn one at a time, the
/// momenta of a simple model would cost more than its gradients.
void fill_normal(double* numbers, Index count, Rng& rng) {
    const Index pairs = count / 2;
    double *first = numbers, *second = numbers + pairs;
    for (Index kept = 0; kept < pairs;) {
        const double u = first[kept] = 2 * rng.uniform() - 1, v = second[kept] = 2 * rng.uniform() - 1;
        const double radius2 = u * u + v * v;
        kept += static_cast<Index>(radius2 < 1) & static_cast<Index>(radius2 > 0);
    }
    simd::for_each_part<double>(0, pairs, [&](auto part) {
        const auto u = part.load(first), v = part.load(second), radius2 = u * u + v * v;
        const auto scale = sqrt(2 * abs(log(radius2)) / radius2);
        part.store(first, u * scale);
        part.store(second, v * scale);
    });
    if (count % 2 == 1) numbers[count - 1] = rng.normal();
}

}  // namespace

Phase Hamiltonian::start(Rng& rng) const {
    Phase phase{density_.start(rng).to_vector(), Coordinates(inverse_mass.size()), Coordinates(inverse_mass.size())};
    phase.log_density = density_.value_and_gradient(phase.position, phase.gradient);
    return phase;
}

void Hamiltonian::draw_momentum(Phase& phase, Rng& rng) const {
    double* momentum = phase.momentum.data();
    const double* variance = inverse_mass.data();
    const std::size_t size = inverse_mass.size();
    fill_normal(momentum, std::ssize(phase.momentum), rng);
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) momentum[i] /= std::sqrt(variance[i]);
}

void Hamiltonian::leapfrog(Phase& phase, double step) const {
    double *position = phase.position.data(), *momentum = phase.momentum.data();
    const double *gradient = phase.gradient.data(), *variance = inverse_mass.data();
    const std::size_t size = inverse_mass.size();
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) {
        momentum[i] += 0.5 * step * gradient[i];
        position[i] += step * variance[i] * momentum[i];
    }
    phase.log_density = density_.value_and_gradient(phase.position, phase.gradient);
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) momentum[i] += 0.5 * step * gradient[i];
}

double Hamiltonian::energy(const Phase& phase) const {
    const double total = 0.5 * inner(phase.momentum, phase.momentum) - phase.log_density;
    return std::isfinite(total) ? total : infinity;
}

double Hamiltonian::inner(const Coordinates& a, const Coordinates& b) const {
    const double *first = a.data(), *second = b.data(), *variance = inverse_mass.data();
    const std::size_t size = inverse_mass.size();
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (std::size_t i = 0; i < size; ++i) total += first[i] * variance[i] * second[i];
    return total;
}

}  // namespace ebb::detail
