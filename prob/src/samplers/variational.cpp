// The evidence lower bound of a Gaussian is its entropy plus the mean log-density of its draws. With the noise behind
// those draws held fixed, that is an ordinary smooth function. The noise has exactly a standard normal's mean and, if
// there is enough of it, covariance, so a Gaussian posterior is fitted without error.

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/linalg.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/matmul.hpp"
#include "models/peak.hpp"
#include "samplers/gaussian.hpp"
#include "samplers/kernels.hpp"

namespace ebb::detail {
namespace {

/// [2 pairs, n], in opposite pairs.
Tensor balanced_noise(Index pairs, Index n, Rng& rng) {
    const Tensor raw = randn({pairs, n}, f64, rng);
    const Tensor half = std::sqrt(static_cast<double>(pairs)) * (pairs >= n ? qr(raw).q : normalize(raw, {.axis = 0}));
    return concat({half, -half});
}

/// A Gaussian, and its bound up to a constant.
struct Fit {
    Gaussian gaussian;
    double bound = -infinity;
};

/// The bound as a function of a change to a Gaussian. The change is measured in that Gaussian's own scales, which
/// keeps the search well conditioned. It holds the shift, the logarithms of the stretches, and at full rank the shear.
class LowerBound {
public:
    LowerBound(const LogDensity& density, const Tensor& noise, Gaussian base)
        : density_(density), noise_(noise), base_(std::move(base)), n_(density.size()) {}

    Index size() const { return 2 * n_ + (is_full() ? n_ * n_ : 0); }

    Gaussian changed(const Tensor& change) const {
        const Tensor mean = base_.points(segment(change, 0, {n_})), stretch = exp(segment(change, n_, {n_}));
        if (!is_full()) return {mean, base_.scale * stretch};
        return {mean, matmul(base_.scale, diag(stretch) + tril(segment(change, 2 * n_, {n_, n_}), -1))};
    }

    /// The negative of the bound, for a minimiser.
    void operator()(lbfgs::Point& point) const {
        const Tensor change = from_coordinates(point.x);
        const auto moved = pullback([&](const Tensor& by) { return changed(by).points(noise_); }, change);
        Tensor derivatives = zeros(noise_.shape(), f64);
        const std::span<const double> positions = moved.first.data<double>();
        const std::span<double> gradients = derivatives.mutable_data<double>();
        double total = 0;
        for (Index first = 0; first < noise_.size() && std::isfinite(total); first += n_) {
            total += density_.value_and_gradient(positions.subspan(first, n_), gradients.subspan(first, n_));
        }
        const auto count = static_cast<double>(noise_.shape(0));
        const Real entropy = sum(log(is_full() ? diag(base_.scale) : base_.scale)) + sum(segment(change, n_, {n_}));
        point.value = -total / count - value(entropy);
        point.gradient = to_coordinates(moved.second(derivatives / -count));
        for (Index i = n_; i < 2 * n_; ++i) point.gradient[i] -= 1;
    }

private:
    bool is_full() const { return base_.scale.rank() == 2; }

    const LogDensity& density_;
    const Tensor& noise_;
    Gaussian base_;
    Index n_;
};

/// Climbs in ever longer rounds, each measured in the scales that the last one found, until one gains nothing.
/// The bound is -inf if the model rejects points however close they are to the mean.
Fit raise_bound(const LogDensity& density, const Tensor& noise, const Gaussian& start, Index max_iterations) {
    constexpr double least_gain = 1e-3;
    constexpr int max_shrinks = 40;
    Fit fit{start};
    int shrinks = 0;
    for (Index round = 20, left = max_iterations; left > 0;) {
        const LowerBound bound(density, noise, fit.gaussian);
        lbfgs::Point best{lbfgs::Vector(bound.size())};
        bound(best);
        if (!best.is_finite()) {
            if (++shrinks > max_shrinks) return {start};
            fit.gaussian.scale = 0.5 * fit.gaussian.scale;
            continue;
        }
        const double before = best.value;
        const lbfgs::Settings settings{std::min(round, left), 20, 1e-4};
        const lbfgs::Outcome outcome = lbfgs::descend(bound, best, settings);
        fit = {bound.changed(from_coordinates(best.x)), -best.value};
        if (before - best.value < least_gain) break;
        left -= outcome.iterations;
        round = std::min(2 * round, max_iterations);
    }
    return fit;
}

Gaussian fit_variational(const Variational& settings, const LogDensity& density, Rng& rng) {
    constexpr Index rough_pairs = 4, rough_iterations = 300;
    const Index n = density.size();
    if (settings.full_rank) require_within("Variational", "a count of latent numbers, at full rank,", n, 1, 512);

    const Tensor few = balanced_noise(rough_pairs, n, rng);
    Fit best;
    for (int search = 0; search < settings.starts; ++search) {
        Fit fit = raise_bound(density, few, {density.start(rng), full({n}, 0.1, f64)}, rough_iterations);
        if (search == 0 || fit.bound > best.bound) best = std::move(fit);
    }
    if (settings.full_rank) best.gaussian.scale = diag(best.gaussian.scale);
    const Index pairs = std::max((settings.points + 1) / 2, settings.full_rank ? 2 * n : 1);
    best = raise_bound(density, balanced_noise(pairs, n, rng), best.gaussian, settings.max_iterations);
    if (!std::isfinite(best.bound) || !(max(abs(best.gaussian.scale)) < 1e150)) {
        fail(
            "Variational: found no Gaussian that fits: the posterior may be improper, or have no width; give every "
            "site a proper prior, or use Nuts");
    }
    return best.gaussian;
}

}  // namespace
}  // namespace ebb::detail

namespace ebb {

Draws sample(Model model, const Variational& sampler, const SampleOptions& options) {
    detail::require_within("Variational", "points", sampler.points, 2, 1 << 20);
    detail::require_at_least("Variational", "starts", sampler.starts, 1);
    detail::require_at_least("Variational", "max_iterations", sampler.max_iterations, 1);
    const auto fit = [&](const LogDensity& density, Rng& rng) {
        return detail::fit_variational(sampler, density, rng);
    };
    return detail::sample_gaussian(std::move(model), options, fit);
}

}  // namespace ebb
