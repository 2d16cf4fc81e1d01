#pragma once

#include "ebb/prob/draws.hpp"
#include "ebb/prob/log_density.hpp"

namespace ebb {

/// Hamiltonian Monte Carlo with unit masses and a fixed trajectory. Nothing adapts.
struct Hmc {
    double step_size = 0.1;
    int steps = 10;
};

/// The form of a mass matrix.
enum class Metric {
    diagonal,  ///< It undoes the posterior's scales.
    dense,     ///< It undoes its correlations too, for up to 4,096 numbers. A step costs the square of their count.
};

/// The No-U-Turn sampler, multinomial. Warm-up adapts its step size and its mass matrix.
struct Nuts {
    double target_acceptance = 0.8;  ///< Higher gives smaller steps, and fewer divergences.
    int max_depth = 10;              ///< A trajectory has fewer than 2^max_depth steps.
    Metric metric = Metric::diagonal;
};

/// A Gaussian at the mode of the unconstrained density, with the Hessian there, for up to 4,096 numbers.
struct LaplaceApproximation {
    int starts = 4;                 ///< As for `find_mode`.
    Index max_iterations = 10'000;  ///< Of each search.
};

/// The Gaussian over the unconstrained numbers with the highest evidence lower bound. The bound is estimated at fixed
/// random points, so L-BFGS maximises it, and there is no step size to tune.
struct Variational {
    bool full_rank = false;  ///< Whether it has correlations, for up to 512 numbers, or is mean-field.
    Index points = 128;      ///< Each costs a gradient in each iteration. Full rank takes at least 4 for each number.
    int starts = 4;          ///< The best of this many rough fits is refined.
    Index max_iterations = 1000;
};

struct SampleOptions {
    Index draws = 1000;   ///< Kept, of each chain.
    Index warmup = 1000;  ///< Run first, and dropped.
    int chains = 4;
    /// The same seed gives the same draws, on any number of threads. Without one, it is drawn from `default_rng()`.
    std::optional<std::uint64_t> seed{};
    SiteValues start{};    ///< Values to start some sites at; see `LogDensity::start`.
    bool progress = true;  ///< On standard error, once a run has lasted a moment.
};

/// Draws from the posterior of `model`, with up to `thread_count()` chains at a time. Whatever a chain throws ends the
/// others and reaches the caller. Divergences are logged as a warning, and so is a chain that crawls in warm-up.
Draws sample(Model model, const Nuts& sampler, const SampleOptions& options = {});
Draws sample(Model model, const Hmc& sampler, const SampleOptions& options = {});

/// Independent draws from an approximation, less any that the model rejects. There is no warm-up. `Draws::pareto_k`
/// says how good it is, and a poor one is logged as a warning. The first throws unless it finds a smooth peak.
Draws sample(Model model, const LaplaceApproximation& sampler, const SampleOptions& options = {});
Draws sample(Model model, const Variational& sampler, const SampleOptions& options = {});

/// Runs `model`, which may hold new data, at each of the `draws`: its latent sites take the values of the same names,
/// and what it records and generates is made anew, from `default_rng()`. What it observes has no effect.
/// Throws for a latent site that the draws lack, or hold in another shape, and if the model rejects a draw.
Draws predict(const Model& model, const Draws& draws);

}  // namespace ebb
