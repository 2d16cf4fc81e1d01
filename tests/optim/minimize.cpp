#include "ebb/core.hpp"
#include "ebb/optim.hpp"
#include "support/close.hpp"
#include "support/warnings.hpp"

using namespace ebb;

namespace {

Real rosenbrock(const Tensor& x) {
    Real total = 0;
    for (Index i = 0; i + 1 < x.size(); ++i) total += 100 * square(x[i + 1] - x[i] * x[i]) + square(1 - x[i]);
    return total;
}

struct Line {
    Param slope, offset;
    EBB_FIELDS(slope, offset)
};

}  // namespace

TEST_CASE("L-BFGS solves Rosenbrock's valley in few evaluations") {
    Tensor x = tensor({-1.2, 1}, f64);
    const MinimizeResult result = minimize(rosenbrock, x);
    REQUIRE(result.converged);
    REQUIRE(result.evaluations < 70);
    require_close(x.to_vector(), {1, 1}, 1e-6);

    Tensor wide = zeros({50}, f64);
    REQUIRE(minimize(rosenbrock, wide, {.history_size = 5}).converged);
    require_close(wide.to_vector(), std::vector(50, 1.0), 1e-6);

    Tensor cut_short = tensor({-1.2, 1}, f64);
    const MinimizeResult early = minimize(rosenbrock, cut_short, {.max_iterations = 3});
    REQUIRE_FALSE(early.converged);
    REQUIRE(early.iterations == 3);
    REQUIRE(early.value == value(rosenbrock(cut_short)));
}

TEST_CASE("L-BFGS fits a tree in either style and dtype, and leaves frozen cells") {
    const DType dtype = GENERATE(f32, f64);
    const Tensor x = tensor({0, 1, 2, 3}, dtype), y = tensor({1, 2, 2, 4}, dtype);
    const Line line{Param{zeros({1}, dtype)}, Param{zeros({1}, dtype)}};
    const auto loss = [&](const Line& m) { return sum(square(m.slope * x + m.offset - y)); };
    freeze(line.offset);
    REQUIRE(minimize([&] { return loss(line); }, params(line)).converged);
    require_close(flatten(line).to_vector(), {18.0 / 14, 0}, 1e-4);
    unfreeze(line);
    REQUIRE(minimize(loss, line).converged);
    require_close(flatten(line).to_vector(), {0.9, 0.9}, 1e-4);
}

TEST_CASE("L-BFGS backs away from NaNs, and keeps the best point when the function throws") {
    const auto barrier = [](const Tensor& x) { return sum(100 * x - log(x)); };
    Tensor x = tensor({0.5}, f64);
    REQUIRE(minimize(barrier, x).converged);
    require_close(x.to_vector(), {0.01}, 1e-6);

    Tensor outside = tensor({-1}, f64);
    REQUIRE_THROWS_WITH(minimize(barrier, outside), ContainsSubstring("at the start"));

    Tensor unbounded = tensor({0}, f64);
    REQUIRE_FALSE(minimize([](const Tensor& t) { return sum(t); }, unbounded, {.max_iterations = 5}).converged);

    const Param w{tensor({3}, f64)};
    const auto fragile = [](const Param& p) { return p[0] == 3 ? square(p[0]) : throw Error("moved"); };
    REQUIRE_THROWS_WITH(minimize(fragile, w), "moved");
    REQUIRE(value(w[0]) == 3);
}

TEST_CASE("L-BFGS stopped by the edge of a domain has not converged, and logs nothing") {
    const testing::Warnings warnings;
    const double offset = GENERATE(0.0, 1e9);
    const double beyond = GENERATE(HUGE_VAL, 1e30);
    const MinimizeOptions options{.tolerance_change = GENERATE(0.0, 1e-9)};
    const auto walled = [&](const Tensor& x) -> Real {
        return x[0] < 0 ? beyond : offset + 40 * square(x[0] + 1) + square(x[1] - 3);
    };
    Tensor x = tensor({1, 0}, f64);
    REQUIRE_FALSE(minimize(walled, x, options).converged);
    REQUIRE(x[0] >= 0);

    const Param w{tensor({1, 0}, f64)};
    REQUIRE_FALSE(minimize([&] { return walled(w); }, params(w), options).converged);
    REQUIRE(warnings.all.empty());
}

TEST_CASE("L-BFGS stuck at a kink has not converged") {
    const auto ridge = [](const Tensor& x) { return 1e9 + 10 * abs(x[0] - x[1]) + square(x[0] + x[1] - 40) / 100; };
    Tensor x = tensor({1, 0}, f64);
    const bool converged = minimize(ridge, x).converged;
    REQUIRE((!converged || max(abs(x - 20)) < 1e-3));
}

TEST_CASE("L-BFGS finds the same minimum whatever is added to the function, or multiplies it") {
    const double offset = GENERATE(0.0, 1e6, 1e12);
    const double factor = GENERATE(1.0, 1e15);
    Tensor x = tensor({-1.2, 1}, f64);
    const auto moved = [&](const Tensor& at) { return factor * (offset + rosenbrock(at + 0.1)); };
    REQUIRE(minimize(moved, x).converged);
    require_close(x.to_vector(), {0.9, 0.9}, 1e-6);
    REQUIRE(minimize(moved, x).converged);
}

TEST_CASE("L-BFGS follows a narrow valley to its end") {
    const Tensor years = arange(60, f64) + 3950, y = 0.02 * years - 60 + cos(years);
    const Tensor centred = years - mean(years);
    Tensor line = zeros({2}, f64);
    REQUIRE(minimize([&](const Tensor& p) { return sum(square(p[0] + p[1] * years - y)); }, line).converged);
    REQUIRE_THAT(value(line[1]), WithinRel(value(dot(centred, y) / dot(centred, centred)), 1e-6));
}
