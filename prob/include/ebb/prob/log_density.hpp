#pragma once

#include <functional>
#include <map>

#include "ebb/core/gradient.hpp"
#include "ebb/core/random.hpp"
#include "ebb/prob/trace.hpp"

namespace ebb {

/// A probabilistic model: a function that declares its unknowns and its observations on a `Trace`.
using Model = std::function<void(Trace&)>;

/// Values of sites, by names such as "sigma" and "x[2]".
using SiteValues = std::map<std::string, Argument>;

struct LogDensityOptions {
    /// Whether a position holds unconstrained numbers, or the sites' own values.
    bool linked = true;
    /// Whether to take gradients by forward mode, which costs a pass for each coordinate.
    bool forward = false;
    /// Values for some latent sites, at which to find the sites and to start.
    SiteValues start{};
    /// Whether a linked density has the log-Jacobian. Samplers need it. Without it, the peak is the model's own mode.
    bool jacobian = true;
};

/// A model's joint log-density as a function of one flat f64 vector, the position: its latent sites, in order.
/// It may be used from several threads at once. Where the model meets an `InvalidParameter`, a `MatrixError` or a
/// `SolverError`, the density is -inf and the gradient zero.
class LogDensity {
public:
    /// Runs the model to find its sites. Throws for a repeated name, or if it meets an invalid parameter everywhere.
    explicit LogDensity(Model model, LogDensityOptions options = {});

    /// The length of a position.
    Index size() const { return size_; }

    /// The log-density, differentiable to any order. Throws, naming the site, if the model's sites have changed.
    Real operator()(const Tensor& position) const;

    ValueAndGradient<Tensor> value_and_gradient(const Tensor& position) const;

    /// The same on the caller's buffers, each of `size()` elements.
    double value_and_gradient(std::span<const double> position, std::span<double> gradient) const;

    /// The latent, recorded and generated values at a position, as constant f64 tensors.
    std::map<std::string, Tensor> values(const Tensor& position) const;

    /// A position with a finite density and gradient. Sites without a given start get unconstrained numbers drawn from
    /// (-2, 2), up to 100 times; then it throws an error that names the site at fault.
    Tensor start(Rng& rng = default_rng()) const;

private:
    friend class detail::Survey;

    void require_position(const Tensor& position) const;

    Model model_;
    LogDensityOptions options_;
    std::vector<detail::Site> sites_;
    Index size_ = 0;
};

/// The model's log-density, as a function of one unconstrained vector.
inline LogDensity log_density(Model model, LogDensityOptions options = {}) {
    return LogDensity(std::move(model), options);
}

}  // namespace ebb
