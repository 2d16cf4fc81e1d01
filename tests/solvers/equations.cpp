#include "ebb/core.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

const OdeOptions tight{.relative_tolerance = 1e-10, .absolute_tolerance = 1e-12};

Tensor decay(double, const Tensor& y) { return -y; }
Tensor vector_of(std::initializer_list<Real> numbers) { return stack(numbers); }

struct Spring {
    Param stiffness{tensor({4}, f64)};
    EBB_FIELDS(stiffness)
};

}  // namespace

TEST_CASE("solve_ode follows closed forms between its steps, to its tolerance, either way in time") {
    const auto forced = [](double t, const Tensor& y) { return stack({y[1], -y[0], std::cos(t) * y[2]}); };
    const double end = GENERATE(10.0, -10.0), tolerance = GENERATE(1e-4, 1e-7, 1e-11);
    const Tensor t = linspace(0, end, 301, f64), y0 = vector_of({0, 1, 1});
    const Tensor path = solve_ode(forced, y0, t, {.relative_tolerance = tolerance, .absolute_tolerance = tolerance});
    CHECK(relative_error(path, stack({sin(t), cos(t), exp(sin(t))}, 1)) < 20 * tolerance);
    CHECK(all_true(row(path, 0) == y0));
}

TEST_CASE("solve_ode's steps are of fifth order, and the times asked for add none") {
    const auto calls_for = [](double tolerance, Index times) {
        int calls = 0;
        const auto counted = [&](double, const Tensor& y) { return ++calls, stack({y[1], -y[0]}); };
        solve_ode(counted, vector_of({0, 1}), linspace(0, 20, times, f64), {tolerance, tolerance});
        return static_cast<double>(calls);
    };
    CHECK_THAT(calls_for(1e-12, 2) / calls_for(1e-7, 2), WithinRel(10.0, 0.1));
    CHECK(calls_for(1e-7, 1000) == calls_for(1e-7, 2));
}

TEST_CASE("solve_ode takes any shape, and times that repeat, are far from zero, or are doubles") {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{3, 37}}) {
        const Tensor y0 = ones(shape), path = solve_ode(decay, y0, tensor({0, 0, 1, 1}, i64));
        CHECK(relative_error(path, stack({y0, y0, y0 / std::numbers::e, y0 / std::numbers::e})) < 2e-6);
        CHECK(all_true(solve_ode(decay, y0, tensor({5})) == unsqueeze(y0, 0)));
    }
    CHECK_THAT(value(solve_ode(decay, ones({}, f64), std::vector{1e12, 1e12 + 1})[1]), WithinRel(std::exp(-1), 1e-5));
}

TEST_CASE("longest_step keeps solve_ode from stepping over a pulse") {
    const auto pulse = [](double t, const Tensor&) { return full({}, std::exp(-1e4 * (t - 7) * (t - 7)), f64); };
    const Tensor path = solve_ode(pulse, zeros({}, f64), tensor({0, 10}), {.longest_step = 0.02});
    CHECK_THAT(value(path[1]), WithinRel(std::sqrt(std::numbers::pi) / 100, 1e-5));
}

TEST_CASE("solve_ode is differentiable in its start and in what it captures") {
    // Loose tolerances and a longest step fix the steps, which finite differences would otherwise move.
    const auto solved = [](const Tensor& y0, const Tensor& a, const Tensor& b) {
        const Real push = b[0];
        const auto f = [&](double t, const Tensor& y) { return tanh(matmul(a, y)) + push * std::sin(t); };
        return solve_ode(f, y0, tensor({0.0, 0.3, 1.0}), {1e3, 1e-4, 100, 0.25});
    };
    check_op(solved, {{2}, {2, 2}, {1}});
    check_op([&](const Tensor& y0) { return solved(y0, eye(19, y0.dtype()), ones({1})); }, {{19}});
    // Here one tensor is the start and every slope.
    check_op(
        [](const Tensor& v) {
            return solve_ode([&](double, const Tensor&) { return v; }, v, tensor({0, 1, 2}));
        },
        {{3}});
}

