// Derivatives of solutions where the steps that suit the solution alone would not do, and stiff systems.

#include "ebb/core.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

Tensor until(double end) { return tensor({0.0, end}, f64); }

/// x(10) for x' = -x + sin(50 t) from 0.
const double shaken = (std::sin(500) - 50 * std::cos(500) + 50 * std::exp(-10)) / 2501;

template <class State>
std::array<Real, 3> robertson_rates(const Tensor& k, const State& y) {
    const Real made = k[0] * y[0] - k[2] * y[1] * y[2], used = k[1] * y[1] * y[1];
    return {-made, made - used, used};
}

Tensor robertson_constants() { return tensor({0.04, 3e7, 1e4}, f64); }

struct Forcing {
    Param weights{zeros({5, 5}, f64)};
    EBB_FIELDS(weights)
};

}  // namespace

TEST_CASE("a mode that symmetry keeps out of the solution is stable in its derivatives") {
    const auto mixed = [](const Tensor& y0, Real decay) {
        const auto f = [&](double, const Tensor& y) { return -decay * y + 20 * (flip(y, 0) - y); };
        return solve_ode(f, y0, until(3))(1, 0);
    };
    const Tensor even = ones({2}, f64);
    CHECK(relative_error(gradient([&](const Tensor& y0) { return mixed(y0, 1); }, even), 0.0248935 * even) < 1e-5);
    // Here the derivative is symmetric too, and only the backward sweep meets the mode.
    CHECK_THAT(gradient([&](Real decay) { return mixed(even, decay); }, 1.0), WithinRel(-3 * std::exp(-3), 1e-5));
}

TEST_CASE("a derivative is followed where the solution is a straight line, or is not forced") {
    const auto lagging = [](Real k) {
        return solve_ode([&](double t, const Tensor& y) { return k - (y - t); }, zeros({}, f64), until(10))[1];
    };
    CHECK_THAT(gradient(lagging, 1.0), WithinRel(0.9999546, 2e-6));

    using One = std::array<Real, 1>;
    const auto on_tensors = [](Real a) {
        const auto f = [&](double t, const Tensor& y) { return a * std::sin(50 * t) - y; };
        return solve_ode(f, ones({}, f64), until(10))[1];
    };
    const auto on_elements = [](Real a) {
        const auto f = [&](double t, const Tensor& y) { return stack({a * std::sin(50 * t) - y[0]}); };
        return solve_ode(f, ones({1}, f64), until(10))(1, 0);
    };
    const auto on_reals = [](Real a) {
        return solve_ode([&](double t, const One& y) { return One{a * std::sin(50 * t) - y[0]}; }, One{1}, until(10))(
            1, 0);
    };
    CHECK_THAT(gradient(on_tensors, 0.0), WithinRel(shaken, 1e-5));
    CHECK_THAT(gradient(on_elements, 0.0), WithinRel(shaken, 1e-5));
    CHECK_THAT(gradient(on_reals, 0.0), WithinRel(shaken, 1e-5));
    CHECK_THAT(value(jvp(on_reals, 0.0, 1.0).second), WithinRel(shaken, 1e-5));
    CHECK_THAT(gradient(checkpoint([&](Real a) { return on_reals(a) - std::exp(-10); }), 0.0), WithinRel(shaken, 1e-5));
}

TEST_CASE("the error control reaches Params, writes in place, inner gradients and rules that cannot be transposed") {
    const double wave = (std::sin(40) - 20 * std::cos(40) + 20 * std::exp(-2)) / 401;
    const auto opaque = custom_rule(
        "opaque", [](const Tensor& x) { return x; },
        [](const Tensor& dy, const Tensor&, const Tensor&) { return stop_gradient(dy); });
    const int form = GENERATE(0, 1, 2, 3, 4);
    const auto at_the_end = [&](const Forcing& forcing) {
        const auto push = [&](const Tensor& x) { return tanh(matmul(forcing.weights, x)); };
        const auto f = [&](double t, const Tensor& y) {
            const Tensor input = full({5}, std::sin(20 * t), f64);
            if (form == 0) return push(input) - y;
            if (form == 1) return opaque(push(input) - y);
            if (form == 2) return checkpoint(push)(input) - y;
            if (form == 3) return push(input) - gradient([](const Tensor& x) { return sum(x * x) / 2; }, y);
            Tensor slope = -y;
            slope[0] += push(input)[0];
            return slope;
        };
        return solve_ode(f, ones({5}, f64), until(2))(1, 0);
    };
    INFO("form " << form);
    CHECK(relative_error(row(gradient(at_the_end, Forcing{}).weights, 0), full({5}, wave, f64)) < 2e-5);
}

