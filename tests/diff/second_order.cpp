// Second derivatives of scalar code, and Jacobians of several arguments and directions.

#include "checks.hpp"
#include "ebb/nn.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using namespace std;

namespace {

using Step = Real (*)(Real, Real);

/// `work()` under one more gradient call, where scalar steps are nodes instead of records with their curvature.
template <class Work>
Tensor one_call_deeper(Work work) {
    Tensor result;
    gradient([&](Real t) { return result = stop_gradient(work()), t; }, 0.0);
    return result;
}

/// Both operands tracked, either one, and the same twice, each with a scale that is not 1.
void check_curvature(const char* name, Step step) {
    const bool takes_an_order = string_view(name).starts_with("polygamma");
    const auto forms = [&](const Tensor& x) {
        const Real a = 2 * x[0], b = -4 * x[1];
        return stack({step(a, b), step(a, value(b)), step(value(a), b), takes_an_order ? b : step(b, b)});
    };
    for (const double a : takes_an_order ? vector{0.0, 2.0} : vector{-1.3, 0.0, 0.4, 1.0, 1.7}) {
        for (const double b : {0.0, 0.4, 1.7}) {
            const Tensor x = tensor({a / 2, b / -4}, f64);
            for (Index k = 0; k < 4; ++k) {
                INFO(name << " at " << a << ", " << b << " in form " << k);
                const auto f = [&](const Tensor& at) { return square(at[1] + forms(at)[k] + 1); };
                const Tensor expected = one_call_deeper([&] { return hessian(f, x); });
                // At a pole, the order of the products decides between an infinity and a NaN.
                if (all_true(isfinite(expected))) CHECK_CLOSE(hessian(f, x), expected);
            }
        }
    }
}

const auto rosenbrock = [](const auto& x) {
    Real total = 0;
    for (Index i = 0; i + 1 < Index(x.size()); ++i) total += 100 * square(x[i + 1] - x[i] * x[i]) + square(1 - x[i]);
    return total;
};

Tensor rosenbrock_hessian(const Tensor& x) {
    Tensor h = zeros({x.size(), x.size()}, f64);
    for (Index i = 0; i + 1 < x.size(); ++i) {
        h(i, i) += 1200 * x[i] * x[i] - 400 * x[i + 1] + 2;
        h(i + 1, i + 1) += 200;
        h(i, i + 1) = h(i + 1, i) = -400 * x[i];
    }
    return h;
}

/// Scalar steps around tensor ops, elements that are overwritten, and work that is never used.
Tensor mixed_program(Tensor x) {
    const Real dead = log(x[0] - x[0]) * x[1];
    for (Index i = 1; i < x.size(); ++i) x[i] = x[i] * sin(x[i - 1]) + (dead > 0 ? 1 : 0.5);
    const Tensor h = tanh(x * sum(x) / 10);
    vector<Real> out;
    for (Index i = 0; i < h.size(); ++i) out.push_back(h[i] / (1 + square(h[h.size() - 1 - i])));
    return stack(out, x.dtype());
}

}  // namespace

