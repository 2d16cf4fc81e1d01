// A Bayesian neural network: its weights are one latent vector, which `unflatten` turns into layers.
// It runs on ten observations of ten features, and then on a curve with a gap, where its doubt can be seen.

#include <ebb/ebb.hpp>

#include "support/flags.hpp"
#include "support/main.hpp"
#include "support/plot.hpp"

using namespace ebb;

namespace {

/// Only the layout matters: the weights come from the model. An approximation needs a smooth activation.
Chain network(Index features, Index hidden) {
    return {Dense{features, hidden, tanh, {.dtype = f64}}, Dense{hidden, 1, {.bias = false, .dtype = f64}}};
}

/// `x` is [n, features] and `y` is [n, 1]. Without `y`, the model predicts it.
Model regression(const Chain& layout, const Tensor& x, const std::optional<Tensor>& y) {
    return [=, count = parameter_count(layout)](Trace& m) {
        const Tensor weights = m.sample("weights", Normal{0, 1}, {count});
        // Many weights can fit few points exactly. Unless the prior keeps sigma off zero, the posterior is a funnel.
        const Real sigma = m.sample("sigma", LogNormal{0, 0.5});
        const Tensor curve = unflatten(layout, weights)(x);
        if (y) return m.observe(Normal{curve, sigma}, *y);
        m.record("curve", curve);
        m.generate("observation", [&] { return Normal{curve, sigma}.sample(curve.shape()); });
    };
}

Draws posterior(const Model& model, const std::string& sampler, const SampleOptions& options) {
    if (sampler == "laplace") return sample(model, LaplaceApproximation{}, options);
    if (sampler == "variational") return sample(model, Variational{}, options);
    return sample(model, Nuts{.target_acceptance = 0.95, .max_depth = 12}, options);
}

/// Hidden units can swap places, so the weights of two chains never agree. Their noise levels should.
void report(const char* problem, const Draws& draws) { fmt::print("{}:\n{}\n", problem, draws.summary({"sigma"})); }

/// The quantiles of each element of a site.
struct Band {
    Band(const Draws& draws, const std::string& site) {
        for (const Estimate& there : draws.summary({site}).rows) {
            low.push_back(there.q5);
            middle.push_back(there.median);
            high.push_back(there.q95);
        }
    }

    std::vector<double> low, middle, high;
};

Tensor truth(const Tensor& x) { return sin(1.5 * x); }

void fit_curve(const std::string& sampler, const SampleOptions& options, const std::filesystem::path& picture) {
    const Tensor x = concat({uniform({20, 1}, -2.5, -0.7, f64), uniform({20, 1}, 0.7, 2.5, f64)});
    const Tensor y = Normal{truth(x), 0.15}.sample(x.shape());
    const Chain layout = network(1, 16);
    const Draws draws = posterior(regression(layout, x, y), sampler, options);
    report("one feature", draws);

    const Tensor grid = reshape(linspace(-4, 4, 121, f64), {-1, 1});
    const Draws predicted = predict(regression(layout, grid, std::nullopt), draws);
    const Band curve(predicted, "curve"), observation(predicted, "observation");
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
        std::string sampler = "nuts";
        std::filesystem::path folder = "out";
        examples::Flags flags("Samples the posterior of a small neural network, and draws its predictive band.");
        flags.add("--sampler", sampler, "The exact sampler, or an approximation", {"nuts", "laplace", "variational"})
            .add("--draws", options.draws, "Draws kept of each chain", {.min = 1})
            .add("--warmup", options.warmup, "Iterations of adaptation", {.min = 0})
            .add("--seed", random_seed, "Seeds the data and the chains")
            .add("--out", folder, "Where the picture goes");
        flags.parse(argc, argv);
        examples::prepare_output(folder);
        seed(random_seed);
        options.seed = random_seed;

        const Tensor x = randn({10, 10}, f64), y = randn({10, 1}, f64);
        report("ten features", posterior(regression(network(10, 5), x, y), sampler, options));
        fit_curve(sampler, options, folder / "bayesian_network.png");
    });
}