TEST_CASE("solve_ode does the same with an array of Reals as with a tensor") {
    using Pair = std::array<Real, 2>;
    const auto on_reals = [](const Tensor& x, const OdeOptions& options) {
        const auto f = [&](double t, const Pair& y) { return Pair{y[1], x[2] * t - sin(y[0])}; };
        return cast(solve_ode(f, Pair{x[0], x[1]}, tensor({0.0, 0.3, 3.0}), options), x.dtype());
    };
    const auto on_tensors = [](const Tensor& x) {
        const auto f = [&](double t, const Tensor& y) { return stack({y[1], x[2] * t - sin(y[0])}); };
        return solve_ode(f, slice(x, 0, 0, 2), tensor({0.0, 0.3, 3.0}));
    };
    check_op([&](const Tensor& x) { return on_reals(x, {1e3, 1e-4, 100, 0.05}); }, {{3}});
    const auto adaptive = [&](const Tensor& x) { return on_reals(x, {}); };
    for (const Tensor& x : {vector_of({1, -1, 0.2}), zeros({3}, f64)}) {
        CHECK(relative_error(adaptive(x), on_tensors(x)) < 1e-10);
        // Each follows its derivative along another direction, and so takes other steps.
        CHECK(relative_error(jacobian(adaptive, x), jacobian(on_tensors, x)) < 1e-5);
    }
    CHECK_THROWS_WITH(adaptive(vector_of({1, 1, 1}) / 0), ContainsSubstring("finite y0"));
}

TEST_CASE("solve_ode's derivatives match closed forms, in a Param and to second order") {
    const auto position = [](const Spring& spring) {
        const auto f = [&](double, const Tensor& y) { return stack({y[1], -spring.stiffness[0] * y[0]}); };
        return solve_ode(f, vector_of({1, 0}), tensor({0, 3}), tight)(1, 0);  // cos(3 sqrt(stiffness))
    };
    const Spring spring, direction{Param{ones({1}, f64)}};
    CHECK_THAT(value(gradient(position, spring).stiffness[0]), WithinRel(-0.75 * std::sin(6), 1e-8));
    CHECK_THAT(value(gradient(checkpoint(position), spring).stiffness[0]), WithinRel(-0.75 * std::sin(6), 1e-8));
    CHECK_THAT(value(hvp(position, spring, direction).stiffness[0]),
               WithinRel(3 * std::sin(6) / 32 - 9 * std::cos(6) / 16, 1e-8));
}

TEST_CASE("solve_ode's derivatives are right where the solution, or a part of it, is at rest") {
    const auto at_the_end = [](const Tensor& y0) {
        const auto f = [](double, const Tensor& y) { return stack({-0.01 * y[0], 9 * y[2], -9 * y[1]}); };
        return row(solve_ode(f, y0, tensor({0, 2})), 1);
    };
    const double c = std::cos(18), s = std::sin(18);
    for (const double first : {0.0, 1.0}) {
        CHECK(relative_error(jacobian(at_the_end, vector_of({first, 0, 0})),
                             tensor({std::exp(-0.02), 0, 0, 0, c, s, 0, -s, c}, {3, 3}, f64)) < 1e-5);
    }
    const auto filled = [](Real inflow) {
        return solve_ode([&](double, const Tensor& y) { return inflow - 5 * y; }, zeros({}, f64), tensor({0, 4}))[1];
    };
    CHECK_THAT(gradient(filled, 0.0), WithinRel(0.2, 1e-5));
}

TEST_CASE("a step of solve_ode that leaves the domain is tried again, and the sweep does not run it") {
    int calls = 0, outside = 0, swept = 0;
    const auto counted = custom_rule(
        "counted", [&](const Tensor& y) { return outside += any_true(!(y >= 0)) ? 1 : 0, y; },
        [&](const Tensor& dy, const Tensor&, const Tensor&) { return ++swept, dy; });
    const auto level = [&](Real rate) {
        const auto f = [&](double, const Tensor& y) { return ++calls, -rate * square(sqrt(counted(y))); };
        const Tensor path = solve_ode(f, ones({}, f64), tensor({0, 2, 40}));
        return path[1] + path[2];
    };
    const auto back = pullback(level, 1.0).second;
    swept = 0;
    CHECK_THAT(back(1), WithinRel(-2 * std::exp(-2), 1e-5));
    CHECK(outside > 0);
    CHECK(swept <= calls - 6);
}