TEST_CASE("every function has one second derivative, however deep the nesting") {
#define CHECK_STEP(expression) \
    check_curvature(#expression, []([[maybe_unused]] Real a, [[maybe_unused]] Real b) { return expression; });
#define UNARY(name, ...) CHECK_STEP(name(a))
#define BINARY(name, ...) CHECK_STEP(name(a, b))
#define OPERATOR(name, a_reads, da, b_reads, db, op) CHECK_STEP(a op b)
    EBB_UNARY_FUNCTIONS(UNARY);
    EBB_NAMED_BINARY_FUNCTIONS(BINARY);
    EBB_OPERATORS(OPERATOR);
}

TEST_CASE("hvp through a long loop is right, in memory of the gradient's order") {
    seed(1);
    const Tensor x = randn({10'000}, f64), v = randn({10'000}, f64);
    const auto peak_bytes = [](auto work) {
        reset_peak_memory();
        const size_t before = memory_stats().peak;
        work();
        return memory_stats().peak - before;
    };
    const auto in_ops = [](const Tensor& at) {
        const Tensor head = slice(at, 0, 0, at.size() - 1), tail = slice(at, 0, 1, at.size());
        return sum(100 * square(tail - head * head) + square(1 - head));
    };
    CHECK_CLOSE(hvp(rosenbrock, x, v), hvp(in_ops, x, v));
    CHECK_CLOSE(tensor(hvp(rosenbrock, x.to_vector(), v.to_vector()), f64), hvp(in_ops, x, v));
    CHECK(peak_bytes([&] { hvp(rosenbrock, x, v); }) < 6 * peak_bytes([&] { gradient(rosenbrock, x); }));
}

TEST_CASE("scalar code nests in every combination") {
    seed(1);
    const Tensor x = randn({5}, f64), v = randn({5}, f64);
    const auto loss = [](const Tensor& at) { return sum(square(mixed_program(at))); };
    CHECK_GRADIENT([&](const Tensor& at) { return sum(square(gradient(loss, at))); }, x);
    CHECK_GRADIENT([&](const Tensor& at) { return sum(square(jvp(mixed_program, at, at * v).second)); }, x);
    CHECK_GRADIENT([&](const Tensor& at) { return sum(square(hvp(loss, at, v))); }, x);
    CHECK_CLOSE(jvp([&](const Tensor& at) { return gradient(loss, at); }, x, v).second, hvp(loss, x, v));

    // A pullback made under two calls, and used under three.
    const auto deeper = [](Real t) {
        const auto back = pullback([](Real u) { return u * u * u; }, t).second;
        const auto slope = [&](Real r) { return gradient([&](Real s) { return square(back(s)); }, r); };
        return gradient(slope, t);  // 18 t^4
    };
    CHECK(gradient(deeper, 2.0) == 576);

    // Inputs that are tracked or not, a captured value with its own curvature, and one that is dead.
    Real dead;
    gradient([&](Real t) { return dead = t * t; }, 3.0);
    const auto captures = [&](Real t) {
        const Real cube = t * t * t;
        const auto inner = [&](const vector<Real>& p) { return dead * cube * p[0] * p[1] * p[2] * p[2]; };
        return gradient(inner, vector<Real>{t, 5, t})[2];  // 90 t^5
    };
    CHECK(gradient(captures, 2.0) == 7200);
}

TEST_CASE("directions swept together give what each gives alone") {
    const JacobianOptions options{GENERATE(JacobianMode::forward, JacobianMode::reverse)};
    seed(1);
    const Tensor x = randn({19}, f64), v = randn({19}, f64);
    testing::under({.elements_per_record = GENERATE(0.0, 1e18)}, [&] {
        CHECK_CLOSE(hessian(rosenbrock, x), rosenbrock_hessian(x));
        CHECK_CLOSE(hessian(rosenbrock, x.to_vector()), rosenbrock_hessian(x));
        CHECK(testing::relative_error(hessian(rosenbrock, cast(x, f32)), cast(rosenbrock_hessian(x), f32)) < 1e-5);

        const Tensor measured = (mixed_program(x + 1e-6 * v) - mixed_program(x - 1e-6 * v)) / 2e-6;
        CHECK(testing::relative_error(matmul(jacobian(mixed_program, x, options), v), measured) < 1e-7);

        const auto roots = [](const vector<Real>& p) { return vector{sqrt(p[0]) + p[1], p[1] * p[2], 0 * sqrt(p[0])}; };
        CHECK(jacobian(roots, vector{0.0, 2.0, 3.0}, options).to_vector() ==
              vector<double>{HUGE_VAL, 1, 0, 0, 3, 2, 0, 0, 0});
    });
}

TEST_CASE("a Jacobian has a block for each argument") {
    const JacobianOptions options{GENERATE(JacobianMode::automatic, JacobianMode::forward, JacobianMode::reverse)};
    const Tensor x = tensor({1, 2, 3});
    const auto f = [](const Tensor& a, Real t, const vector<Real>& p, const Tensor&) { return a * t * p[1]; };
    const auto [in_a, in_t, in_p, in_none] = jacobian(options, f, x, 2, vector{4.0, 5.0}, zeros({0, 2}));
    CHECK((in_a.dtype() == f32 && in_t.dtype() == f64));
    CHECK_CLOSE(in_a, 10 * eye(3));
    CHECK_CLOSE(in_t, tensor({5, 10, 15}, f64));
    CHECK_CLOSE(in_p, tensor({0, 2, 0, 4, 0, 6}, {3, 2}, f64));
    CHECK(in_none.shape() == Shape{3, 0, 2});

    CHECK_CLOSE(jacobian([](Real a, Real b) { return a / b; }, 1.0, 2.0)[1], full({}, -0.25, f64));
    CHECK_CLOSE(jacobian([](const Tensor& w) { return w; }, Param{ones({2, 1})}, options),
                reshape(eye(2), {2, 1, 2, 1}));
    CHECK_THROWS_WITH(jacobian([](Real, const Tensor& n) { return n; }, 1.0, ones({2}, i64)),
                      StartsWith("jacobian: expected f32 or f64"));
}

TEST_CASE("a Hessian has a block for each pair of arguments") {
    const Tensor x = tensor({1, 2}, f64);
    const auto f = [](const Tensor& a, Real t) { return sum(a * a) * t * t * t; };
    const auto h = hessian(f, x, 2.0);
    CHECK_CLOSE(h[0][0], 16 * eye(2, f64));
    CHECK_CLOSE(h[0][1], 24 * x);
    CHECK_CLOSE(h[1][0], 24 * x);
    CHECK_CLOSE(h[1][1], full({}, 60, f64));
    CHECK_GRADIENT([&](const Tensor& a, Real t) { return sum(square(hessian(f, a, t)[0][1])); }, x, 2.0);
    CHECK_THROWS_WITH(hessian([](const Tensor& a) { return sum(a); }, ones({1, 1, 1, 1, 1})),
                      StartsWith("hessian: expected at most 8 axes"));
}

TEST_CASE("a tree counts as its flattened parameters") {
    seed(1);
    const Chain model = cast(Chain{Dense{3, 4, tanh}, Dense{4, 2}}, f64);
    const Tensor x = randn({20, 3}, f64), flat = flatten(model);
    const auto output = [&](const Chain& m) { return m(x); };
    const auto loss = [&](const Chain& m) { return sum(square(m(x))); };

    const Tensor slopes = jacobian([&](const Tensor& p) { return output(unflatten(model, p)); }, flat);
    CHECK_CLOSE(jacobian(output, model), slopes);
    CHECK_CLOSE(jacobian(output, model, {.mode = JacobianMode::reverse}), slopes);
    CHECK_CLOSE(jacobian([&] { return model(x); }, params(model)), slopes);
    CHECK_CLOSE(jacobian([](const Tensor& in, const Chain& m) { return m(in); }, x, model)[1], slopes);

    const Tensor curvature = hessian([&](const Tensor& p) { return loss(unflatten(model, p)); }, flat);
    CHECK_CLOSE(hessian(loss, model), curvature);
    CHECK_CLOSE(hessian([&] { return loss(model); }, params(model)), curvature);
}
