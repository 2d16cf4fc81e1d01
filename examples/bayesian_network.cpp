// A Bayesian neural network: its weights are one latent vector, which `unflatten` turns into layers.
// It runs on ten observations of ten features, and then on a curve with a gap, where its doubt can be seen.

#include <ebb/ebb.hpp>

#include "support/flags.hpp"
#include "support/main.hpp"
#include "support/plot.hpp"

using namespace ebb;

namespace {

/// Only the layout matters: the weights come from the model.
Chain network(Index features, Index hidden) {
    return {Dense{features, hidden, relu, {.dtype = f64}}, Dense{hidden, 1, {.bias = false, .dtype = f64}}};
}

/// `x` is [n, features] and `y` is [n, 1].
Model regression(const Chain& layout, const Tensor& x, const Tensor& y) {
    return [=, count = parameter_count(layout)](Trace& m) {
        const Tensor weights = m.sample("weights", Normal{0, 1}, {count});
        const Real sigma = m.sample("sigma", Gamma{{.shape = 0.1, .scale = 1.0}});
        m.observe(Normal{unflatten(layout, weights)(x), sigma}, y);
    };
}

/// Hidden units can swap places, so the weights of two chains never agree. Their noise levels should.
void report(const char* problem, const Draws& draws) {
    const Estimate sigma = estimate(draws["sigma"]);
    fmt::print("{}: sigma {:.3f} +- {:.3f}, R-hat {:.3f}, {} divergences\n", problem, sigma.mean, sigma.deviation,
               sigma.r_hat, draws.divergences());
}

/// The quantiles at each point of `x`, of the network's output or, with `noise`, of a new observation.
struct Band {
    Band(const Chain& layout, const Draws& draws, const Tensor& x, bool noise) {
        const Tensor sigmas = reshape(draws["sigma"], {-1}), weights = reshape(draws["weights"], {sigmas.size(), -1});
        std::vector<Tensor> curves;
        for (Index draw = 0; draw < sigmas.size(); ++draw) {
            const Tensor curve = unflatten(layout, row(weights, draw))(x);
            curves.push_back(noise ? Normal{curve, sigmas[draw]}.sample(curve.shape()) : curve);
        }
        const Tensor by_point = concat(curves, 1);
        for (Index i = 0; i < x.shape(0); ++i) {
            const Estimate there = estimate(slice(by_point, 0, i, i + 1));
            low.push_back(there.q5);
            middle.push_back(there.median);
            high.push_back(there.q95);
        }
    }

    std::vector<double> low, middle, high;
};

Tensor truth(const Tensor& x) { return sin(1.5 * x); }

void fit_curve(const SampleOptions& options, const std::filesystem::path& picture) {
    const Tensor x = concat({uniform({20, 1}, -2.5, -0.7, f64), uniform({20, 1}, 0.7, 2.5, f64)});
    const Tensor y = Normal{truth(x), 0.15}.sample(x.shape());
    const Chain layout = network(1, 16);
    const Draws draws = sample(regression(layout, x, y), Nuts{.max_depth = 8}, options);
    report("one feature", draws);

    const Tensor grid = reshape(linspace(-4, 4, 121, f64), {-1, 1});
    const Band curve(layout, draws, grid, false), observation(layout, draws, grid, true);
    examples::Plot({.title = "A Bayesian network's predictions", .x_label = "x", .y_label = "y"})
        .band(grid, observation.low, observation.high,
              {.label = "90% of new data", .colour = examples::blue, .opacity = 0.5})
        .band(grid, curve.low, curve.high, {.label = "90% of curves", .colour = examples::blue})
        .line(grid, curve.middle, {.label = "median", .colour = examples::blue})
        .line(grid, truth(grid), {.label = "truth", .colour = examples::orange})
        .points(x, y, {.label = "data", .colour = examples::ink})
        .save(picture);
    fmt::print("wrote {}\n", picture.string());
}

}  // namespace

int main(int argc, char** argv) {
    return examples::run_main([&] {
        SampleOptions options{.draws = 500, .warmup = 500};
        std::uint64_t random_seed = 1;
        std::filesystem::path folder = "out";
        examples::Flags flags("Samples the posterior of a small neural network, and draws its predictive band.");
        flags.add("--draws", options.draws, "Draws kept of each chain", {.min = 1})
            .add("--warmup", options.warmup, "Iterations of adaptation", {.min = 0})
            .add("--seed", random_seed, "Seeds the data and the chains")
            .add("--out", folder, "Where the picture goes");
        flags.parse(argc, argv);
        examples::prepare_output(folder);
        seed(random_seed);
        options.seed = random_seed;

        // Sixty weights can fit ten points exactly, so the posterior narrows into a funnel as sigma nears zero.
        // Expect the diagnostics to say so.
        const Tensor x = randn({10, 10}, f64), y = randn({10, 1}, f64);
        report("ten features", sample(regression(network(10, 5), x, y), Nuts{.max_depth = 8}, options));
        fit_curve(options, folder / "bayesian_network.png");
    });
}
