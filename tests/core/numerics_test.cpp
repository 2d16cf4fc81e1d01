// Results that are easy to get wrong with no sign of it: tails, large means, kinks, and arithmetic on masks.

#include <numbers>

#include "core/common.hpp"

TEST_CASE("the mean of copies of a number is that number") {
    for (const float number : {1000.1F, 3e38F, 1e-38F}) {
        for (const Index count : {3, 1000, 70'001}) {
            const Tensor copies = full({count, 3}, number);
            CHECK(static_cast<float>(value(mean(copies))) == number);
            CHECK(mean(copies, 0).to_vector<float>() == std::vector<float>(3, number));
            CHECK(mean(transpose(copies), 1).to_vector<float>() == std::vector<float>(3, number));
            CHECK(variance(copies) == 0);
        }
    }
}

TEST_CASE("activations keep their slopes in the lower tail") {
    const auto slope = [](Tensor (*f)(T), double x) {
        return value(gradient([=](T v) { return sum(f(v)); }, full({1}, x)));
    };
    const double tail = std::exp(-20.0), density = std::exp(-50.0) / std::sqrt(2 * std::numbers::pi);
    CHECK_THAT(slope(elu, -20), WithinRel(tail, 1e-5));
    CHECK_THAT(slope(selu, -20), WithinRel(1.7580993408473769 * tail, 1e-5));
    CHECK_THAT(slope(softplus, -20), WithinRel(tail, 1e-5));
    CHECK_THAT(slope(sigmoid, -20), WithinRel(tail, 1e-5));
    CHECK_THAT(slope(silu, -20), WithinRel(-19 * tail, 1e-5));
    CHECK_THAT(slope(mish, -20), WithinRel(-19 * tail, 1e-5));
    CHECK_THAT(slope(gelu, -10), WithinRel(0.5 * std::erfc(10 / std::numbers::sqrt2) - 10 * density, 1e-5));
    CHECK_THAT(gradient([](Real x) { return elu(x); }, -40.0), WithinRel(std::exp(-40.0), 1e-14));
}

TEST_CASE("a second derivative through a norm at the origin is NaN, not zero") {
    const Tensor origin = zeros({2}, f64), direction = ones({2}, f64);
    for (Real (*f)(T) : {+[](T x) { return square(norm(x)); }, +[](T x) { return cos(norm(x)); }}) {
        CHECK(gradient(f, origin).to_vector() == Values{0, 0});
        CHECK(all_true(isnan(diag(hessian(f, origin)))));
        CHECK(all_true(isnan(jvp([&](T x) { return gradient(f, x); }, origin, direction).second)));
    }
    const auto masked = [](T x) { return sum(norm(x, 1) * tensor({0, 1}, f64)); };
    CHECK(all_true(isfinite(hessian(masked, tensor({0, 0, 3, 4}, {2, 2}, f64)))));
}

TEST_CASE("masks and integers have the arithmetic of i64") {
    const Tensor labels = tensor({1, -2, 1}, i64), ones_at = labels == 1;
    CHECK(((1 - ones_at).dtype() == i64 && (1 - ones_at).to_vector() == Values{0, 1, 0}));
    CHECK(((1 - ones_at) * tensor({5, 6, 7}, f64)).to_vector() == Values{0, 6, 0});
    CHECK(((-labels).dtype() == i64 && (-labels).to_vector() == Values{-1, 2, -1}));
    CHECK((abs(labels) + square(labels) + ones_at * ones_at).to_vector() == Values{3, 6, 3});
    CHECK((tensor({0, 255}, u8) - 1).to_vector() == Values{-1, 254});
    CHECK_THROWS_WITH(labels / 2, ContainsSubstring("divide: expected f32 or f64, got i64"));
}

TEST_CASE("round_even and take_along are PyTorch's round and gather") {
    const Tensor halves = tensor({0.5, 1.5, 2.5, -2.5, 2.6, 1e30}, f64);
    CHECK(round_even(halves).to_vector() == Values{0, 2, 2, -2, 3, 1e30});
    CHECK(round(halves).to_vector() == Values{1, 2, 3, -3, 3, 1e30});

    const Tensor x = tensor({1.0, -inf, 3.0, 4.0, 5.0, -inf}, {2, 3}), actions = tensor({2, 0, 1, 1}, {2, 2}, i64);
    CHECK(take_along(x, actions, 1).to_vector() == Values{3, 1, 5, 5});
    CHECK(take_along(x, tensor({1, 1}, {1, 2}, i64), 0).to_vector() == Values{4, 5});
    CHECK(gradient([&](T v) { return sum(take_along(v, actions, -1)); }, x).to_vector() == Values{1, 0, 1, 0, 2, 0});
    check_op([&](T v) { return take_along(v, actions, 1); }, {{2, 3}});
    CHECK_THROWS_WITH(take_along(x, actions, 0), ContainsSubstring("take_along: index 2 is out of range"));
    CHECK_THROWS_WITH(take_along(x, zeros({3, 1}, i64), 1), ContainsSubstring("fit within [2, 3]"));
}
