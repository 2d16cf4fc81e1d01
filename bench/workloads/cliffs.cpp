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

constexpr Index wave_side = 64, wave_steps = 500;

/// The energy of a plucked membrane, whose stiffness `c` differs from place to place. `at(grid, i, j)` is an element,
/// to read or to assign to.
template <class Number, class Grid, class At>
Number wave(Grid u, const Grid& c, At at) {
    at(u, wave_side / 2, wave_side / 2) = 1;
    Grid old = u;
    for (Index step = 0; step < wave_steps; ++step) {
        for (Index i = 1; i + 1 < wave_side; ++i) {
            for (Index j = 1; j + 1 < wave_side; ++j) {
                at(old, i, j) = 2 * at(u, i, j) - at(old, i, j) +
                                at(c, i, j) * (at(u, i - 1, j) + at(u, i + 1, j) + at(u, i, j - 1) + at(u, i, j + 1) -
                                               4 * at(u, i, j));
            }
        }
        std::swap(u, old);
    }
    Number energy = 0;
    for (Index i = 0; i < wave_side * wave_side; ++i) {
        const Number height = at(u, i / wave_side, i % wave_side);
        energy += height * height;
    }
    return energy;
}

template <class Number>
Number wave_on_vectors(const std::vector<Number>& c) {
    const auto at = [](auto& u, Index i, Index j) -> auto& { return u[i * wave_side + j]; };
    return wave<Number>(std::vector<Number>(wave_side * wave_side), c, at);
}

Real wave_on_tensors(const Tensor& c) {
    // Inlined, as `u(i, j)` is where a user writes it in the loop.
    const auto at = [](auto& u, Index i, Index j) __attribute__((always_inline)) { return u(i, j); };
    return wave<Real>(zeros({wave_side, wave_side}, f64), c, at);
}

Tensor stiffness() { return reshape(linspace(0.1, 0.3, wave_side * wave_side, f64), {wave_side, wave_side}); }

Case vector_wave() {
    return make_case([c = stiffness().to_vector()] { return value_and_gradient(wave_on_vectors<Real>, c); },
                     [](const auto& result) {
                         return Outcome{result.value, {result.gradient}};
                     });
}

/// The sum of each point's squared distance from its nearest centre, as loops.
Real k_means(const Tensor& points, const Tensor& centres) {
    Real total = 0;
    for (Index i = 0; i < points.shape(0); ++i) {
        Real nearest = std::numeric_limits<double>::infinity();
        for (Index k = 0; k < centres.shape(0); ++k) {
            Real distance = 0;
            for (Index j = 0; j < points.shape(1); ++j) distance += square(points(i, j) - centres(k, j));
            nearest = min(nearest, distance);
        }
        total += nearest;
    }
    return total;
}

}  // namespace

void add_cliffs(Suite& suite) {
    suite.add("cliff_wave/plain", vector_wave);
    suite.add("cliff_wave/doubles", [] {
        return make_case([c = stiffness().to_vector()] { return wave_on_vectors(c); },
                         [](double energy) { return Outcome{energy}; });
    });
    suite.add("cliff_wave_tensors/plain",
              [] { return make_case([c = stiffness()] { return value_and_gradient(wave_on_tensors, c); }, read_all); });
    suite.add("cliff_wave_tensors/vectors", vector_wave);

    const auto clusters = [](bool second_order) {
        const Tensor all = reshape(to_tensor(loop_input(1100 * 16)), {1100, 16}), centres = slice(all, 0, 0, 100);
        const auto f = [points = slice(all, 0, 100, 1100)](const Tensor& at) { return k_means(points, at); };
        return make_case([=] { return second_order ? hvp(f, centres, centres) : gradient(f, centres); }, read_tensor);
    };
    suite.add("cliff_hvp_k_means/plain", [=] { return clusters(true); });
    suite.add("cliff_hvp_k_means/gradient", [=] { return clusters(false); });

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
