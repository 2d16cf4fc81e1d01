#include "ebb/prob/draws.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "ebb/core/indexing.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {
namespace {

using detail::DrawnSite, detail::fail, detail::in;
using Indices = std::vector<Index>;

/// "x[2,0]" as "x" and {2, 0}. Any other text is all stem.
struct Label {
    explicit Label(std::string_view text) : stem(text) {
        const std::size_t open = text.rfind('[');
        if (open == std::string_view::npos || open == 0 || text.back() != ']') return;
        const char *next = &text[open], *close = &text.back();
        Indices parsed;
        while (next != close) {
            std::uint32_t index = 0;
            const std::from_chars_result read = std::from_chars(next + 1, close, index);
            if (read.ec != std::errc{} || (read.ptr != close && *read.ptr != ',')) return;
            parsed.push_back(index);
            next = read.ptr;
        }
        stem = text.substr(0, open);
        indices = std::move(parsed);
    }

    std::string stem;
    Indices indices;
};

/// The position of each element of `shape`, in row-major order.
std::vector<Indices> positions_in(const Shape& shape) {
    std::vector<Indices> all(detail::element_count(shape), Indices(shape.size()));
    for (Index flat = 0; flat < std::ssize(all); ++flat) {
        Index rest = flat;
        for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--]) all[flat][axis] = rest % shape[axis];
    }
    return all;
}

/// The columns of the indexed sites called `stem`, in row-major order, and the shape that they make.
std::pair<Indices, Shape> indexed_columns(const std::vector<DrawnSite>& sites, std::string_view stem) {
    std::map<Indices, const DrawnSite*> members;
    for (const DrawnSite& site : sites) {
        if (Label label(site.label); label.stem == stem) members.emplace(std::move(label.indices), &site);
    }
    if (members.empty()) {
        std::set<std::string> stems;
        for (const DrawnSite& site : sites) stems.insert(Label(site.label).stem);
        fail("draws: no site is named '{}'; there are {}", stem, fmt::format("{}", fmt::join(stems, ", ")));
    }
    Shape shape;
    for (const Index last : members.rbegin()->first) shape.push_back(last + 1);
    const Shape& each = members.begin()->second->shape;
    const auto fits = [&](const Indices& position, const auto& member) {
        return position == member.first && member.second->shape == each;
    };
    const bool full = detail::element_count(shape) == std::ssize(members);
    const std::vector<Indices> grid = full ? positions_in(shape) : std::vector<Indices>{};
    if (!full || !std::equal(grid.begin(), grid.end(), members.begin(), fits)) {
        fail("draws: the sites '{}[...]' have gaps in their indices or differ in shape; ask for one, such as '{}'",
             stem, members.begin()->second->label);
    }
    Indices columns;
    for (const auto& member : members) {
        for (Index i = 0; i < detail::element_count(each); ++i) columns.push_back(member.second->column + i);
    }
    for (const Index length : each) shape.push_back(length);
    return {columns, shape};
}

/// CmdStan's names, as in "w.1.3", counting from one. Its readers split at commas and dots and know no quoting, and a
/// spreadsheet would run a name such as "=1+1", so whatever is no letter or digit becomes an underscore.
std::vector<std::string> csv_names(const std::vector<DrawnSite>& sites) {
    std::map<std::string, std::string> plain_stems;
    std::set<std::string> taken;
    std::vector<std::string> names;
    for (const DrawnSite& site : sites) {
        const Label label(site.label);
        // Sites with one stem and different ranks cannot be one array.
        std::string& plain = plain_stems[fmt::format("{} {}", label.indices.size(), label.stem)];
        if (plain.empty()) {
            plain = label.stem;
            const auto is_odd = [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; };
            std::replace_if(plain.begin(), plain.end(), is_odd, '_');
            // Two underscores at the end mark the sampler's own columns.
            while (plain.ends_with("__") || !taken.insert(plain).second) plain += "_2";
        }
        for (const Indices& position : positions_in(site.shape)) {
            std::string& name = names.emplace_back(plain);
            for (const Index index : label.indices) name += fmt::format(".{}", index + 1);
            for (const Index index : position) name += fmt::format(".{}", index + 1);
        }
    }
    return names;
}

/// Writes beside `path` and then renames, so that a failure leaves an older file whole.
void write_file(const std::string& path, const auto& write) {
    const std::string partial = path + ".partial";
    std::ofstream file(partial, std::ios::binary);
    if (file) write(file);
    if (file) file.close();
    std::error_code error(file ? 0 : errno == 0 ? EIO : errno, std::generic_category());
    if (!error) std::filesystem::rename(partial, path, error);
    if (!error) return;
    std::error_code ignored;
    std::filesystem::remove(partial, ignored);
    fail("save_csv: cannot write {}: {}", path, error.message());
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

}  // namespace