TEST_CASE("solve_ode says where and why it failed") {
    const Tensor one = ones({}, f64), times = tensor({0, 2});
    const auto stiff = [](double t, const Tensor& y) { return -1e7 * (y - std::cos(t)); };
    CHECK_THROWS_AS(solve_ode(stiff, one, times, {.max_steps = 20}), SolverError);
    CHECK_THROWS_WITH(solve_ode(stiff, one, times, {.method = OdeMethod::dormand_prince}),
                      ContainsSubstring("time 0.003"));
    CHECK_THROWS_WITH(solve_ode([](double, const Tensor& y) { return y * y; }, one, times),
                      ContainsSubstring("vanish at time 1"));
    CHECK_THROWS_AS(solve_ode(decay, one / 0, times), SolverError);
    CHECK_THROWS_WITH(solve_ode([](double, const Tensor& y) { return log(-y); }, one, times),
                      ContainsSubstring("finite slope"));

    CHECK_THROWS_WITH(solve_ode([](double, const Tensor& y) { return stack({y[0]}); }, ones({1}), times),
                      "solve_ode: expected f to give a slope like y0, f32[1], got f64[1]");
    CHECK_THROWS_WITH(solve_ode(decay, arange(2), times), ContainsSubstring("f32 or f64"));
    CHECK_THROWS_WITH(solve_ode(decay, one, tensor({0, 2, 1})), ContainsSubstring("1 after 2, at position 2"));
    CHECK_THROWS_WITH(solve_ode(decay, one, times / 0), ContainsSubstring("finite times"));
    CHECK_THROWS_WITH(solve_ode(decay, one, zeros({0})), ContainsSubstring("at least one time"));
    CHECK_THROWS_WITH(solve_ode(decay, one, zeros({2, 2})), ContainsSubstring("vector of times"));
    CHECK_THROWS_WITH(gradient([&](const Tensor& t) { return sum(solve_ode(decay, one, t)); }, times),
                      ContainsSubstring("constant times"));
    CHECK_THROWS_WITH(solve_ode(decay, one, times, {.relative_tolerance = 0}), ContainsSubstring("relative_tolerance"));
    CHECK_THROWS_WITH(solve_ode(decay, one, times, {.longest_step = -1}), ContainsSubstring("longest_step"));
}

TEST_CASE("find_root is differentiable in what it captures, and not in its start") {
    const auto root = [](const Tensor& a, const Tensor& b, const Tensor& start) {
        return find_root([&](const Tensor& x) { return 5 * x + x * x * x + sin(matmul(a, x)) - b; }, start);
    };
    check_op(root, {{2, 2}, {2, 2}, {2, 2}}, {.low = -1, .high = 1});
}

TEST_CASE("find_root's derivatives are exact to any order, and in a Param") {
    const auto root = [](Real theta) { return find_root([&](Real x) { return x * x - theta; }, 1.0); };
    const auto slope = [&](Real theta) { return gradient(root, theta); };
    CHECK_THAT(value(root(4)), WithinRel(2.0, 1e-15));
    CHECK_THAT(gradient(root, 4.0), WithinRel(0.25, 1e-14));
    CHECK_THAT(hessian(root, 4.0), WithinRel(-1.0 / 32, 1e-14));
    CHECK_THAT(hessian(slope, 4.0), WithinRel(3.0 / 256, 1e-14));
    CHECK_THAT(gradient(checkpoint(root), 4.0), WithinRel(0.25, 1e-14));

    const auto frequency = [](const Spring& spring) {
        return sum(find_root([&](const Tensor& x) { return x * x - spring.stiffness; }, ones({1}, f64)));
    };
    CHECK_THAT(value(gradient(frequency, Spring{}).stiffness[0]), WithinRel(0.25, 1e-14));
}

TEST_CASE("find_root copes with starts from which whole Newton steps fail") {
    CHECK_THAT(value(find_root([](Real x) { return atan(x - 1); }, 30.0)), WithinRel(1.0, 1e-14));
    CHECK_THAT(value(find_root([](Real x) { return log(x); }, 50.0)), WithinRel(1.0, 1e-14));
    CHECK_THAT(value(find_root([](Real x) { return log(x); }, 1e-20)), WithinRel(1.0, 1e-14));
    CHECK_THAT(value(find_root([](Real x) { return exp(x) - 2; }, -100.0)), WithinRel(std::numbers::ln2, 1e-14));
    CHECK_THAT(value(find_root([](Real x) { return x * x; }, 1.0)), WithinAbs(0, 1e-13));
    CHECK(find_root([](const Tensor& x) { return x; }, zeros({0})).size() == 0);
}

