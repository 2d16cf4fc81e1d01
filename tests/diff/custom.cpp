#include "checks.hpp"
#include "ebb/nn.hpp"

using namespace ebb;

namespace {

double cubed(double x) { return x * x * x; }

Tensor cube_of(const Tensor& x) { return x * x * x; }

/// 3 x^2, off the tape.
Tensor raw_slope(const Tensor& x) {
    std::vector<double> slopes = x.to_vector();
    for (double& slope : slopes) slope *= 3 * slope;
    return tensor(slopes, x.shape(), x.dtype());
}

}  // namespace

TEST_CASE("a scalar rule in Reals nests") {
    const auto cube = custom_rule("cube", cubed, [](Real dy, Real, Real x) { return dy * 3 * x * x; });
    CHECK(cube(2) == 8);
    CHECK(gradient(cube, 1.0) == 3);
    CHECK(gradient(cube, 2.0) == 12);
    CHECK(hessian(cube, 2.0) == 12);
    CHECK(gradient([&](Real x) { return hessian(cube, x); }, 2.0) == 6);

    const auto power = custom_rule(
        "power", [](double a, double b) { return std::pow(a, b); },
        [](auto dy, auto y, auto a, auto b) {
            return std::pair{dy * b * y / a, dy * y * log(a)};
        });
    check_op([&](const Tensor& x) { return power(x[0], x[1]) + power(x[0], 2); }, {{2}}, {.low = 0.5});
}

TEST_CASE("a scalar rule in doubles serves both modes, and throws by name at second order") {
    const auto cube =
        custom_rule(std::string("my ") + "cube", cubed, [](double dy, double, double x) { return dy * 3 * x * x; });
    CHECK(gradient([&](Real x) { return 2 * cube(x); }, 2.0) == 24);
    CHECK(jvp(cube, 2.0, 0.5).second == 6);
    CHECK(gradient([&](Real w) { return w * w * gradient(cube, Real(2)); }, 1.0) == 24);
    for (const double x : {0.0, 2.0}) {
        CHECK_THROWS_WITH(hessian(cube, x), StartsWith("my cube:"));
        CHECK_THROWS_WITH(gradient([&](Real t) { return jvp(cube, t, 1.0).second; }, x), StartsWith("my cube:"));
    }
}

TEST_CASE("a tensor rule in ops nests, and takes Reals, Params and integers") {
    const auto scaled_cube = custom_rule(
        "scaled_cube", [](const Tensor& x, double s) { return s * cube_of(x); },
        [](const Tensor& dy, const Tensor&, const Tensor& x, Real s) {
            return std::tuple{3 * s * dy * x * x, sum(dy * cube_of(x))};
        });
    check_op([&](const Tensor& x, const Tensor& s) { return scaled_cube(x, s[0]); }, {{2, 3}, {1}});
    const Param w{tensor({2.0}, f64)};
    CHECK(value(gradient([&] { return scaled_cube(w, 1); }, params(w))[w]) == 12);

    const auto picked = custom_rule(
        "picked", [](const Tensor& x, const Tensor& at) { return sum(gather(x, at)); },
        [](Real dy, Real, const Tensor& x, const Tensor& at) {
            return std::tuple{scatter_add(zeros_like(x), at, full({}, dy, x.dtype())), std::nullopt};
        });
    check_op([&](const Tensor& x) { return picked(x, tensor({0, 2, 0}, i64)); }, {{3}});
}

TEST_CASE("a rule replaces the steps of its function") {
    const auto straight_through = custom_rule(
        "straight_through", [](const Tensor& x) { return round(x); },
        [](const Tensor& dy, const Tensor&, const Tensor&) { return clamp(dy, -1, 1); });
    const auto loss = [&](const Tensor& x) { return dot(straight_through(x), tensor({0.5, 7.0})); };
    CHECK_CLOSE(gradient(loss, tensor({0.2, 1.7})), tensor({0.5, 1.0}));
}