Draws::Draws(std::vector<DrawnSite> sites, Tensor values, SamplerStatistics statistics, int depth_limit)
    : sites_(std::move(sites)),
      values_(std::move(values)),
      statistics_(std::move(statistics)),
      depth_limit_(depth_limit) {}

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
    const auto [columns, shape] = indexed_columns(sites_, name);
    return shaped(gather(values_, columns, 2), shape);
}

std::vector<std::string> Draws::names() const {
    std::vector<std::string> labels(sites_.size());
    std::transform(sites_.begin(), sites_.end(), labels.begin(), [](const DrawnSite& site) { return site.label; });
    return labels;
}

Index Draws::divergences() const { return static_cast<Index>(value(sum(statistics_.divergent))); }

Summary Draws::summary() const {
    Summary result{.rows = {}, .divergences = divergences(), .warnings = {}};
    for (const DrawnSite& site : sites_) {
        Index column = site.column;
        for (const Indices& position : positions_in(site.shape)) {
            result.rows.push_back(estimate(squeeze(slice(values_, 2, column, column + 1), 2)));
            result.rows.back().name =
                position.empty() ? site.label : fmt::format("{}[{}]", site.label, fmt::join(position, ","));
            ++column;
        }
    }

    const Index total = statistics_.divergent.size(), enough = 100 * values_.shape(0);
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
    warn_of(result, "R-hat is above 1.01", "the chains disagree", [](const Estimate& row) { return row.r_hat > 1.01; });
    warn_of(result, fmt::format("the effective sample size is under {}", enough), "draw more",
            [&](const Estimate& row) {
                const bool varies = row.deviation != 0 && !std::isnan(row.mean);
                return varies && !(std::fmin(row.ess_bulk, row.ess_tail) >= static_cast<double>(enough));
            });
    return result;
}

std::vector<std::string> Draws::save_csv(const std::string& stem) const {
    const std::vector<std::string> names = csv_names(sites_);
    const auto& [log_density, acceptance, step_size, tree_depth, steps, divergent, energy] = statistics_;
    const std::array figures{&log_density, &acceptance, &step_size, &tree_depth, &steps, &divergent, &energy};
    const Index length = values_.shape(1), columns = values_.shape(2);
    std::vector<std::string> paths;
    for (Index chain = 0; chain < values_.shape(0); ++chain) {
        write_file(paths.emplace_back(fmt::format("{}_{}.csv", stem, chain + 1)), [&](std::ostream& file) {
            file << fmt::format("# num_samples = {}\n# num_warmup = 0\n# save_warmup = 0\n# thin = 1\n# id = {}\n",
                                length, chain + 1)
                 << fmt::format("lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,{}\n",
                                fmt::join(names, ","));
            for (Index row = chain * length; row < (chain + 1) * length; ++row) {
                for (const Tensor* figure : figures) file << fmt::format("{},", in<double>(*figure)[row]);
                const double* first = in<double>(values_) + row * columns;
                file << fmt::format("{}\n", fmt::join(first, first + columns, ","));
            }
        });
    }
    return paths;
}

const Estimate& Summary::operator[](std::string_view name) const {
    const auto found = std::find_if(rows.begin(), rows.end(), [&](const Estimate& row) { return row.name == name; });
    if (found == rows.end()) fail("summary: no row is named '{}'", name);
    return *found;
}

std::string to_string(const Summary& summary) {
    std::size_t width = 0;
    for (const Estimate& row : summary.rows) width = std::max(width, row.name.size());
    std::string text = fmt::format("{:{}} {:>10} {:>10} {:>10} {:>10} {:>10} {:>9} {:>8} {:>8} {:>6}", "", width,
                                   "mean", "deviation", "5%", "50%", "95%", "mcse", "ess_bulk", "ess_tail", "r_hat");
    for (const Estimate& row : summary.rows) {
        text += fmt::format("\n{:{}} {:10.4g} {:10.4g} {:10.4g} {:10.4g} {:10.4g} {:9.2g} {:8.0f} {:8.0f} {:6.3f}",
                            row.name, width, row.mean, row.deviation, row.q5, row.median, row.q95, row.mcse,
                            row.ess_bulk, row.ess_tail, row.r_hat);
    }
    text += fmt::format("\ndivergences: {}", summary.divergences);
    for (const std::string& warning : summary.warnings) text += "\nwarning: " + warning;
    return text;
}

std::ostream& operator<<(std::ostream& stream, const Summary& summary) { return stream << to_string(summary); }

}  // namespace ebb
