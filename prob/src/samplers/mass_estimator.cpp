#include "samplers/mass_estimator.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/kernels/vectors.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"

namespace ebb::detail {
namespace {

constexpr Index most_dense_coordinates = 4096;

/// The inverse masses are the posterior's variances.
class DiagonalMass final : public MassEstimator {
public:
    explicit DiagonalMass(Hamiltonian& system)
        : system_(system), mean_(system.inverse_mass().size()), squares_(mean_.size()) {}

    Index fewest_draws() const override { return 25; }

    void add(const Phase& draw) override {
        ++count_;
        for (std::size_t i = 0; i < mean_.size(); ++i) {
            const double step = draw.position[i] - mean_[i];
            mean_[i] += step / count_;
            squares_[i] += step * (draw.position[i] - mean_[i]);
        }
    }

    void end_window(Phase&) override {
        Coordinates inverse_mass = system_.inverse_mass();
        for (std::size_t i = 0; i < mean_.size(); ++i) {
            // Five pseudo-draws keep the estimate positive. They follow the last one, so that any scale is reached.
            const double variance = std::exchange(squares_[i], 0) / (count_ - 1);
            inverse_mass[i] = (count_ * variance + 5e-3 * inverse_mass[i]) / (count_ + 5);
            mean_[i] = 0;
        }
        system_.set_inverse_mass(std::move(inverse_mass));
        count_ = 0;
    }

private:
    Hamiltonian& system_;
    Coordinates mean_, squares_;
    double count_ = 0;
};

/// The covariance of vectors that come one at a time, by Welford's update.
class RunningCovariance {
public:
    explicit RunningCovariance(Index size) : mean_(size), step_(size), products_(zeros({size, size}, f64)) {}

    void add(const Coordinates& x) {
        const Index size = std::ssize(x);
        ++count_;
        for (Index i = 0; i < size; ++i) {
            step_[i] = x[i] - mean_[i];
            mean_[i] += step_[i] / count_;
        }
        double* products = products_.mutable_data<double>().data();
        for (Index i = 0; i < size; ++i) {
            tuned<VectorKernels>().mix(1, products + i * size, x[i] - mean_[i], step_.data(), size);
        }
    }

    double count() const { return count_; }
    Tensor covariance() const { return products_ / (count_ - 1); }

private:
    Coordinates mean_, step_;
    Tensor products_;
    double count_ = 0;
};

/// The inverse mass matrix M solves M G M = X, for the covariances X of the draws and G of their gradients. For a
/// Gaussian that is its covariance exactly, even from draws that have seen only a corner of it, where X alone would
/// keep the chain in that corner.
class DenseMass final : public MassEstimator {
public:
    DenseMass(Hamiltonian& system, Index size) : system_(system), size_(size), draws_(size), gradients_(size) {}

    Index fewest_draws() const override { return 7; }

    void add(const Phase& draw) override {
        draws_.add(draw.position);
        gradients_.add(draw.gradient);
    }

    void end_window(Phase& current) override {
        try {
            if (Tensor found = directions(); all_true(isfinite(found))) system_.set_basis(std::move(found), current);
        } catch (const MatrixError&) {
            // The chain has not moved, or its numbers overflow. It keeps the masses that it has.
        }
        draws_ = gradients_ = RunningCovariance(size_);
    }

private:
    /// A matrix D with D^T D = M.
    Tensor directions() const {
        const Tensor x = draws_.covariance();
        Tensor g = gradients_.covariance();
        if (const Tensor& old = system_.directions(); old.size() != 0) g = solve(old, transpose(solve(old, g)));
        // A gradient that has all but stood still tells nothing, and is taken to be a Gaussian's.
        g += diag(where(diag(g) * diag(x) > 1e-6, 0, 1 / diag(x)));

        // In units that solve the diagonals alone, a ridge leaves at one whatever the draws are too few to tell.
        const Tensor unit = sqrt(sqrt(diag(x)) / sqrt(diag(g))), units = outer(unit, unit);
        const double scarcity = static_cast<double>(size_) / draws_.count();
        const Tensor ridge = (1e-6 + 0.1 * scarcity * scarcity) * eye(size_, f64);

        // With G = C C^T, M = C^-T (C^T X C)^(1/2) C^-1.
        const Tensor c = cholesky(g * units + ridge);
        const Eigensystem inner = eigh(product(c, matmul(x / units + ridge, c), {.a = true}));
        return transpose(solve_triangular(c, inner.vectors * sqrt(sqrt(inner.values)), {.transposed = true})) * unit;
    }

    Hamiltonian& system_;
    Index size_;
    RunningCovariance draws_, gradients_;
};

}  // namespace

std::unique_ptr<MassEstimator> make_mass_estimator(Metric metric, Hamiltonian& system) {
    if (metric == Metric::diagonal) return std::make_unique<DiagonalMass>(system);
    const Index size = std::ssize(system.inverse_mass());
    if (size > most_dense_coordinates) {
        fail("Nuts: expected at most {} latent numbers for a dense metric, got {}", most_dense_coordinates, size);
    }
    return std::make_unique<DenseMass>(system, size);
}

}  // namespace ebb::detail
