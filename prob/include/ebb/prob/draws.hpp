#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace ebb {

class Trace;

/// What the sampler did at each draw. Each is [chain, draw], f64. An approximation takes no steps, and its `energy` is
/// minus its own log-density, up to a constant.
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
    double pareto_k = std::numeric_limits<double>::quiet_NaN();  ///< See `Draws::pareto_k`.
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
    /// For samplers: `values` is [chain, draw, column]. A `depth_limit` of 0 stands for none. Only an
    /// approximation has a `pareto_k`.
    Draws(std::vector<detail::DrawnSite> sites, Tensor values, SamplerStatistics statistics, int depth_limit,
          Index warmup, std::optional<double> pareto_k);

    /// A site as [chain, draw, ...], f64. "x[2]" is one indexed site, and "x" all of them, with the indices as axes.
    /// Throws for an unknown name, and for indexed sites that have gaps or differ in shape.
    Tensor operator[](std::string_view name) const;

    /// The sites' names, in the model's order.
    std::vector<std::string> names() const;

    const SamplerStatistics& statistics() const { return statistics_; }

    /// How many draws ended a trajectory whose energy blew up, or that left the region of finite density.
    Index divergences() const;

    /// That of an approximation's importance ratios: under 0.5 it is good, and above 0.7 poor. NaN for Markov chains.
    double pareto_k() const { return pareto_k_.value_or(std::numeric_limits<double>::quiet_NaN()); }

    /// A row for each number. It warns of divergences, an R-hat above 1.01, an effective sample size under 100 a
    /// chain, trees that reached the depth limit, and a poor approximation.
    Summary summary() const;

    /// The same for some sites, in this order, at the cost of those alone. A name is a site, the stem of indexed sites,
    /// or one element, as in "w[2]". Throws for any other.
    Summary summary(const std::vector<std::string>& names) const;

    /// Writes `<stem>_1.csv`, `<stem>_2.csv` ..., one for each chain, in CmdStan's format, and returns their paths.
    /// An earlier run's files move into a numbered subfolder, and the log says where. Throws for one that cannot be
    /// written.
    std::vector<std::string> save_csv(const std::string& stem) const;

private:
    friend Draws predict(const std::function<void(Trace&)>& model, const Draws& draws);

    Summary summary_of(const std::vector<detail::DrawnSite>& sites) const;

    std::vector<detail::DrawnSite> sites_;
    Tensor values_;
    SamplerStatistics statistics_;
    int depth_limit_;
    Index warmup_;
    std::optional<double> pareto_k_;
};

/// The estimate from any [chain, draw] values.
Estimate estimate(const Tensor& draws);

/// The shape of the generalised Pareto distribution that fits the largest importance ratios, given as logarithms up to
/// a constant. It is 0 if those are all equal, and NaN for 20 ratios or fewer. Throws for a NaN or +inf.
double pareto_k(const Tensor& log_ratios);

}  // namespace ebb

template <>
struct fmt::formatter<ebb::Summary> : ebb::detail::StringFormatter<ebb::Summary> {};
