// A physics-informed network: it learns the motion of a damped spring from the equation alone, with no data.
//
//     u'' + 2 damping u' + frequency^2 u = 0,    u(0) = 1,    u'(0) = 0
//
// The loss holds the network's second derivative in time, so training it takes a third.

#include <ebb/ebb.hpp>

#include "support/flags.hpp"
#include "support/main.hpp"
#include "support/plot.hpp"

using namespace ebb;

namespace {

constexpr double damping = 0.3, frequency = 2, duration = 6;

Tensor exact(const Tensor& t) {
    const double ringing = std::sqrt(frequency * frequency - damping * damping);
    return exp(-damping * t) * (cos(ringing * t) + damping / ringing * sin(ringing * t));
}

/// The position at the times `t`, [count, 1]. Its form meets both initial conditions, whatever the network gives.
Tensor position(const Chain& network, const Tensor& t) { return 1 + square(tanh(t)) * network(t - duration / 2); }

/// The derivative of a function that treats each row alone: one gradient of its sum gives that of every row.
template <class F>
Tensor derivative(const F& f, const Tensor& t) {
    return gradient([&](const Tensor& at) { return sum(f(at)); }, t);
}

/// How far the network is from obeying the equation.
Tensor residual(const Chain& network, const Tensor& t) {
    const auto u = [&](const Tensor& at) { return position(network, at); };
    const auto velocity = [&](const Tensor& at) { return derivative(u, at); };
    return derivative(velocity, t) + 2 * damping * velocity(t) + frequency * frequency * u(t);
}

void run(int argc, char** argv) {
    int steps = 10000;
    std::uint64_t random_seed = 1;
    std::filesystem::path out = "out";
    examples::Flags flags("Trains a network to solve the equation of a damped spring.");
    flags.add("--steps", steps, "Optimiser steps", {.min = 1})
        .add("--seed", random_seed, "Seed of the first weights and of the times drawn")
        .add("--out", out, "Folder for the picture");
    flags.parse(argc, argv);
    examples::prepare_output(out);
    seed(random_seed);

    Chain network{Dense{1, 32, tanh}, Dense{32, 32, tanh}, Dense{32, 1}};
    Adam adam{0.01};
    std::vector<double> losses;
    for (int step = 0; step < steps; ++step) {
        const Tensor t = uniform({64, 1}, 0, duration);
        const auto [loss, slopes] =
            value_and_gradient([&](const Chain& m) { return mean(square(residual(m, t))); }, network);
        if (!std::isfinite(loss)) throw Error(fmt::format("the loss is {} at step {}", loss, step));
        adam.set_lr(0.01 * (steps - step) / steps);
        adam.step(network, slopes);
        losses.push_back(loss);
        if ((step + 1) % 1000 == 0) fmt::print("step {:5}  loss {:.2e}\n", step + 1, loss);
    }

    const Tensor t = unsqueeze(linspace(0, duration, 200), 1), u = position(network, t);
    examples::Plot motion{{.title = "A damped spring", .x_label = "time", .y_label = "position"}};
    motion.line(t, exact(t), {.label = "exact", .colour = examples::grey, .size = 3, .opacity = 0.3});
    motion.line(t, u, {.label = "network", .colour = examples::blue});
    examples::Plot training{{.title = "Training", .x_label = "step", .y_label = "mean square residual", .log_y = true}};
    training.line(arange(steps), losses, {.size = 0.5});
    examples::save_plots(out / "pinn.png", {motion, training});

    const Real error = max(abs(u - exact(t)));
    fmt::print("wrote {}\nlargest error {:.4f}\n", (out / "pinn.png").string(), error);
    if (!(error < 0.02)) throw Error("the network is not within 0.02 of the exact solution; try more --steps");
}

}  // namespace

int main(int argc, char** argv) {
    return examples::run_main([&] { run(argc, argv); });
}
