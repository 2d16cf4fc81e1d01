// Fits a predator-prey model whose interaction is only partly known:
//
//     prey'      =  growth prey - eaten
//     predators' = -death predators + yield eaten,      eaten = appetite(prey) prey predators
//
// The three constants are scalars, and the appetite is a small network. The gradient goes through
// both and through the solver, on one tape.

#include <ebb/ebb.hpp>

#include "support/flags.hpp"
#include "support/main.hpp"
#include "support/plot.hpp"

using namespace ebb;

namespace {

constexpr double time_step = 0.2;
constexpr Index steps_seen = 60, steps_drawn = 100;

/// The prey, and the predators.
using Populations = std::array<Real, 2>;

Tensor times(Index count) { return time_step * arange(count, f64); }

/// What the fit should find. Predators that are fed eat less.
struct Nature {
    Tensor constants = tensor({1.0, 0.6, 0.75}, f64);

    static Real appetite(Real prey) { return 1 / (1 + 0.1 * prey); }
};

struct Model {
    Param constants{full({3}, 0.4, f64)};
    Chain network = cast(Chain{Dense{1, 8, tanh}, Dense{8, 1}}, f64);
    EBB_FIELDS(constants, network)

    Real appetite(Real prey) const { return exp(0.2 * network(stack({prey - 1}))[0]); }
};

/// The populations at each step from `start` on, as [steps + 1, 2]. The system's appetite is the share of the prey that
/// one predator eats in a unit of time.
template <class System>
Tensor simulate(const System& system, const Populations& start, Index steps) {
    const Tensor constants = system.constants;
    const Real growth = constants[0], death = constants[1], yield = constants[2];
    const auto rates = [&](double, const Populations& now) -> Populations {
        const Real prey = now[0], predators = now[1], eaten = system.appetite(prey) * prey * predators;
        return {growth * prey - eaten, yield * eaten - death * predators};
    };
    return solve_ode(rates, start, times(steps + 1), {.relative_tolerance = 1e-5});
}

void draw(const Model& model, const Tensor& counts, const Tensor& fitted, const Tensor& truth,
          const std::filesystem::path& path) {
    using namespace examples;
    Plot populations{{.title = "Fitted to the points, then run on", .x_label = "time", .y_label = "population"}};
    for (const Index k : {0, 1}) {
        const Colour colour = k == 0 ? blue : orange;
        populations
            .line(times(truth.shape(0)), row(transpose(truth), k),
                  {.label = k == 0 ? "truth" : "", .colour = grey, .size = 3, .opacity = 0.3})
            .line(times(fitted.shape(0)), row(transpose(fitted), k),
                  {.label = k == 0 ? "prey" : "predators", .colour = colour})
            .points(times(counts.shape(0)), row(transpose(counts), k), {.colour = colour});
    }

    const Tensor seen = row(transpose(counts), 0), prey = linspace(value(min(seen)), value(max(seen)), 50, f64);
    Tensor learned = zeros_like(prey), actual = zeros_like(prey);
    for (Index i = 0; i < prey.size(); ++i) {
        learned[i] = model.appetite(prey[i]);
        actual[i] = Nature::appetite(prey[i]);
    }
    Plot appetite{{.title = "What the network learned", .x_label = "prey", .y_label = "appetite"}};
    appetite.line(prey, actual, {.label = "truth", .colour = grey, .size = 3, .opacity = 0.3})
        .line(prey, learned, {.label = "network", .colour = green});
    save_plots(path, {populations, appetite});
}

void run(int argc, char** argv) {
    int steps = 4000;
    std::uint64_t random_seed = 1;
    std::filesystem::path out = "out";
    examples::Flags flags(
        "Fits the constants of a differential equation, and a network inside it, through its solver.");
    flags.add("--steps", steps, "Optimiser steps", {.min = 1})
        .add("--seed", random_seed, "Seed of the noise and of the first weights")
        .add("--out", out, "Folder for the picture");
    flags.parse(argc, argv);
    examples::prepare_output(out);
    seed(random_seed);

    const Nature nature;
    const Populations start{2, 1};
    const Tensor truth = simulate(nature, start, steps_drawn);
    const Tensor counts = slice(truth, 0, 0, steps_seen + 1) + 0.01 * randn({steps_seen + 1, 2}, f64);

    Model model;
    Adam adam{0.02};
    for (int step = 1; step <= steps; ++step) {
        // A wrong period is a local minimum, so the horizon starts short.
        const double progress = static_cast<double>(step) / steps;
        const Index horizon = std::min(steps_seen, 5 + static_cast<Index>(2 * progress * steps_seen));
        const auto misfit = [&](const Model& m) {
            return mse(simulate(m, start, horizon), slice(counts, 0, 0, horizon + 1));
        };
        const auto [loss, slopes] = value_and_gradient(misfit, model);
        if (!std::isfinite(loss)) throw Error(fmt::format("the loss is {} at step {}", loss, step));
        adam.set_lr(0.02 * (1.01 - progress));
        adam.step(model, slopes);
        if (step % 500 == 0) fmt::print("step {:5}  loss {:.2e}\n", step, loss);
    }

    const Tensor fitted = simulate(model, start, steps_drawn);
    draw(model, counts, fitted, truth, out / "ode.png");
    const std::array names{"growth", "death", "yield"};
    for (std::size_t k = 0; k < names.size(); ++k) {
        fmt::print("{:6} {:.3f}, truly {:.3f}\n", names[k], model.constants[k], nature.constants[k]);
    }
    // The forecast reaches populations that the data never did, so it is reported but held to nothing.
    const Tensor errors = abs(fitted - truth);
    const Real constants_error = max(abs(model.constants / nature.constants - 1));
    const Real fit_error = max(slice(errors, 0, 0, steps_seen + 1));
    fmt::print("wrote {}\nconstants within {:.1f}%, populations within {:.3f}, forecast within {:.3f}\n",
               (out / "ode.png").string(), 100 * constants_error, fit_error, max(errors));
    if (!(constants_error < 0.03 && fit_error < 0.03)) {
        throw Error("the fit is not within 3% and 0.03 of the truth; try more --steps");
    }
}

}  // namespace

int main(int argc, char** argv) {
    return examples::run_main([&] { run(argc, argv); });
}
