#include <limits>

#include "checks.hpp"
#include "ebb/nn.hpp"

using namespace ebb;
using namespace std;

namespace {

constexpr double infinity = numeric_limits<double>::infinity();

/// Dual numbers must give the value and the derivatives that the tape does, at kinks and poles too.
void check_row(const char* name, Dual<2> (*on_duals)(Dual<2>, Dual<2>), Real (*on_reals)(Real, Real)) {
    const auto same = [](double x, double y) {
        return x == Approx(y).epsilon(1e-6) || x == y || (std::isnan(x) && std::isnan(y));
    };
    const bool takes_an_order = string_view(name).starts_with("polygamma");
    for (const double a : takes_an_order ? vector{0.0, 2.0} : vector{-1.3, 0.0, 0.4, 1.0, 2.0}) {
        for (const double b : {0.0, 0.4, 1.7}) {
            INFO(name << " at " << a << ", " << b);
            const Dual<2> y = on_duals({a, {1, 0}}, {b, {0, 1}});
            const auto [expected, slopes] = value_and_gradient(on_reals, a, b);
            CHECK((same(y.primal, expected) && same(y.partials[0], get<0>(slopes)) &&
                   same(y.partials[1], get<1>(slopes))));
        }
    }
}

const auto rosenbrock = [](const auto& x) {
    auto total = 0 * x[0];
    for (size_t i = 0; i + 1 < x.size(); ++i) total += 100 * pow(x[i + 1] - x[i] * x[i], 2) + square(1 - x[i]);
    return total;
};

}  // namespace

#define CHECK_ROW(expression)                                                                           \
    check_row(                                                                                          \
        #expression, []([[maybe_unused]] Dual<2> a, [[maybe_unused]] Dual<2> b) { return expression; }, \
        []([[maybe_unused]] Real a, [[maybe_unused]] Real b) { return expression; });

TEST_CASE("dual numbers have every function of Real"){
#define UNARY(name, ...) CHECK_ROW(name(a))
#define BINARY(name, ...) CHECK_ROW(name(a, b))
#define OPERATOR(name, a_reads, da, b_reads, db, op) CHECK_ROW(a op b) CHECK_ROW(2 op b) CHECK_ROW(a op## = 0.5)
    EBB_UNARY_FUNCTIONS(UNARY) EBB_NAMED_BINARY_FUNCTIONS(BINARY) EBB_OPERATORS(OPERATOR) CHECK_ROW(clamp(a, 0, b))
        CHECK_ROW(fmax(a, b) + 2 * fmin(a, 0.4) + fdim(a, b) + fabs(-a) + fma(a, b, 2))
            CHECK_ROW(std::max(a, b) * where(a >= 1 && 0.4 != b, a, 3))}

TEST_CASE("in dual numbers an exact zero beats an infinity") {
    CHECK(forward_gradient([](auto x) { return relu(log(x)); }, 0.0) == 0);
    CHECK(forward_gradient([](auto x) { return pow(x, 0); }, 0.0) == 0);
    CHECK(forward_gradient([](auto p) { return pow(0.0, p); }, 2.0) == 0);
    CHECK(forward_gradient([](const auto& x) { return sqrt(x[0]) + x[1]; }, vector{0.0, 1.0}) == vector{infinity, 1.0});
}

TEST_CASE("a forward gradient is the same in any chunks") {
    seed(1);
    const vector<double> x = uniform({11}, f64).to_vector();
    const Tensor expected = tensor(gradient(rosenbrock, x), f64);
    CHECK_CLOSE(tensor(forward_gradient(rosenbrock, x), f64), expected);
    CHECK_CLOSE(tensor(forward_gradient<1>(rosenbrock, x), f64), expected);
    CHECK(forward_gradient([](const auto&) { return 2.0; }, vector{1, 2}) == vector{0.0, 0.0});
}

TEST_CASE("nested forward derivatives do not confuse their perturbations") {
    const auto product = [](auto x) { return x * forward_gradient([&](auto y) { return x * y; }, decltype(x)(1)); };
    const auto total = [](auto x) { return x * forward_gradient([&](auto y) { return x + y; }, decltype(x)(1)); };
    CHECK(forward_gradient(product, 3.0) == 6);
    CHECK(forward_gradient(total, 3.0) == 1);
    CHECK(gradient(product, 3.0) == 6);
    CHECK(gradient(total, 3.0) == 1);
    const auto slope = [](auto x) { return forward_gradient([](auto y) { return silu(y) / pow(y, 2); }, x); };
    CHECK(forward_gradient(slope, 0.7) ==
          Approx(hessian([](Real y) { return silu(y) / pow(y, 2); }, 0.7)).epsilon(1e-6));
    static_assert(!detail::DualPair<Dual<1, double, int>, Dual<1, double, char>>);
    static_assert(!detail::DualPair<Dual<1>, Real>, "a tracked value must not become a constant");
}

