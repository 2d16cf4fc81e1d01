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

struct SampleOptions {
    Index draws = 1000;   ///< Kept, of each chain.
    Index warmup = 1000;  ///< Run first, and dropped.
    int chains = 4;
    /// The same seed gives the same draws, on any number of threads. Without one, it is drawn from `default_rng()`.
    std::optional<std::uint64_t> seed{};
    SiteValues start{};      ///< Values to start some sites at; see `LogDensity::start`.
    bool progress = true;    ///< On standard error, once a run has lasted a moment.
};

/// Draws from the posterior of `model`, with up to `thread_count()` chains at a time. Whatever a chain throws ends the
/// others and reaches the caller. Divergences are logged as a warning, and so is a chain that crawls in warm-up.
Draws sample(Model model, const Nuts& sampler, const SampleOptions& options = {});
Draws sample(Model model, const Hmc& sampler, const SampleOptions& options = {});

}  // namespace ebb
