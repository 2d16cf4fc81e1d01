#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// What the sampler did at each draw. Each is [chain, draw], f64.
struct SamplerStatistics {
    Tensor log_density;  ///< Linked.
    Tensor acceptance, step_size, tree_depth, steps, divergent, energy;
};

/// One number's posterior, and how far to trust it. What cannot be estimated is NaN.
struct Estimate {
    std::string name;
    double mean, deviation;
    double q5, median, q95;
    double mcse;                ///< The Monte Carlo error of the mean.
    double ess_bulk, ess_tail;  ///< Effective sample sizes: of the ranks, and the lesser of `q5` and `q95`.
    double r_hat;               ///< Rank-normalised and split; the greater of the draws and the folded draws.
};

/// It prints as a table, with a dash for what cannot be estimated, followed by its warnings.
struct Summary {
    /// The row of a name such as "w[2]". Throws if there is none.
    const Estimate& operator[](std::string_view name) const;

    std::vector<Estimate> rows;
    Index divergences = 0;
    std::vector<std::string> warnings;
};

std::string to_string(const Summary& summary);
std::ostream& operator<<(std::ostream& stream, const Summary& summary);

namespace detail {

/// A site's place among the columns of the draws.
struct DrawnSite {
    std::string label;
    Shape shape;
    Index column;
};

}  // namespace detail

/// The draws of every latent, recorded and generated site, after warm-up.
class Draws {
public:
    /// For samplers: `values` is [chain, draw, column]. A `depth_limit` of 0 stands for none.
    Draws(std::vector<detail::DrawnSite> sites, Tensor values, SamplerStatistics statistics, int depth_limit,
          Index warmup);

    /// A site as [chain, draw, ...], f64. "x[2]" is one indexed site, and "x" all of them, with the indices as axes.
    /// Throws for an unknown name, and for indexed sites that have gaps or differ in shape.
    Tensor operator[](std::string_view name) const;

    /// The sites' names, in the model's order.
    std::vector<std::string> names() const;

    const SamplerStatistics& statistics() const { return statistics_; }

    /// How many draws ended a trajectory whose energy blew up, or that left the region of finite density.
    Index divergences() const;

    /// A row for each number. It warns of divergences, an R-hat above 1.01, an effective sample size under 100 a
    /// chain, and trees that reached the depth limit.
    Summary summary() const;

    /// Writes `<stem>_1.csv`, `<stem>_2.csv` ..., one for each chain, in CmdStan's format, and returns their paths.
    /// Each is replaced atomically. Throws for one that cannot be written.
    std::vector<std::string> save_csv(const std::string& stem) const;

private:
    std::vector<detail::DrawnSite> sites_;
    Tensor values_;
    SamplerStatistics statistics_;
    int depth_limit_;
    Index warmup_;
};

/// The estimate from any [chain, draw] values.
Estimate estimate(const Tensor& draws);

}  // namespace ebb

template <>
struct fmt::formatter<ebb::Summary> : ebb::detail::StringFormatter<ebb::Summary> {};
