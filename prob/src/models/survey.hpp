#pragma once

#include <set>

#include "ebb/prob/log_density.hpp"

namespace ebb::detail {

/// The values of a model's latent, recorded and generated sites at one position.
struct KeptValues {
    /// Calls `visit(site, shape, first)` for each of those among `sites`, where `first` is its place in `numbers`.
    void for_each(const std::vector<Site>& sites, FunctionRef<void(const Site&, const Shape&, Index)> visit) const;

    std::vector<double> numbers;
    std::vector<Shape> generated_shapes;
};

/// A run of a model that does more than sum its terms. Each of its jobs is off until its member is set.
class Survey {
public:
    /// Runs the model at `position`. Returns the log-density, or nothing if it met an invalid parameter.
    std::optional<double> run(const Model& model, const std::vector<Site>& sites, const LogDensityOptions& options,
                              const Tensor& position);
    std::optional<double> run(const LogDensity& density, const Tensor& position) {
        return run(density.model_, density.sites_, density.options_, position);
    }

    /// The site that a run has come to, in the course of finding the sites.
    void add_site(const SiteName& name, Site::Role role, const Support& support, const Shape& shape);

    bool chooses() const { return rng != nullptr || stored; }

    /// A latent site's value: the `stored` one, or else from `given` or from `rng`, and then added to `chosen`.
    Constrained<Tensor> choose(const Site& site, const Support& support, bool linked);

    void keep(const Real& x) {
        if (kept != nullptr) kept->numbers.push_back(value(x));
    }
    void keep(const Tensor& x);

    static const std::vector<Site>& sites_of(const LogDensity& density) { return density.sites_; }

    std::vector<Site>* found = nullptr;  ///< Finds the sites, instead of checking them.
    Rng* rng = nullptr;                  ///< Chooses the position, instead of reading it.
    const SiteValues* given = nullptr;
    std::function<Tensor(const Site&)> stored;  ///< Gives the latent sites' values, instead of the position.
    KeptValues* kept = nullptr;                 ///< Runs what the model generates, and appends the values.

    std::vector<double> chosen;
    std::string fault;      ///< What first kept the density from being finite.
    std::string rejection;  ///< The error that ended the run, if one did.
    Index observations = 0, added_terms = 0;
    bool observation_is_named = false;

private:
    std::set<std::string> labels_;
};

/// The seed that was given, or else one from the default generator.
inline std::uint64_t seed_from(const std::optional<std::uint64_t>& given) { return given ? *given : default_rng()(); }

/// Throws unless a site of this shape leaves room for the axes of chains and draws.
void require_drawable(std::string_view label, const Shape& shape);

/// Where in a model a run is, having passed the sites from `first` to `next`: "after site 'x'".
std::string place(const Site* first, const Site* next);

}  // namespace ebb::detail