TEST_CASE("the kinks of a network in a batch of states do not use up the steps") {
    Rng rng(5);
    const Tensor y0 = randn({32, 2}, f64, rng), first = randn({2, 16}, f64, rng), second = randn({16, 2}, f64, rng) / 4;
    const auto end = [&](Real gain) {
        const auto f = [&](double, const Tensor& y) { return matmul(relu(gain * matmul(y, first) + 0.1), second); };
        return sum(row(solve_ode(f, y0, until(1), {.max_steps = 600}), 1));
    };
    CHECK_THAT(gradient(end, 1.0), WithinRel(value(end(1.003) - end(0.997)) / 0.006, 1e-3));
}

TEST_CASE("second and third derivatives are followed where the lower ones are zero") {
    const double wave = (std::sin(8) - 8 * std::cos(8) + 8 * std::exp(-1)) / 65;
    using One = std::array<Real, 1>;
    const auto forced = [](int power, OdeMethod method) {
        return [=](Real a) {
            const auto f = [&](double t, const One& y) {
                return One{(power == 2 ? a * a : a * a * a) * std::sin(8 * t) - y[0]};
            };
            return solve_ode(f, One{0}, until(1), {.method = method})(1, 0);
        };
    };
    CHECK_THAT(hessian(forced(2, OdeMethod::automatic), 0.0), WithinRel(2 * wave, 1e-5));
    CHECK_THAT(hessian(forced(2, OdeMethod::radau), 0.0), WithinRel(2 * wave, 1e-5));
    CHECK_THAT(hessian([&](Real a) { return gradient(forced(3, OdeMethod::automatic), a); }, 0.0),
               WithinRel(6 * wave, 1e-5));
}

// The expected values are from tests/fixtures/stiff_references.py.
TEST_CASE("Robertson's kinetics are solved, with their gradient, in few calls and little memory") {
    const bool on_reals = GENERATE(false, true);
    Index calls = 0;
    const auto first_species = [&](const Tensor& k) {
        const Tensor times = tensor({0.0, 5.0, 10.0, 1e5}, f64);
        const auto rates = [&](double, const auto& y) { return ++calls, robertson_rates(k, y); };
        const auto stacked = [&](double t, const Tensor& y) { return stack(rates(t, y)); };
        const Tensor path = on_reals ? solve_ode(rates, std::array<Real, 3>{1, 0, 0}, times)
                                     : solve_ode(stacked, tensor({1, 0, 0}, f64), times);
        return slice(row(transpose(path), 0), 0, 1, 4);
    };
    const std::size_t before = memory_stats().in_use;
    const auto [found, back] = pullback(first_species, robertson_constants());
    CHECK(memory_stats().in_use - before < 16'000'000);
    CHECK(calls < 5 * 773);  // LSODA's
    CHECK(relative_error(found, tensor({0.8915178, 0.8413699, 0.01786592}, f64)) < 1e-6);
    CHECK_THAT(value(back(tensor({1, 0, 0}, f64))[0]), WithinRel(-2.094601, 1e-5));
    CHECK_THAT(value(back(tensor({0, 1, 0}, f64))[0]), WithinRel(-2.803578, 1e-5));
    const Tensor at_the_end = back(tensor({0, 0, 1}, f64));
    CHECK(value(max(abs(at_the_end / tensor({-0.7930471, -0.0158454 / 3e7, 0.0316908 / 1e4}, f64) - 1))) < 1e-5);
}

TEST_CASE("a relaxation oscillator keeps its derivative through its jumps") {
    using Pair = std::array<Real, 2>;
    const auto position = [](Real mu) {
        const auto f = [&](double, const Pair& y) { return Pair{y[1], mu * (1 - y[0] * y[0]) * y[1] - y[0]}; };
        return solve_ode(f, Pair{2, 0}, until(1000))(1, 0);
    };
    const auto [found, slope] = value_and_gradient(position, 1000.0);
    CHECK_THAT(found, WithinRel(-1.86364625, 1e-6));
    CHECK_THAT(slope, WithinRel(-7.5318e-4, 1e-2));
}

TEST_CASE("a stiff solution is accurate between its steps, in either dtype and either way in time") {
    const DType dtype = GENERATE(f32, f64);
    const double direction = GENERATE(1.0, -1.0);
    const Tensor t = linspace(0, 4 * direction, 201, f64);
    const auto path = [&](Real height) {
        const auto f = [&](double time, const Tensor& y) { return -direction * 1e7 * (y - height * std::cos(time)); };
        return cast(solve_ode(f, full({1, 1}, height, dtype), t), f64);
    };
    const auto [found, slope] = jvp(path, 1.0, 1.0);
    CHECK(relative_error(reshape(found, {201}), cos(t)) < (dtype == f32 ? 2e-5 : 2e-6));
    CHECK(relative_error(reshape(slope, {201}), cos(t)) < (dtype == f32 ? 2e-5 : 2e-6));
}

