// Things that must not cost much more than a baseline. Each is the variant `plain`, beside its baseline.
#include <ebb/prob.hpp>

#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

constexpr Index cliff_length = 10'000, hessian_length = 100;

Outcome read_tensor(const Tensor& result) { return {0, {result.to_vector()}}; }

template <class F>
void add_hvp(Suite& suite, const std::string& workload, F f) {
    suite.add(workload + "/plain", [=] {
        return make_case([f, x = to_tensor(loop_input(cliff_length))] { return hvp(f, x, x); }, read_tensor);
    });
    suite.add(workload + "/gradient", [=] {
        return make_case([f, x = to_tensor(loop_input(cliff_length))] { return gradient(f, x); }, read_tensor);
    });
}

Case rosenbrock_hessian() {
    const auto f = [](const Tensor& x) {
        Real z = 0;
        for (Index i = 0; i + 1 < x.size(); ++i) z += 100 * square(x[i + 1] - square(x[i])) + square(1 - x[i]);
        return z;
    };
    return make_case([f, x = to_tensor(loop_input(hessian_length))] { return hessian(f, x); }, read_tensor);
}

/// The gradient of a mixture of two normals' log-likelihood, in which `mix(weight, a, b)` joins the components.
template <class Mix>
void add_mixture(Suite& suite, const std::string& name, Mix mix) {
    suite.add(name, [=] {
        const auto f = [mix, data = loop_input(cliff_length).values](const Tensor& p) {
            const Real weight = p[0], left = p[1], right = p[2];
            Real total = 0;
            for (const double y : data) total += mix(weight, -0.5 * square(y - left), -0.5 * square(y - right));
            return total;
        };
        return make_case([f, p = tensor({0.3, -1.0, 2.0}, f64)] { return value_and_gradient(f, p); }, read_all);
    });
}

}  // namespace

void add_cliffs(Suite& suite) {
    add_hvp(suite, "cliff_hvp_loop", [](const Tensor& x) {
        Real s = 0;
        for (Index i = 0; i + 1 < x.size(); ++i) s += square(x[i + 1] - x[i] * x[i]);
        return s;
    });
    add_hvp(suite, "cliff_hvp_normal", [y = linspace(-3, 3, cliff_length, f64)](const Tensor& m) {
        return Normal{m, 2}.logpdf(y);
    });
    suite.add("cliff_hessian/plain", rosenbrock_hessian);

    using R = const Real&;
    const auto formula = [](R, R a, R b) { return log(exp(a) + exp(b)); };
    add_mixture(suite, "cliff_logaddexp/plain", [](R, R a, R b) { return logaddexp(a, b); });
    add_mixture(suite, "cliff_logaddexp/formula", formula);
    add_mixture(suite, "cliff_logsumexp/plain", [](R, R a, R b) { return logsumexp({a, b}); });
    add_mixture(suite, "cliff_logsumexp/formula", formula);
    add_mixture(suite, "cliff_log_mix/plain", [](R w, R a, R b) { return log_mix(w, a, b); });
    add_mixture(suite, "cliff_log_mix/formula", [](R w, R a, R b) { return log(w * exp(a) + (1 - w) * exp(b)); });
}

}  // namespace bench
