#include "ebb/core/indexing.hpp"
#include "ebb/prob/sample.hpp"
#include "samplers/draw_table.hpp"

namespace ebb {

Draws predict(const Model& model, const Draws& draws) {
    using detail::DrawnSite, detail::fail, detail::Site;
    if (!model) fail("predict: expected a model, got an empty function");
    const Index chains = draws.values_.shape(0), length = draws.values_.shape(1), width = draws.values_.shape(2);
    std::map<std::string, const DrawnSite*> drawn;
    for (const DrawnSite& site : draws.sites_) drawn[site.label] = &site;

    std::vector<Site> sites;
    const auto run = [&](Index row, detail::Survey& survey) {
        survey.stored = [&](const Site& site) {
            const auto found = drawn.find(site.label());
            if (found == drawn.end()) {
                fail("predict: the draws have no site '{}'; to draw a new value from its prior, use generate",
                     site.label());
            }
            if (found->second->shape != site.shape) {
                fail("predict: expected site '{}' to have shape {}, as in the draws, got {}", site.label(),
                     found->second->shape, site.shape);
            }
            return detail::segment(draws.values_, row * width + found->second->column, site.shape);
        };
        // Only an error is reported. A density that is not finite is none: the new data may be placeholders.
        if (survey.run(model, sites, {.linked = false}, {})) return;
        fail("predict: the model rejects draw {} of chain {}: {}", row % length, row / length, survey.rejection);
    };

    detail::Survey first;
    first.found = &sites;
    run(0, first);
    if (std::all_of(sites.begin(), sites.end(), [](const Site& site) { return site.role == Site::Role::observed; })) {
        fail("predict: expected a model that samples, records or generates something, got one that does not");
    }
    detail::DrawTable table(sites, chains, length);
    for (Index row = 0; row < chains * length; ++row) {
        detail::KeptValues kept;
        detail::Survey survey;
        survey.kept = &kept;
        run(row, survey);
        table.keep(row, kept);
    }
    return {table.sites(), table.values(), draws.statistics_, draws.depth_limit_, draws.warmup_, draws.pareto_k_};
}

}  // namespace ebb