TEST_CASE("find_root gives no root where f is steep, jumps or only tends to zero") {
    for (const double steepness : {1e9, 1e12, 1e20, 1e30}) {
        for (const double start : {1.0, -0.3, 1e-15}) {
            INFO(steepness << " from " << start);
            CHECK_THROWS_AS(find_root([&](Real x) { return steepness * abs(x) + 1; }, start), SolverError);
            CHECK_THROWS_AS(find_root([&](Real x) { return steepness * abs(x - 2) + 1; }, start), SolverError);
            CHECK_THROWS_AS(find_root([&](Real x) { return steepness * x * x + 1; }, start), SolverError);
            CHECK_THROWS_AS(find_root([&](Real x) { return steepness * x + (x > 0 ? 1 : -1); }, start), SolverError);
            const auto pair = [&](const Tensor& x) {
                return stack({steepness * abs(x[0]) + 1, 1e20 * (x[1] * x[1] - 2)});
            };
            CHECK_THROWS_AS(find_root(pair, vector_of({start, 1})), SolverError);
        }
    }
    CHECK_THROWS_WITH(find_root([](Real x) { return tanh(x) - 1; }, 0.0), ContainsSubstring("find_root"));
    CHECK_THROWS_WITH(find_root([](Real x) { return exp(x); }, -700.0), ContainsSubstring("find_root"));
}

TEST_CASE("find_root finds roots that rounding hides, at any scale") {
    for (const double scale : {1e-30, 1.0, 1e9, 1e30}) {
        for (const double start : {1.0, std::numbers::sqrt2}) {
            CHECK_THAT(value(find_root([&](Real x) { return scale * (x * x - 2); }, start)),
                       WithinRel(std::numbers::sqrt2, 1e-15));
        }
    }
    CHECK_THAT(value(find_root([](Real x) { return (x + 1e6) - 1e6 - 0.3; }, 1.0)), WithinRel(0.3, 1e-9));
    CHECK_THAT(value(find_root([](Real x) { return 1e10 * square(x - 1); }, 3.0)), WithinRel(1.0, 1e-10));
    CHECK_THAT(value(find_root([](Real x) { return x * x - 2; }, 1.0, {.relative_tolerance = 0.1})),
               WithinRel(std::numbers::sqrt2, 0.01));

    Rng rng(3);
    for (int trial = 0; trial < 40; ++trial) {
        const DType dtype = trial % 2 == 0 ? f32 : f64;
        const Tensor a = randn({12, 12}, dtype, rng) + 8 * eye(12, dtype), root = randn({12}, dtype, rng);
        const Tensor scales = exp(static_cast<double>(trial % 5) * randn({12}, dtype, rng));
        const auto bent = [&](const Tensor& x) { return matmul(a, x) + sin(x); };
        const Tensor target = bent(root) * (1 + 1e-7);
        const Tensor found = find_root([&](const Tensor& x) { return scales * (bent(x) - target); }, zeros_like(root));
        CHECK(relative_error(found, root) < (dtype == f32 ? 1e-3 : 1e-6));
    }
}

TEST_CASE("the solvers nest: shooting finds a speed, and its derivative") {
    const auto speed = [](Real target) {
        const auto spring = [](double, const Tensor& y) { return stack({y[1], -y[0]}); };
        return find_root(
            [&](Real v) {
                return solve_ode(spring, stack({0, v}), tensor({0, 1}), tight)(1, 0) - target;
            },
            0.0);
    };
    const auto [found, slope] = value_and_gradient(speed, 2.0);
    CHECK_THAT(found, WithinRel(2 / std::sin(1), 1e-9));
    CHECK_THAT(slope, WithinRel(1 / std::sin(1), 1e-9));
}

TEST_CASE("find_root says why it failed") {
    const auto rootless = [](Real x) { return x * x + 1; };
    CHECK_THROWS_AS(find_root(rootless, 0.7), SolverError);
    CHECK_THROWS_WITH(find_root(rootless, 0.0), ContainsSubstring("Jacobian is singular"));
    CHECK_THROWS_WITH(find_root([](Real x) { return exp(x); }, 0.0), ContainsSubstring("max_iterations = 100"));
    CHECK_THROWS_WITH(find_root([](Real x) { return log(x); }, -1.0), ContainsSubstring("not finite at the start"));
    CHECK_THROWS_WITH(find_root([](Real x) { return sqrt(x) - 1; }, 0.0), ContainsSubstring("Jacobian is not finite"));
    CHECK_THROWS_AS(gradient([](Real c) { return find_root([&](Real x) { return x * x - c; }, 0.0); }, 0.0),
                    SolverError);
    CHECK_THROWS_WITH(find_root([](const Tensor& x) { return slice(x, 0, 0, 1); }, ones({2})),
                      "find_root: expected f to give a residual like the start, f32[2], got f32[1]");
    CHECK_THROWS_WITH(find_root(rootless, 1.0, {.max_iterations = 0}), ContainsSubstring("max_iterations of 1"));
}
