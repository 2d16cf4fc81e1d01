#pragma once

#include <set>

#include "ebb/prob/log_density.hpp"

namespace ebb::detail {

/// A run of a model that does more than sum its terms. Each of its jobs is off until its member is set.
class Survey {
public:
    /// Runs the model at `position`. Returns the log-density, or nothing if it met an invalid parameter.
    std::optional<double> run(const LogDensity& density, const Tensor& position);

    /// The site that a run has come to, in the course of finding the sites.
    void add_site(const SiteName& name, Site::Role role, const Support& support, const Shape& shape);

    /// A latent site's value, from `given` or from `rng`. It is added to `chosen`.
    Constrained<Tensor> choose(const Site& site, const Support& support, bool linked);

    void keep(const Real& x) {
        if (row != nullptr) *row++ = value(x);
    }
    void keep(const Tensor& x);

    static const std::vector<Site>& sites_of(const LogDensity& density) { return density.sites_; }

    std::vector<Site>* found = nullptr;  ///< Finds the sites, instead of checking them.
    Rng* rng = nullptr;                  ///< Chooses the position, instead of reading it.
    const SiteValues* given = nullptr;
    double* row = nullptr;  ///< Writes the latent and recorded values, one after another.

    std::vector<double> chosen;
    std::string fault;  ///< What first kept the density from being finite.
    Index observations = 0, added_terms = 0;
    bool observation_is_named = false;

private:
    std::set<std::string> labels_;
};

/// Where in a model a run is, having passed the sites from `first` to `next`: "after site 'x'".
std::string place(const Site* first, const Site* next);

}  // namespace ebb::detail
