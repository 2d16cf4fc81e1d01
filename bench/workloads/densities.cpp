// Log-densities, as plain functions and as named models, and HMC on them.
#include <ebb/nn.hpp>
#include <ebb/prob.hpp>
#include <stdexcept>

#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

constexpr Index hmc_iterations = 5000;

auto normal_loop(const Sizes& /*sizes*/) {
    const auto f = [](const Tensor& x) {
        Real total = 0;
        for (Index i = 0; i < x.size(); ++i) total += Normal{0, 3}.logpdf(x[i]);
        return total;
    };
    return Problem{f, to_tensor(loop_input(normal_count))};
}

MvNormal known_factor(const Gaussian& g) { return {to_tensor(g.mean), {.cholesky = to_tensor(g.factor)}}; }

auto mvnormal(const Sizes& /*sizes*/) {
    const Gaussian g = gaussian();
    return Problem{[normal = known_factor(g)](const Tensor& x) { return normal.logpdf(x); }, to_tensor(g.x)};
}

auto mvnormal_cov(const Sizes& /*sizes*/) {
    const Gaussian g = gaussian();
    const auto f = [mu = to_tensor(g.mean)](const Tensor& x, const Tensor& covariance) {
        return MvNormal{mu, {.covariance = covariance}}.logpdf(x);
    };
    return Problem{f, to_tensor(g.x), to_tensor(g.covariance)};
}

struct Bnn {
    explicit Bnn(const BnnProblem& problem)
        : features(to_tensor(problem.features)), targets(reshape(to_tensor(problem.targets), {10, 1})) {}

    Tensor predict(const Tensor& weights) const { return unflatten(layers, weights)(features); }

    Chain layers{Dense{10, 5, relu, {.dtype = f64}}, Dense{5, 1, {.bias = false, .dtype = f64}}};
    Tensor features, targets;
};

auto bnn_function(bool linked) {
    const BnnProblem problem = bnn_problem();
    const auto f = [linked, bnn = Bnn{problem}](const Tensor& position) {
        const Tensor weights = slice(position, 0, 0, 60);
        const Real sigma = linked ? exp(position[60]) : position[60];
        const Real density = Normal{0, 1}.logpdf(weights) + Gamma{{.shape = 0.1, .scale = 1.0}}.logpdf(sigma) +
                             Normal{bnn.predict(weights), sigma}.logpdf(bnn.targets);
        return linked ? density + position[60] : density;
    };
    return Problem{f, to_tensor(problem.position)};
}

Case bnn_model(bool linked) {
    const BnnProblem problem = bnn_problem();
    const auto model = [bnn = Bnn{problem}](Trace& m) {
        const Tensor weights = m.sample("weights", Normal{0, 1}, {60});
        const Real sigma = m.sample("sigma", Gamma{{.shape = 0.1, .scale = 1.0}});
        m.observe(Normal{bnn.predict(weights), sigma}, bnn.targets);
    };
    const auto call = [density = log_density(model, {.linked = linked}), position = to_tensor(problem.position)] {
        return density.value_and_gradient(position);
    };
    return make_case(call, read_all);
}

/// Draws differ between libraries, so what is compared is the density and its gradient at one point.
Case hmc(const Model& model) {
    const auto call = [model] {
        return sample(model, Hmc{.step_size = 0.1, .steps = 5},
                      {.draws = hmc_iterations, .warmup = 0, .chains = 1, .seed = 1, .progress = false});
    };
    return make_case(call, [model](const Draws& draws) {
        const Tensor x = draws["x"];
        Index moves = 0;
        for (Index i = 1; i < hmc_iterations; ++i) moves += x(0, i, 0) != x(0, i - 1, 0) ? 1 : 0;
        if (moves < hmc_iterations / 2) throw std::runtime_error("the chain hardly moved");
        return read_all(log_density(model).value_and_gradient(to_tensor(loop_input(normal_count))));
    });
}

void normal_sites(Trace& m) {
    for (Index i = 0; i < normal_count; ++i) m.sample({"x", i}, Normal{0, 3});
}

}  // namespace

void add_densities(Suite& suite) {
    add_gradient(suite, "normal_loop", "plain", normal_loop);
    add_gradient(suite, "mvnormal", "plain", mvnormal);
    add_gradient(suite, "mvnormal_cov", "plain", mvnormal_cov, [](const auto& result) {
        Outcome outcome = read_all(result);
        outcome.arrays[1] = symmetrised(outcome.arrays[1]);
        return outcome;
    });
    for (const bool linked : {false, true}) {
        const std::string workload = linked ? "bnn_linked" : "bnn_unlinked";
        add_gradient(suite, workload, "plain", [linked](const Sizes&) { return bnn_function(linked); });
        suite.add(workload + "/model", [linked] { return bnn_model(linked); });
    }
    suite.add("hmc_mvnormal/model", [] {
        return hmc([normal = known_factor(gaussian())](Trace& m) { m.sample("x", normal, {normal_count}); });
    });
    suite.add("hmc_normals/model", [] { return hmc(normal_sites); });
    suite.add("hmc_normals/one_site", [] {
        return hmc([](Trace& m) { m.sample("x", Normal{0, 3}, {normal_count}); });
    });
}

}  // namespace bench