TEST_CASE("jvp takes tensors, numbers, vectors and several arguments") {
    seed(1);
    const Tensor w = randn({2, 3}, f64), dw = randn({2, 3}, f64), x = randn({3}, f64), dx = randn({3}, f64);
    const auto [y, dy] = jvp([](const Tensor& a, const Tensor& b) { return tanh(matmul(a, b)); }, w, dw, x, dx);
    CHECK_CLOSE(y, tanh(matmul(w, x)));
    CHECK_CLOSE(dy, (1 - y * y) * (matmul(dw, x) + matmul(w, dx)));
    CHECK_CLOSE(jvp([&](Real t) { return t * t * x; }, 3.0, 0.5).second, 3 * x);
    CHECK(jvp([](const vector<Real>& p) { return p[0] * p[1]; }, vector{2.0, 3.0}, vector{1.0, 10.0}).second == 23);
    CHECK_CLOSE(jvp([&](const Tensor&) { return 2 * w; }, x, dx).second, zeros_like(w));
    CHECK_THROWS_WITH(jvp([](const Tensor& a) { return a; }, x, dw), StartsWith("jvp:") && ContainsSubstring("[2, 3]"));
}

TEST_CASE("jvp keeps the conventions at poles") {
    const auto f = [](const Tensor& x) { return where(x > 1, log(x), 3 * x); };
    CHECK_CLOSE(jvp(f, tensor({0, 2}, f64), ones({2}, f64)).second, tensor({3.0, 0.5}, f64));
    CHECK_CLOSE(jvp([](const Tensor& x) { return sqrt(x); }, tensor({0, 4}, f64), tensor({0, 1}, f64)).second,
                tensor({0.0, 0.25}, f64));
}

TEST_CASE("jvp and hvp go through a model, in both styles") {
    seed(1);
    const Chain model = cast(Chain{Dense{3, 4, tanh}, Dense{4, 2}}, f64);
    const Tensor x = randn({5, 3}, f64), flat = flatten(model), v = randn(flat.shape(), f64);
    const Chain direction = unflatten(model, v);
    const auto moved = [&](double step) { return unflatten(model, flat + step * v); };
    const auto loss = [&](const Chain& m) { return sum(square(m(x))); };

    const Tensor dy = jvp([&](const Chain& m) { return m(x); }, model, direction).second;
    CHECK(testing::relative_error(dy, (moved(1e-6)(x) - moved(-1e-6)(x)) / 2e-6) < 1e-7);
    CHECK_CLOSE(jvp([&] { return model(x); }, params(model), direction).second, dy);

    const Tensor curvature = flatten(hvp(loss, model, direction));
    const Tensor measured = (flatten(gradient(loss, moved(1e-6))) - flatten(gradient(loss, moved(-1e-6)))) / 2e-6;
    CHECK(testing::relative_error(curvature, measured) < 1e-7);
    CHECK_CLOSE(flatten(hvp([&] { return loss(model); }, params(model), direction)), curvature);
    CHECK_CLOSE(matmul(hessian([&](const Tensor& p) { return loss(unflatten(model, p)); }, flat), v), curvature);
    CHECK_THROWS_WITH(hvp(loss, model, Dense{3, 4}), StartsWith("hvp:"));
}

TEST_CASE("a Jacobian has the axes of the result and then those of the argument") {
    seed(1);
    const JacobianOptions options{GENERATE(JacobianMode::automatic, JacobianMode::forward, JacobianMode::reverse)};
    const Tensor a = randn({4, 3, 2}, f64), x = randn({2}, f64);
    int calls = 0;
    const auto linear = [&](const Tensor& at) { return ++calls, matmul(a, at); };
    CHECK_CLOSE(jacobian(linear, x, options), a);
    CHECK(calls == 1);
    CHECK_CLOSE(jacobian([](const Tensor& at) { return sum(at * at); }, a, options), 2 * a);
    CHECK(jacobian([](const Tensor& at) { return cast(at, f64); }, ones({2}), options).dtype() == f32);
    CHECK(jacobian([](const Tensor& at) { return at; }, zeros({0}), options).shape() == Shape{0, 0});
    CHECK_GRADIENT(
        [&](const Tensor& at) {
            return jacobian([&](const Tensor& z) { return sin(linear(z)) * at[0]; }, at, options);
        },
        x);
}

TEST_CASE("a Jacobian takes as many sweeps as its shorter side") {
    int sweeps = 0;
    const auto counted = custom_rule(
        "counted", [](const Tensor& x) { return x; },
        [&](const Tensor& dy, const Tensor&, const Tensor&) { return ++sweeps, dy; });
    jacobian([&](const Tensor& x) { return counted(broadcast_to(x, {50, 2})); }, ones({2}));
    CHECK(sweeps == 1);
    jacobian([&](const Tensor& x) { return sum(counted(x), 0); }, ones({50, 2}));
    CHECK(sweeps == 3);
}

TEST_CASE("Hessians match closed forms, and nest") {
    const auto f = [](const Tensor& x) { return 100 * square(x[1] - x[0] * x[0]) + square(1 - x[0]); };
    CHECK_CLOSE(hessian(f, tensor({1, 1}, f64)), tensor({802, -400, -400, 200}, {2, 2}, f64));
    CHECK_CLOSE(hessian([](const Tensor& x) { return sum(x); }, ones({2, 3}, f64)), zeros({2, 3, 2, 3}, f64));
    CHECK_CLOSE(gradient([&](const Tensor& x) { return hessian(f, x)(0, 0); }, tensor({1, 1}, f64)),
                tensor({2400, -400}, f64));
    const auto second = [](Real x) { return hessian([](Real t) { return pow(t, 5); }, x); };
    CHECK(hessian(second, 2.0) == Approx(240).epsilon(1e-6));
    CHECK(hvp(rosenbrock, vector{1.0, 1.0}, vector{1.0, 0.0}) == vector{802.0, -400.0});
}
