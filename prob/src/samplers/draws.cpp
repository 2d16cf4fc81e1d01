#include "ebb/prob/draws.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>
#include <set>

#include "ebb/core/indexing.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "samplers/drawn_sites.hpp"
#include "samplers/pareto.hpp"

namespace ebb {
namespace {

using detail::DrawnArray, detail::DrawnSite, detail::fail, detail::positions_in, detail::SiteFamily, detail::SiteLabel;

[[noreturn]] void no_such_site(const char* owner, const std::vector<DrawnSite>& sites, std::string_view name) {
    std::set<std::string> stems;
    for (const DrawnSite& site : sites) stems.insert(SiteLabel(site.label).stem);
    fail("{}: no site is named '{}'; there are {}", owner, name, fmt::format("{}", fmt::join(stems, ", ")));
}

/// The site that `name` is, or the indexed sites whose stem it is, or the one element that it is.
std::vector<DrawnSite> sites_named(const std::vector<DrawnSite>& sites, const std::string& name) {
    const auto labelled = [&](const std::string& label) {
        return std::find_if(sites.begin(), sites.end(), [&](const DrawnSite& site) { return site.label == label; });
    };
    if (const auto site = labelled(name); site != sites.end()) return {*site};
    std::vector<DrawnSite> members;
    std::copy_if(sites.begin(), sites.end(), std::back_inserter(members),
                 [&](const DrawnSite& site) { return SiteLabel(site.label).stem == name; });
    if (!members.empty()) return members;

    const SiteLabel element(name);
    const auto site = labelled(element.stem);
    if (site == sites.end()) no_such_site("summary", sites, name);
    if (!std::equal(element.indices.begin(), element.indices.end(), site->shape.begin(), site->shape.end(),
                    std::less{})) {
        fail("summary: expected an element of '{}', whose shape is {}, got '{}'", site->label, site->shape, name);
    }
    Index offset = 0;
    for (int axis = 0; axis < site->shape.rank(); ++axis) offset = offset * site->shape[axis] + element.indices[axis];
    return {{name, {}, site->column + offset}};
}

DrawnArray indexed_sites(const std::vector<DrawnSite>& sites, std::string_view stem) {
    SiteFamily members;
    for (const DrawnSite& site : sites) {
        if (SiteLabel label(site.label); label.stem == stem) members.emplace(std::move(label.indices), &site);
    }
    if (members.empty()) no_such_site("draws", sites, stem);
    if (std::optional<DrawnArray> array = as_array(members)) return std::move(*array);
    fail("draws: the sites '{}[...]' have gaps in their indices or differ in shape; ask for one, such as '{}'", stem,
         members.begin()->second->label);
}

/// Warns of the rows for which `is_bad` holds, naming the first few.
void warn_of(Summary& summary, std::string_view problem, std::string_view advice, const auto& is_bad) {
    constexpr std::size_t most = 4;
    std::vector<std::string_view> names;
    for (const Estimate& row : summary.rows) {
        if (is_bad(row)) names.push_back(row.name);
    }
    if (names.empty()) return;
    const std::string more = names.size() > most ? fmt::format(" and {} more", names.size() - most) : "";
    names.resize(std::min(names.size(), most));
    summary.warnings.push_back(fmt::format("{} for {}{}: {}", problem, fmt::join(names, ", "), more, advice));
}

/// A figure of the table, or a dash for one that is not known.
std::string figure(fmt::format_string<double&> format, double x) {
    return std::isnan(x) ? "-" : fmt::format(format, x);
}

}  // namespace

Draws::Draws(std::vector<DrawnSite> sites, Tensor values, SamplerStatistics statistics, int depth_limit, Index warmup,
             std::optional<double> pareto_k)
    : sites_(std::move(sites)),
      values_(std::move(values)),
      statistics_(std::move(statistics)),
      depth_limit_(depth_limit),
      warmup_(warmup),
      pareto_k_(pareto_k) {}

Tensor Draws::operator[](std::string_view name) const {
    const auto shaped = [&](Tensor columns, const Shape& each) {
        Shape shape{values_.shape(0), values_.shape(1)};
        for (const Index length : each) shape.push_back(length);
        return reshape(std::move(columns), shape);
    };
    for (const DrawnSite& site : sites_) {
        if (site.label != name) continue;
        return shaped(slice(values_, 2, site.column, site.column + detail::element_count(site.shape)), site.shape);
    }
    const auto [columns, shape] = indexed_sites(sites_, name);
    return shaped(gather(values_, columns, 2), shape);
}

std::vector<std::string> Draws::names() const {
    std::vector<std::string> labels(sites_.size());
    std::transform(sites_.begin(), sites_.end(), labels.begin(), [](const DrawnSite& site) { return site.label; });
    return labels;
}

Index Draws::divergences() const { return static_cast<Index>(value(sum(statistics_.divergent))); }

Summary Draws::summary() const { return summary_of(sites_); }

Summary Draws::summary(const std::vector<std::string>& names) const {
    std::vector<DrawnSite> chosen;
    for (const std::string& name : names) {
        for (DrawnSite& site : sites_named(sites_, name)) chosen.push_back(std::move(site));
    }
    return summary_of(chosen);
}

Summary Draws::summary_of(const std::vector<DrawnSite>& sites) const {
    Summary result{.rows = {}, .divergences = divergences(), .warnings = {}, .pareto_k = pareto_k()};
    for (const DrawnSite& site : sites) {
        Index column = site.column;
        for (const std::vector<Index>& position : positions_in(site.shape)) {
            result.rows.push_back(estimate(squeeze(slice(values_, 2, column, column + 1), 2)));
            result.rows.back().name =
                position.empty() ? site.label : fmt::format("{}[{}]", site.label, fmt::join(position, ","));
            ++column;
        }
    }

    const Index total = statistics_.divergent.size(), enough = 100 * values_.shape(0);
    if (const auto doubt = pareto_k_ ? detail::doubt_of_approximation(*pareto_k_, total) : std::nullopt) {
        result.warnings.push_back(*doubt);
    }
    if (result.divergences > 0) {
        result.warnings.push_back(fmt::format("{} of {} draws were divergent: take smaller steps, or reparameterise",
                                              result.divergences, total));
    }
    if (min(mean(statistics_.acceptance, 1)) < 0.05) {
        result.warnings.emplace_back("a chain accepted almost no proposal: take smaller steps");
    }
    const double deep = depth_limit_ > 0 ? value(sum(statistics_.tree_depth >= depth_limit_)) : 0;
    if (deep > 0) {
        result.warnings.push_back(fmt::format("{} of {} trees reached the depth limit of {}, which slows exploration",
                                              deep, total, depth_limit_));
    }
    warn_of(result, "draws are not finite", "check what the model records",
            [](const Estimate& row) { return std::isnan(row.mean); });
    if (pareto_k_) return result;  // Independent draws have no chains to disagree, or to mix slowly.
    warn_of(result, "R-hat is above 1.01", "the chains disagree", [](const Estimate& row) { return row.r_hat > 1.01; });
    warn_of(result, fmt::format("the effective sample size is under {}", enough), "draw more",
            [&](const Estimate& row) {
                const bool varies = row.deviation != 0 && !std::isnan(row.mean);
                return varies && !(std::fmin(row.ess_bulk, row.ess_tail) >= static_cast<double>(enough));
            });
    return result;
}

const Estimate& Summary::operator[](std::string_view name) const {
    const auto found = std::find_if(rows.begin(), rows.end(), [&](const Estimate& row) { return row.name == name; });
    if (found == rows.end()) fail("summary: no row is named '{}'", name);
    return *found;
}

std::string to_string(const Summary& summary) {
    std::size_t width = 0;
    for (const Estimate& row : summary.rows) width = std::max(width, row.name.size());
    const auto line = [&](std::string_view name, const auto&... cells) {
        return fmt::format("{:{}} {:>10} {:>10} {:>10} {:>10} {:>10} {:>9} {:>8} {:>8} {:>6}", name, width, cells...);
    };
    std::string text = line("", "mean", "deviation", "5%", "50%", "95%", "mcse", "ess_bulk", "ess_tail", "r_hat");
    for (const Estimate& row : summary.rows) {
        text +=
            '\n' + line(row.name, figure("{:.4g}", row.mean), figure("{:.4g}", row.deviation), figure("{:.4g}", row.q5),
                        figure("{:.4g}", row.median), figure("{:.4g}", row.q95), figure("{:.2g}", row.mcse),
                        figure("{:.0f}", row.ess_bulk), figure("{:.0f}", row.ess_tail), figure("{:.3f}", row.r_hat));
    }
    text += std::isnan(summary.pareto_k) ? fmt::format("\ndivergences: {}", summary.divergences)
                                         : fmt::format("\nPareto k: {:.2f}", summary.pareto_k);
    for (const std::string& warning : summary.warnings) text += "\nwarning: " + warning;
    return text;
}

std::ostream& operator<<(std::ostream& stream, const Summary& summary) { return stream << to_string(summary); }

}  // namespace ebb
