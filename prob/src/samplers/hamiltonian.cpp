#include "samplers/hamiltonian.hpp"

#include "ebb/core/detail/kernels/vectors.hpp"
#include "kernels/particle.hpp"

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
    tuned<ParticleKernels>().normals_from_disc(first, second, pairs);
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

void Hamiltonian::set_basis(Tensor directions, Phase& phase) {
    directions_ = std::move(directions);
    evaluate(phase);
}

void Hamiltonian::draw_momentum(Phase& phase, Rng& rng) const {
    fill_normal(phase.momentum.data(), density_.size(), rng);
    for (std::size_t i = 0; i < root_mass_.size(); ++i) phase.momentum[i] *= root_mass_[i];
}

void Hamiltonian::leapfrog(Phase& phase, double step) {
    const Index size = density_.size();
    const auto mix = tuned<VectorKernels>().mix;
    if (has_basis()) {
        mix(1, phase.momentum.data(), 0.5 * step, phase.gradient.data(), size);
        for (Index i = 0; i < size; ++i) {
            mix(1, phase.position.data(), step * phase.momentum[i], in<double>(directions_) + i * size, size);
        }
    } else {
        tuned<ParticleKernels>().kick_and_drift(step, phase.gradient.data(), inverse_mass_.data(), size,
                                                phase.momentum.data(), phase.position.data());
    }
    evaluate(phase);
    mix(1, phase.momentum.data(), 0.5 * step, phase.gradient.data(), size);
}

void Hamiltonian::evaluate(Phase& phase) {
    phase.log_density = density_.value_and_gradient(phase.position, has_basis() ? plain_gradient_ : phase.gradient);
    if (!has_basis()) return;
    const Index size = density_.size();
    for (Index i = 0; i < size; ++i) {
        phase.gradient[i] =
            tuned<VectorKernels>().dot(in<double>(directions_) + i * size, plain_gradient_.data(), size);
    }
}

double Hamiltonian::energy(const Phase& phase) const {
    const double total = 0.5 * inner(phase.momentum, phase.momentum) - phase.log_density;
    return std::isfinite(total) ? total : infinity;
}

double Hamiltonian::inner(const Coordinates& a, const Coordinates& b) const {
    return tuned<ParticleKernels>().inner(a.data(), inverse_mass_.data(), b.data(), std::ssize(a));
}

}  // namespace ebb::detail
