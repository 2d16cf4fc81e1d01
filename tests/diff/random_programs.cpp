#include "checks.hpp"
#include "support/random_program.hpp"

using namespace ebb;
using testing::RandomProgram, testing::relative_error;

namespace {

/// A program as a function of one vector, which holds all three of its arguments.
struct Flat {
    explicit Flat(const RandomProgram& of) : program(of), like(of.arguments()) {}

    Tensor point(std::uint64_t draw) const {
        const auto [a, b, c] = program.arguments(draw);
        return concat({reshape(a, {-1}), b, reshape(c, {-1})});
    }

    Tensor operator()(const Tensor& x) const {
        const Index first = like[0].size(), second = first + like[1].size();
        return program.results(reshape(slice(x, 0, 0, first), like[0].shape()), slice(x, 0, first, second),
                               reshape(slice(x, 0, second, x.size()), like[2].shape()));
    }

    const RandomProgram& program;
    std::array<Tensor, 3> like;
};

template <class F>
Tensor central_difference(const F& f, const Tensor& x, const Tensor& direction) {
    constexpr double step = 1e-7;
    return (f(x + step * direction) - f(x - step * direction)) / (2 * step);
}

}  // namespace

TEST_CASE("reverse mode, forward mode and finite differences agree on random programs") {
    int moving = 0;
    constexpr int count = 600;
    for (int seed = 0; seed < count; ++seed) {
        const RandomProgram program(seed, {.size = 1 + seed % 30, .steps = 3 + seed % 37});
        INFO(program.describe());
        const Flat f(program);
        const Tensor x = f.point(0), v = f.point(1);

        const Tensor by_rows = jacobian(f, x, {.mode = JacobianMode::reverse});
        const auto [y, dy] = jvp(f, x, v);
        REQUIRE(relative_error(y, f(x)) < 1e-12);
        REQUIRE(relative_error(matmul(by_rows, v), central_difference(f, x, v)) < 1e-6);
        REQUIRE(relative_error(dy, matmul(by_rows, v)) < 1e-11);
        REQUIRE(relative_error(jacobian(f, x, {.mode = JacobianMode::forward}), by_rows) < 1e-11);
        moving += norm(dy) > 1e-3 ? 1 : 0;
    }
    CHECK(moving > 0.95 * count);
}

TEST_CASE("second derivatives of random programs agree in every order of the modes") {
    for (int seed = 1000; seed < 1250; ++seed) {
        const RandomProgram program(seed, {.size = 1 + seed % 14, .steps = 3 + seed % 23});
        INFO(program.describe());
        const Flat f(program);
        const Tensor x = f.point(0), v = f.point(1);
        const auto loss = [&](const Tensor& at) { return sum(sin(f(at))); };
        const auto slope = [&](const Tensor& at) { return gradient(loss, at); };

        const auto [nested_slope, curvature] = jvp(slope, x, v);
        REQUIRE(relative_error(nested_slope, slope(x)) < 1e-11);
        REQUIRE(relative_error(curvature, central_difference(slope, x, v)) < 1e-6);
        REQUIRE(relative_error(hvp(loss, x, v), curvature) < 1e-10);
        REQUIRE(relative_error(gradient([&](const Tensor& at) { return jvp(loss, at, v).second; }, x), curvature) <
                1e-10);
    }
}

TEST_CASE("random programs have one gradient, whichever way it is asked for") {
    for (int seed = 2000; seed < 2200; ++seed) {
        const RandomProgram program(seed, {.size = seed % 50 == 0 ? 5000 : 1 + seed % 40});
        INFO(program.describe());
        const auto [a, b, c] = program.arguments();
        const auto [da, db, dc] = gradient(program, a, b, c);

        const Tensor matrix = a, column = c;
        const Param vector{b};
        const Grads implicit =
            gradient([&] { return program(matrix, vector, column) + 0 * vector[0]; }, params(vector));
        REQUIRE(relative_error(implicit[vector], db) < 1e-11);

        const auto [again_a, again_b, again_c] = gradient(checkpoint(program), a, b, c);
        REQUIRE(relative_error(again_a, da) < 1e-11);
        REQUIRE(relative_error(again_b, db) < 1e-11);
        REQUIRE(relative_error(again_c, dc) < 1e-11);

        REQUIRE(relative_error(a, program.arguments()[0]) == 0);
    }
}

TEST_CASE("random programs in f32 agree between the modes") {
    for (int seed = 3000; seed < 3100; ++seed) {
        const RandomProgram program(seed, {.size = 1 + seed % 40, .dtype = f32});
        INFO(program.describe());
        const Flat f(program);
        const Tensor x = f.point(0);
        REQUIRE(relative_error(jacobian(f, x, {.mode = JacobianMode::forward}), jacobian(f, x)) < 1e-4);
    }
}
