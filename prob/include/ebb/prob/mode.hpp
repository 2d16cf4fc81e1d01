#pragma once

#include "ebb/prob/log_density.hpp"

namespace ebb {

struct ModeOptions {
    int starts = 4;                 ///< A search finds a local peak, so the highest of this many is kept.
    Index max_iterations = 10'000;  ///< Of each search.
    /// Fixes the starts. Without one, it is drawn from `default_rng()`.
    std::optional<std::uint64_t> seed{};
    SiteValues start{};  ///< Values to start some sites at; see `LogDensity::start`.
};

/// What `find_mode` found.
struct ModeResult {
    std::map<std::string, Tensor> values;  ///< Of the latent, recorded and generated sites, in f64.
    double log_density;                    ///< The sum of the model's terms there.
    /// False if no search found a peak: the density has no bound, or it rises up to a kink or to positions that the
    /// model rejects, or the iterations ran out. The values are then the highest point that was reached.
    bool converged;
};

/// The values of the latent sites at which the model's density is highest, by L-BFGS. There is no Jacobian, so it does
/// not depend on the links, and under flat priors it is the maximum of the likelihood. A mode on the edge of a site's
/// support is approached, not reached. Throws if no start has a finite density.
ModeResult find_mode(Model model, const ModeOptions& options = {});

}  // namespace ebb