TEST_CASE("a system that stops being stiff is not held still by the Jacobian that it had") {
    const auto f = [](double t, const Tensor& y) { return t < 1 ? -1e9 * (y - 1) : full({}, 1e-2 * (t - 1), f64); };
    CHECK_THAT(value(solve_ode(f, ones({}, f64), until(5), {.method = OdeMethod::radau})[1]), WithinRel(1.08, 1e-6));
}

TEST_CASE("the implicit method has derivatives of second order") {
    const auto level = [](Real k) {
        const auto f = [&](double, const Tensor& y) { return stack({-k * y[0], -1e6 * (y[1] - y[0] * y[0])}); };
        return solve_ode(f, ones({2}, f64), until(1))(1, 1);  // nearly exp(-2 k)
    };
    CHECK_THAT(hessian(level, 0.5), WithinRel(4 * std::exp(-1), 1e-5));
}

TEST_CASE("random systems, stiff or not, from any start, have the derivatives of the exponential or of differences") {
    Rng rng(7);
    for (int trial = 0; trial < 24; ++trial) {
        const Index n = 2 + trial % 4;
        const bool stiff = trial / 3 % 2 == 1, bends = trial >= 12;
        INFO("trial " << trial);
        // The mixing leaves a symmetric state alone, and damps every other.
        const Tensor mixing = (stiff ? 1e5 : 30) * (full({n, n}, 1 / static_cast<double>(n), f64) - eye(n, f64));
        const Tensor noise = randn({n, n}, f64, rng);
        const Tensor coupling = trial % 3 == 0 ? noise : noise - mean(noise, 1, {.keep_dims = true}) - eye(n, f64);
        const Tensor y0 = trial % 3 == 0 ? randn({n}, f64, rng) : full({n}, trial % 3 == 1 ? 1 : 0, f64);
        const Tensor weights = randn({2, n}, f64, rng), times = tensor({0.0, 0.7, 1.5}, f64);

        const auto solved = [&](const Tensor& a, const Tensor& start, const OdeOptions& options) {
            const Tensor matrix = a + mixing;
            const auto f = [&](double, const Tensor& y) {
                return bends ? matmul(matrix, y) - 0.3 * sin(y) : matmul(matrix, y);
            };
            return sum(weights * slice(solve_ode(f, start, times, options), 0, 1, 3));
        };
        const auto exact = [&](const Tensor& a, const Tensor& start) {
            if (bends) return solved(a, start, {.relative_tolerance = 1e-8, .absolute_tolerance = 1e-12});
            const auto at = [&](double t) { return matmul(expm(t * (a + mixing)), start); };
            return sum(weights * stack({at(0.7), at(1.5)}));
        };
        const auto [in_a, in_start] =
            gradient([&](const Tensor& a, const Tensor& start) { return solved(a, start, {}); }, coupling, y0);
        const Tensor da = randn({n, n}, f64, rng), dy = randn({n}, f64, rng);
        const double h = 1e-4;
        const Real expected = (exact(coupling + h * da, y0 + h * dy) - exact(coupling - h * da, y0 - h * dy)) / (2 * h);
        const Real size = norm(in_a) * norm(da) + norm(in_start) * norm(dy);
        CHECK(value(abs(sum(in_a * da) + sum(in_start * dy) - expected) / size) < 1e-5);
    }
}

TEST_CASE("a stiff system that must stay explicit fails and says why") {
    const auto stiff = [](double t, const Tensor& y) { return -1e7 * (y - std::cos(t)); };
    CHECK_THROWS_WITH(
        solve_ode(stiff, ones({}, f64), until(2), {.max_steps = 200, .method = OdeMethod::dormand_prince}),
        ContainsSubstring("the system is stiff"));
    CHECK_THROWS_WITH(solve_ode(stiff, ones({1001}, f64), until(2), {.max_steps = 200}),
                      ContainsSubstring("at most 1000 elements"));
    CHECK_THROWS_WITH(solve_ode(stiff, ones({1001}, f64), until(2), {.method = OdeMethod::radau}),
                      ContainsSubstring("got 1001"));
    CHECK(solve_ode(stiff, ones({0}, f64), until(2), {.method = OdeMethod::radau}).shape() == Shape{2, 0});
}
