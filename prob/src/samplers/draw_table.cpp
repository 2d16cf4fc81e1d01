#include "samplers/draw_table.hpp"

namespace ebb::detail {

DrawTable::DrawTable(const std::vector<Site>& model_sites, Index chains, Index draws)
    : model_sites_(model_sites), chains_(chains), draws_(draws) {
    const auto is_generated = [](const Site& site) { return site.role == Site::Role::generated; };
    if (std::none_of(model_sites.begin(), model_sites.end(), is_generated)) lay_out({});
}

void DrawTable::keep(Index row, const KeptValues& draw) {
    if (!draw.generated_shapes.empty()) lay_out(draw);
    keep(row, draw.numbers);
}

/// Gives the sites their columns at the first draw, which shows the shapes of those that are generated.
void DrawTable::lay_out(const KeptValues& draw) {
    const std::lock_guard lock(mutex_);
    if (sites_.empty()) {
        std::vector<DrawnSite> sites;
        draw.for_each(model_sites_, [&](const Site& site, const Shape& shape, Index first) {
            sites.push_back({site.label(), shape, first});
        });
        columns_ = sites.back().column + element_count(sites.back().shape);
        values_ = uninitialised({chains_, draws_, columns_}, f64);
        sites_ = std::move(sites);
    }
    auto known = sites_.begin();
    draw.for_each(model_sites_, [&](const Site&, const Shape& shape, Index) {
        if (shape != known->shape) {
            fail("generate: expected site '{}' to have shape {} in every draw, got {}", known->label, known->shape,
                 shape);
        }
        ++known;
    });
}

}  // namespace ebb::detail
