#include "samplers/hamiltonian.hpp"

#include "ebb/core/detail/simd_math.hpp"

namespace ebb::detail {
namespace {

/// Marsaglia's polar method, in one pass that rejects without a branch and one on vectors. Drawn one at a time, the
/// momenta of a simple model would cost more than its gradients.
void fill_normal(double* numbers, Index count, Rng& source) {
    Rng rng = source;  // in registers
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
    source = rng;
    if (count % 2 == 1) numbers[count - 1] = source.normal();
}

}  // namespace

Phase Hamiltonian::start(Rng& rng) const {
    const Tensor position = density_.start(rng);
    const Coordinates zeros(position.size());
    Phase phase{Coordinates(in<double>(position), in<double>(position) + position.size()), zeros, zeros};
    phase.log_density = density_.value_and_gradient(phase.position, phase.gradient);
    return phase;
}

void Hamiltonian::set_inverse_mass(Coordinates variances) {
    inverse_mass_ = std::move(variances);
    for (std::size_t i = 0; i < root_mass_.size(); ++i) root_mass_[i] = 1 / std::sqrt(inverse_mass_[i]);
}

void Hamiltonian::draw_momentum(Phase& phase, Rng& rng) const {
    double* momentum = phase.momentum.data();
    const double* scale = root_mass_.data();
    const Index size = density_.size();
    fill_normal(momentum, size, rng);
#pragma omp simd
    for (Index i = 0; i < size; ++i) momentum[i] *= scale[i];
}

void Hamiltonian::leapfrog(Phase& phase, double step) const {
    double *position = phase.position.data(), *momentum = phase.momentum.data();
    const double *gradient = phase.gradient.data(), *variance = inverse_mass_.data();
    const std::size_t size = inverse_mass_.size();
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
    const double *first = a.data(), *second = b.data(), *variance = inverse_mass_.data();
    const std::size_t size = inverse_mass_.size();
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (std::size_t i = 0; i < size; ++i) total += first[i] * variance[i] * second[i];
    return total;
}

}  // namespace ebb::detail