TEST_CASE("a tensor rule that leaves the tape is never differentiated in silence") {
    const Tensor x = tensor({0, 2}, f64);
    const auto raw = custom_rule("raw", cube_of, [](const Tensor& dy, const Tensor&, const Tensor& at) {
        return tensor(dy.to_vector(), dy.shape(), f64) * raw_slope(at);
    });
    CHECK_CLOSE(gradient([&](const Tensor& at) { return sum(raw(at)); }, x), tensor({0, 12}, f64));
    CHECK_THROWS_WITH(hessian([&](const Tensor& at) { return sum(raw(at)); }, x), StartsWith("raw:"));
    CHECK_THROWS_WITH(jvp(raw, x, x), StartsWith("raw:"));
    CHECK(sum(jacobian([&](const Tensor& at) { return raw(broadcast_to(at, {9, 2})); }, x)) == 108);

    const auto half_raw = custom_rule(
        "half_raw", cube_of, [](const Tensor& dy, const Tensor&, const Tensor& at) { return dy * raw_slope(at); },
        {.first_order_only = true});
    CHECK_CLOSE(jvp(half_raw, x, x).second, tensor({0, 24}, f64));
    CHECK_THROWS_WITH(hessian([&](const Tensor& at) { return sum(half_raw(at)); }, x), StartsWith("half_raw:"));
}

TEST_CASE("a wrong adjoint, or a captured tracked value, is an error") {
    const auto identity_rule = [](const Tensor& dy, const Tensor&, const Tensor&) { return dy; };
    const auto turned = custom_rule(
        "turned", [](const Tensor& x) { return transpose(x); }, identity_rule);
    CHECK_THROWS_WITH(gradient([&](const Tensor& x) { return sum(turned(x)); }, ones({2, 3})),
                      "turned: expected the rule to give f32[2, 3] for argument 0, got f32[3, 2]");

    const Param w{ones({2})};
    const auto shifted = custom_rule(
        "shifted", [&](const Tensor& x) { return x + w; }, identity_rule);
    CHECK_THROWS_WITH(gradient([&] { return sum(shifted(ones({2}))); }, params(w)), StartsWith("shifted:"));
    CHECK_CLOSE(gradient([&](const Tensor& x) { return sum(shifted(x)); }, ones({2})), ones({2}));

    const auto captures = [](Real t) {
        return custom_rule(
            "times", [&](double x) { return x * t; }, [&](Real dy, Real, Real) { return dy * t; })(2);
    };
    CHECK_THROWS_WITH(gradient(captures, 1.0), StartsWith("times:"));
}

TEST_CASE("elementwise runs branches and loops, with broadcasting") {
    seed(1);
    const auto piecewise = [](auto a, auto b, auto c) {
        if (a > b) return a * sin(c);
        for (int i = 0; i < 3; ++i) b = tanh(b * c + a);
        return b;
    };
    const auto f = [&](const Tensor& a, const Tensor& b, const Tensor& c) { return elementwise(piecewise, a, b, c); };
    check_op(f, {{2, 3}, {3}, {2, 1}});
    check_op(f, {{}, {1}, {}});
    check_op(f, {{3, 201}, {3, 1}, {201}});

    const Tensor a = randn({3, 400}, f64), b = randn({400}, f64), c = randn({3, 1}, f64);
    CHECK_CLOSE(f(a, b, c), where(a > b, a * sin(c), tanh(tanh(tanh(b * c + a) * c + a) * c + a)));
    CHECK_CLOSE(jvp([&](const Tensor& x) { return f(x, b - 100, c); }, a, a).second, a * sin(c));
    CHECK(f(zeros({0, 2}), ones({2}), ones({})).shape() == Shape{0, 2});
    CHECK_THROWS_WITH(f(a, ones({7}, f64), c), StartsWith("elementwise:") && ContainsSubstring("[7]"));
    CHECK_THROWS_WITH(f(a, ones({1}), c), StartsWith("elementwise:") && ContainsSubstring("f32"));
}

TEST_CASE("elementwise calls its function once an element, and takes Params and masks") {
    int calls = 0;
    const auto masked_root = [&](auto x, auto keep) { return ++calls, keep != 0 ? sqrt(x) : 0.0; };
    const Param w{tensor({4, 0, 0})};
    const auto loss = [&] { return elementwise(masked_root, w, tensor({1, 0, 1}, boolean))[0]; };
    CHECK_CLOSE(gradient(loss, params(w))[w], tensor({0.25, 0.0, 0.0}));
    CHECK(calls == 3);
}

