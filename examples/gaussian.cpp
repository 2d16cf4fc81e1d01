// NUTS on a 250-dimensional Gaussian whose covariance is a Wishart draw, checked against the known answer.

#include <ebb/ebb.hpp>

#include "support/flags.hpp"
#include "support/main.hpp"
#include "support/plot.hpp"

using namespace ebb;

namespace {

void explore(Index n, const SampleOptions& options, const std::filesystem::path& folder) {
    // With fewer degrees of freedom the covariance is nearer to singular, and trajectories grow long.
    const double df = 1.2 * static_cast<double>(n);
    const Tensor covariance = Wishart{{.df = df, .scale = eye(n, f64) / df}}.sample();

    // Made outside the model, so that it is factorised once: each gradient is then two triangular solves.
    const MvNormal target{0, {.covariance = covariance}};
    const Draws draws = sample([&](Trace& m) { m.sample("x", target, {n}); }, Nuts{}, options);

    Summary summary = draws.summary();
    const Tensor deviations = sqrt(diag(covariance));
    std::vector<double> found;
    double worst_mean = 0, worst_deviation = 0;
    for (Index i = 0; i < n; ++i) {
        const Estimate& x = summary.rows[i];
        found.push_back(x.deviation);
        worst_mean = std::max(worst_mean, std::abs(x.mean) / x.mcse);
        worst_deviation = std::max(worst_deviation, std::abs(x.deviation / value(deviations[i]) - 1));
    }
    summary.rows.resize(std::min<Index>(n, 5));
    fmt::print("{}\n{:.0f} gradients a draw\n", summary, mean(draws.statistics().steps));

    const std::vector<double> ends{value(min(deviations)), value(max(deviations))};
    examples::Plot({.title = "Standard deviations", .x_label = "exact", .y_label = "sampled"})
        .line(ends, ends, {.colour = examples::orange})
        .points(deviations, found, {.colour = examples::blue})
        .save(folder / "gaussian.png");
    fmt::print("wrote {}\n", (folder / "gaussian.png").string());
    fmt::print(
        "of {} coordinates, the worst mean is off by {:.1f} Monte Carlo errors, the worst deviation by {:.1f}%\n", n,
        worst_mean, 100 * worst_deviation);
}

}  // namespace

int main(int argc, char** argv) {
    return examples::run_main([&] {
        Index dimensions = 250;
        SampleOptions options{.warmup = 500};
        std::uint64_t random_seed = 1;
        std::filesystem::path folder = "out";
        examples::Flags flags("Samples a correlated Gaussian with NUTS, and compares the draws with the exact answer.");
        flags.add("--dimensions", dimensions, "The Gaussian's size", {.min = 1, .max = 5000})
            .add("--draws", options.draws, "Draws kept of each chain", {.min = 4})
            .add("--warmup", options.warmup, "Iterations of adaptation", {.min = 0})
            .add("--seed", random_seed, "Seeds the covariance and the chains")
            .add("--out", folder, "Where the picture goes");
        flags.parse(argc, argv);
        examples::prepare_output(folder);
        seed(random_seed);
        options.seed = random_seed;
        explore(dimensions, options, folder);
    });
}
