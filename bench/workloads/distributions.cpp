// Every continuous distribution on about 1,000 values, from its plain log-density up to HMC.
#include <ebb/prob.hpp>

#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

/// One distribution, and a draw from it.
struct Subject {
    std::function<Real(const Tensor&)> logpdf;
    Model model;
    Tensor x;
};

Case plain_logpdf(const Subject& s) {
    return make_case([s] { return s.logpdf(s.x); }, [](const Real& density) { return Outcome{value(density)}; });
}

Case reverse_gradient(const Subject& s) {
    return make_case([s] { return value_and_gradient(s.logpdf, s.x); }, read_all);
}

Case model_gradient(const Subject& s, LogDensityOptions options) {
    options.start = {{"x", s.x}};
    const LogDensity density = log_density(s.model, options);
    return make_case([density, at = density.start()] { return density.value_and_gradient(at); }, read_all);
}

/// Enough iterations to hide the set-up, with steps so short that no trajectory ends early.
Case hundred_iterations(const Subject& s) {
    const auto call = [s] {
        return sample(s.model, Hmc{.step_size = 0.001, .steps = 5},
                      {.draws = 100, .warmup = 0, .chains = 1, .start = {{"x", s.x}}, .progress = false});
    };
    return make_case(call, [](const Draws&) { return Outcome{}; });
}

void add_subject(Suite& suite, const std::string& name, const std::function<Subject()>& make) {
    const std::string workload = "distribution_" + name;
    suite.add(workload + "/logpdf", [=] { return plain_logpdf(make()); });
    suite.add(workload + "/reverse", [=] { return reverse_gradient(make()); });
    suite.add(workload + "/forward", [=] { return model_gradient(make(), {.linked = false, .forward = true}); });
    suite.add(workload + "/model", [=] { return model_gradient(make(), {.linked = true}); });
    suite.add(workload + "/hmc_100", [=] { return hundred_iterations(make()); });
}

template <class Distribution>
void add(Suite& suite, const std::string& name, const Distribution& distribution, const Shape& shape = {1000}) {
    add_subject(suite, name, [=] {
        Subject subject{.logpdf = [=](const Tensor& x) { return distribution.logpdf(x); },
                        .model = [=](Trace& m) { m.sample("x", distribution, shape); },
                        .x = {}};
        seed(1);
        if constexpr (requires { distribution.sample(shape); }) {
            subject.x = distribution.sample(shape);
        } else {
            subject.x = distribution.sample();
        }
        return subject;
    });
}

}  // namespace

void add_distributions(Suite& suite) {
    add(suite, "Normal", Normal{0.5, 2});
    add(suite, "HalfNormal", HalfNormal{2});
    add(suite, "LogNormal", LogNormal{0.5, 0.8});
    add(suite, "Uniform", Uniform{-1, 3});
    add(suite, "Exponential", Exponential{{.rate = 1.5}});
    add(suite, "Gamma", Gamma{{.shape = 2.5, .rate = 1.5}});
    add(suite, "InverseGamma", InverseGamma{{.shape = 2.5, .scale = 1.5}});
    add(suite, "ChiSquared", ChiSquared{5});
    add(suite, "Beta", Beta{2.5, 3.5});
    add(suite, "Cauchy", Cauchy{0.5, 2});
    add(suite, "HalfCauchy", HalfCauchy{2});
    add(suite, "StudentT", StudentT{5, 0.5, 2});
    add(suite, "Laplace", Laplace{0.5, 2});
    add(suite, "Logistic", Logistic{0.5, 2});
    add(suite, "Gumbel", Gumbel{0.5, 2});
    add(suite, "Weibull", Weibull{{.shape = 2.5, .scale = 1.5}});
    add(suite, "Pareto", Pareto{{.shape = 2.5, .scale = 1.5}});
    add(suite, "MvNormal", MvNormal{0.5, {.covariance = eye(10, f64) + 0.5}}, {100, 10});
    add(suite, "Dirichlet", Dirichlet{full({10}, 2.5, f64)}, {100, 10});
    add(suite, "Wishart", Wishart{{.df = 64, .scale = eye(32, f64) + 0.5}}, {32, 32});
    add(suite, "Lkj", Lkj{32, 8}, {32, 32});
    add(suite, "LkjCholesky", LkjCholesky{32, 8}, {32, 32});
}

}  // namespace bench
