// The draws as CmdStan's CSV files.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <fstream>
#include <set>

#include "ebb/core/detail/base/run_folder.hpp"
#include "samplers/drawn_sites.hpp"

namespace ebb {
namespace {

using detail::DrawnArray, detail::DrawnSite, detail::in, detail::SiteFamily, detail::SiteLabel;

/// The columns of a CmdStan file. Its readers go by position, not by name: a variable's columns must be adjacent,
/// with none missing, and in column-major order.
class StanColumns {
public:
    explicit StanColumns(const std::vector<DrawnSite>& sites) {
        // Sites with one stem and different ranks cannot be one array.
        std::map<std::pair<std::string, std::size_t>, SiteFamily> families;
        for (const DrawnSite& site : sites) {
            const SiteLabel label(site.label);
            families[{label.stem, label.indices.size()}].emplace(label.indices, &site);
        }
        for (const DrawnSite& site : sites) {
            const SiteLabel label(site.label);
            const auto family = families.extract({label.stem, label.indices.size()});
            if (family) add_family(label.stem, family.mapped());
        }
    }

    std::string names;  ///< Each has a comma in front.
    std::vector<Index> columns;

private:
    void add_family(const std::string& stem, const SiteFamily& members) {
        if (const auto array = as_array(members)) return add(stem, *array);
        for (const auto& [indices, site] : members) {
            add(fmt::format("{}_{}", stem, fmt::join(indices, "_")),
                *as_array(SiteFamily{{std::vector<Index>{}, site}}));
        }
    }

    /// Names are as in "w.1.3", counting from one. Readers split at commas and dots and know no quoting, and a
    /// spreadsheet would run a name such as "=1+1", so whatever is no letter or digit becomes an underscore.
    void add(std::string name, const DrawnArray& array) {
        const auto is_odd = [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; };
        std::replace_if(name.begin(), name.end(), is_odd, '_');
        // Two underscores at the end mark the sampler's own columns.
        while (name.ends_with("__") || !taken_.insert(name).second) name += "_2";

        const Index count = std::ssize(array.columns);
        for (Index flat = 0; flat < count; ++flat) {
            names.append(",").append(name);
            Index rest = flat, row_major = 0;
            for (const Index length : array.shape) {
                names += fmt::format(".{}", rest % length + 1);
                row_major = row_major * length + rest % length;
                rest /= length;
            }
            columns.push_back(array.columns[row_major]);
        }
    }

    std::set<std::string> taken_{"", "chain", "draw"};  // ArviZ names its axes so.
};

// CmdStanPy insists on these settings, on a step size and a mass matrix, and on three lines after the draws.
// The mass matrix and the times are not kept, and the file says so.
constexpr std::string_view stan_preamble = R"(# model = ebb
# method = sample
#   sample
#     num_samples = {}
#     num_warmup = {}
#     save_warmup = 0
#     thin = 1
#     algorithm = hmc
#       hmc
#         engine = {}
#             max_depth = {}
#         metric = diag_e
# id = {}
lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__{}
# Adaptation terminated
# Step size = {}
# Diagonal elements of inverse mass matrix:
# nan
)";
constexpr std::string_view stan_ending = "# \n#  Elapsed Time: not recorded\n# \n";

/// Sets aside the files that `chains` new ones would replace, and ebb's files of further chains, which would be read
/// with them. Any other file of such a name, such as "draws_2024.csv", is the user's.
void set_aside_chains(const std::filesystem::path& stem, Index chains) {
    const std::filesystem::path folder = stem.parent_path();
    const std::string prefix = stem.filename().string() + '_';
    const auto is_chain = [&](const std::string& name) {
        if (!name.starts_with(prefix)) return false;
        Index number = 0;
        std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
        if (number < 1 || name != fmt::format("{}{}.csv", prefix, number)) return false;
        const std::string_view signature = stan_preamble.substr(0, stan_preamble.find('\n') + 1);
        std::string start(signature.size(), ' ');
        std::ifstream(folder / name).read(start.data(), std::ssize(start));
        return number <= chains || start == signature;
    };
    detail::set_aside_run({"save_csv", folder}, {.includes = is_chain});
}

}  // namespace

std::vector<std::string> Draws::save_csv(const std::string& stem) const {
    const StanColumns stan(sites_);
    const auto& [log_density, acceptance, step_size, tree_depth, steps, divergent, energy] = statistics_;
    const std::array figures{&log_density, &acceptance, &step_size, &tree_depth, &steps, &divergent, &energy};
    const Index chains = values_.shape(0), length = values_.shape(1), width = values_.shape(2);
    set_aside_chains(stem, chains);

    std::vector<std::string> paths;
    std::vector<double> line;
    for (Index chain = 0; chain < chains; ++chain) {
        detail::AtomicFile file("save_csv", paths.emplace_back(fmt::format("{}_{}.csv", stem, chain + 1)));
        // CmdStanPy refuses a warm-up of 0. With no trees the depth is always 0, which must not pass for the limit.
        file.write(fmt::format(stan_preamble, length, std::max<Index>(warmup_, 1), depth_limit_ > 0 ? "nuts" : "static",
                               std::max(depth_limit_, 1), chain + 1, stan.names,
                               length > 0 ? in<double>(step_size)[chain * length] : 0.0));
        for (Index row = chain * length; row < (chain + 1) * length; ++row) {
            line.clear();
            for (const Tensor* figure : figures) line.push_back(in<double>(*figure)[row]);
            for (const Index column : stan.columns) line.push_back(in<double>(values_)[row * width + column]);
            file.write(fmt::format("{}\n", fmt::join(line, ",")));
        }
        file.write(stan_ending);
        file.commit();
    }
    return paths;
}

}  // namespace ebb