TEST_CASE("check_gradient passes right gradients of every kind of argument") {
    seed(1);
    const Chain model{Dense{3, 4, tanh}, Dropout{0.3}, Dense{4, 2}};
    const Chain precise = cast(model, f64);
    const Tensor x = randn({5, 3}, f64), before = flatten(precise);
    const Rng draws = default_rng();
    CHECK_GRADIENT([&](const Chain& m, const Tensor& in, Real s) { return s * m(in); }, precise, x, 2);
    CHECK_GRADIENT([&] { return sum(square(model(cast(x, f32)))); }, params(model));
    CHECK_GRADIENT([](const std::vector<Real>& p, Real q) { return p[0] * exp(p[1]) / q; }, std::vector{1.0, 2.0}, 1e6);
    CHECK_GRADIENT([](Real t) { return log(t) + abs(t - 2e-7); }, 1e-7);
    CHECK(default_rng() == draws);
    CHECK(all_true(flatten(precise) == before));
}

TEST_CASE("check_gradient names the entry whose gradient is wrong") {
    seed(1);
    const auto wrong_at = [](Index position, double error) {
        return custom_rule("wrong", cube_of, [=](const Tensor& dy, const Tensor&, const Tensor& x) {
            Tensor dx = reshape(3 * dy * x * x, {-1});
            dx[position] *= 1 + error;
            return reshape(dx, x.shape());
        });
    };
    CHECK_THAT(check_gradient(wrong_at(4, 1e-4), ones({2, 3}, f64)).fault, StartsWith("argument 0 at [1, 1]:"));
    CHECK(check_gradient({.tolerance = 1e-3}, wrong_at(4, 1e-4), ones({2, 3}, f64)));
    CHECK_FALSE(check_gradient(wrong_at(4, 0.1), ones({2, 3})));
    CHECK_FALSE(check_gradient(wrong_at(4, std::nan("")), ones({2, 3}, f64)));
    CHECK_FALSE(check_gradient({.most_entries = 3}, wrong_at(777, 1), ones({1000}, f64)));

    const Dense layer{2, 2, {.dtype = f64}};
    const auto forgets_bias = [](const Dense& m) { return sum(m.weight) + value(sum(m.bias)); };
    CHECK_THAT(check_gradient(forgets_bias, layer).fault, StartsWith("argument 0, bias at [0]:"));
}

TEST_CASE("a rule that reads raw numbers has first derivatives, and refuses second ones") {
    const auto cube = [](double x) { return x * x * x; };
    const auto check = [](const auto& f) {
        CHECK(gradient(f, 2.0) == 12);
        CHECK(jvp(f, 2.0, 1.0).second == 12);
        CHECK_THROWS_WITH(hessian(f, 2.0), StartsWith("cube") && ContainsSubstring("raw number"));
    };
    check(custom_rule("cube", cube, [](Real dy, Real, Real x) { return dy * 3 * value(x) * value(x); }));
    check(custom_rule("cube", cube, [](Real dy, Real, Real x) { return dy * 3 * x * value(x); }));
    check(custom_rule("cube", cube, [](Real dy, Real y, Real x) { return dy * 3 * value(2 * y) / (2 * x); }));

    const auto on_tensors = [](auto square_of) {
        const auto f = custom_rule(
            "cube", [](const Tensor& x) { return x * x * x; },
            [=](const Tensor& dy, const Tensor&, const Tensor& x) { return dy * 3 * square_of(x); });
        return [f](Real x) { return sum(f(stack({x}))); };
    };
    check(on_tensors([](const Tensor& x) { return x * tensor(x.to_vector()); }));
    check(on_tensors([](const Tensor& x) { return x * value(x); }));
    check(on_tensors([](const Tensor& x) { return x * value(x[0]); }));

    const auto in_ops = on_tensors([](Tensor x) {
        x[0] = clamp(x[0], 0, 5);
        return where(x > x[0] - 1, x * x[0], full({}, sum(x), f64));
    });
    CHECK(hessian(in_ops, 2.0) == 12);
}
