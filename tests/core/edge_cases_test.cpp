// Values at the edge, odd shapes and bad input.

#include <fmt/compile.h>

#include "core/common.hpp"

namespace {

Values gradient_at(Real (*f)(T), std::initializer_list<detail::ListEntry> x, DType dtype = f64) {
    return gradient(f, tensor(x, dtype)).to_vector();
}

template <class X>
concept ReducesOverFloatAxis = requires(X x) {
    ebb::max(x, 0.0);
};
template <class X>
concept ElementIsAssignable = requires(X& x) {
    x[0] = 1;
};
static_assert(!ReducesOverFloatAxis<Tensor>);
static_assert(ElementIsAssignable<Tensor> && !ElementIsAssignable<const Tensor> && !ElementIsAssignable<Param>);
static_assert(!std::is_convertible_v<Real, double>);

}  // namespace

TEST_CASE("an exact zero beats an infinity or a NaN") {
    const DType dtype = GENERATE(f32, f64);
    CHECK(gradient_at([](T x) { return sum(where(x > 1, log(x), 3 * x)); }, {0, 2}, dtype) == Values{3, 0.5});
    CHECK(gradient_at([](T x) { return sum(where(x > 0, sqrt(x), x)); }, {-1, 4}, dtype) == Values{1, 0.25});
    CHECK(gradient_at([](T x) { return sum(relu(log(x))); }, {0}, dtype) == Values{0});
    CHECK(gradient_at([](T x) { return relu(log(x[0])); }, {0}, dtype) == Values{0});
    CHECK(gradient_at([](T x) { return sqrt(relu(x[0] + x[1])) + x[1]; }, {-2, 1}, dtype) == Values{0, 1});
    CHECK(gradient_at([](T x) { return 0 * sqrt(x[0] * x[1]) + x[0]; }, {0, 0}, dtype) == Values{1, 0});
    CHECK(gradient_at([](T x) { return norm(x); }, {0, 0}, dtype) == Values{0, 0});
    CHECK(gradient_at([](T x) { return pow(norm(x), 2); }, {0, 0}, dtype) == Values{0, 0});
    CHECK(gradient_at([](T x) { return hypot(x[0], x[1]); }, {0, 0}, dtype) == Values{0, 0});
    CHECK(gradient_at([](T x) { return prod(x); }, {2, 0, 3}, dtype) == Values{0, 6, 0});
}

TEST_CASE("work that the loss does not use is ignored") {
    const auto loss = [](T x) {
        const Real scalar = x[0] * -inf + x[0] * x[0];
        const Real product = sum(matmul(x * -inf, full({1, 1}, inf, f64)));
        CHECK(!isfinite(scalar + product));
        return -sum(x * x) / 2;
    };
    CHECK(gradient_at(loss, {2}) == Values{-2});
}

TEST_CASE("powers at zero") {
    for (const auto& [p, slope] : {std::pair{2.0, 0.0}, {1.0, 1.0}, {0.0, 0.0}}) {
        CHECK(gradient([p = p](Real x) { return pow(x, p); }, 0.0) == slope);
        CHECK(value(gradient([p = p](T x) { return sum(pow(x, p)); }, zeros({1}))) == slope);
    }
    CHECK(gradient([](Real p) { return pow(0.0, p); }, 2.0) == 0);
    CHECK(gradient([](Real p) { return sum(pow(zeros({3}), p)); }, 2.0) == 0);
    CHECK(gradient([](Real x) { return pow(x, 3); }, -2.0) == 12);
}

TEST_CASE("logsumexp of nothing but -inf") {
    const auto [y, dx] = value_and_gradient([](T x) { return logsumexp(x); }, tensor({-inf, -inf}));
    CHECK(y == -inf);
    CHECK(dx.to_vector() == Values{0, 0});
    const auto mixture = [](T x) { return logsumexp(logsumexp(reshape(x, {2, 2}), 1)); };
    CHECK(gradient_at(mixture, {-inf, -inf, 1, 1}) == Values{0, 0, 0.5, 0.5});
    CHECK(gradient_at([](T x) { return -log_softmax(x)[1]; }, {-inf, 1, 1}) == Values{0, -0.5, 0.5});
    CHECK(logsumexp(zeros({0})) == -inf);
}

TEST_CASE("ties share the gradient") {
    CHECK(gradient_at([](T x) { return max(x); }, {4, 4, 1}) == Values{0.5, 0.5, 0});
    CHECK(gradient_at([](T x) { return maximum(x[0], x[1]); }, {4, 4}) == Values{0.5, 0.5});
    CHECK(gradient_at([](T x) { return sum(minimum(x, x)); }, {4}) == Values{1});
    CHECK(gradient_at([](T x) { return sum(clamp(x, 0, 1)); }, {0, 1, 2}) == Values{1, 1, 0});
}

TEST_CASE("a NaN shows on every path") {
    const DType dtype = GENERATE(f32, f64);
    for (const Index size : {1, 7, 16, 100, 100'000}) {
        for (const Index position : {Index{0}, size / 2, size - 1}) {
            Tensor x = ones({size}, dtype);
            x[position] = not_a_number;
            CHECK(isnan(relu(x)[position]));
            CHECK(isnan(maximum(x, 2)[position]));
            CHECK(isnan(minimum(0, x)[position]));
            CHECK(isnan(clamp(x, 0, 0.5)[position]));
            CHECK(isnan(max(x)));
            CHECK(isnan(min(x)));
            CHECK(isnan(max(stack({x, x}, 1), 0)[1]));
            CHECK(argmax(x) == position);
            CHECK(isnan(detail::affine(x, zeros({2, size}, dtype), nullptr, relu)[1]));
        }
    }
    CHECK(isnan(relu(Real(not_a_number))));
}

TEST_CASE("empty tensors") {
    CHECK(matmul(zeros({2, 0}), zeros({0, 2})).to_vector() == Values{0, 0, 0, 0});
    CHECK(matmul(zeros({300, 0}, f64), zeros({0, 300}, f64))(299, 299) == 0);
    const auto loss = [](T x, T w) { return sum(softmax(detail::affine(x, w, nullptr, tanh)) + 1); };
    const auto [dx, dw] = gradient(loss, zeros({0, 3}), ones({2, 3}));
    CHECK(dx.shape() == Shape{0, 3});
    CHECK(dw.to_vector() == Values(6, 0));
    CHECK(sum(zeros({0, 3}), 0).to_vector() == Values{0, 0, 0});
    CHECK(gradient([](T b) { return sum(zeros({0, 2}) * b); }, ones({2})).to_vector() == Values{0, 0});
    CHECK(prod(zeros({0})) == 1);
    CHECK(concat({zeros({0, 2}), ones({1, 2})}).shape() == Shape{1, 2});
    CHECK(transpose(zeros({0, 2})).shape() == Shape{2, 0});
    CHECK_THROWS_WITH(max(zeros({0})), ContainsSubstring("max") && ContainsSubstring("[0]"));
}

TEST_CASE("long f32 sums do not drift") {
    const Tensor x = ones({1 << 25, 2});
    CHECK(mean(x, 0).to_vector() == Values{1, 1});
    CHECK(mean(x) == 1);
    CHECK(value(sum(full({1 << 22}, 0.1))) == Approx(0.1F * (1 << 22)).epsilon(1e-6));
    release_memory();
}

TEST_CASE("broadcast operands get gradients of their own shape") {
    const Tensor x = tensor({1, 2, 3, 5}, {2, 2}, f64);
    const auto density = [&](T m, T s) { return sum(-0.5 * square((x - m) / s) - log(s)); };
    const auto [dm, ds] = gradient(density, tensor({0, 1}, {2, 1}, f64), tensor({1.0}, {}, f64));
    CHECK(dm.shape() == Shape{2, 1});
    CHECK(dm.to_vector() == Values{3, 6});
    CHECK(ds.rank() == 0);
    CHECK(value(ds) == 21);
}

TEST_CASE("repeated indices") {
    CHECK(gradient_at(
              [](T x) {
                  return sum(gather(x, {0, 2, 0}) * tensor({2, 4, 5}, f64));
              },
              {1, 1, 1}) == Values{7, 0, 4});
    CHECK(gradient_at(
              [](T v) {
                  return sum(scatter(zeros({2}, f64), tensor({0, 0}, i64), v));
              },
              {1, 2}) == Values{0, 1});
    CHECK(scatter_add(zeros({2}), tensor({0, 0}, i64), tensor({1, 2})).to_vector() == Values{3, 0});
}

TEST_CASE("a tensor is a value") {
    Tensor a = tensor({1, 2, 3, 4});
    const Tensor copy = a, matrix = reshape(a, {2, 2});
    auto snapshot = a[0];
    a[0] = 9;
    CHECK(snapshot == 1);
    snapshot = 5;
    a.mutable_data<float>()[1] = 8;
    CHECK(a.to_vector() == Values{9, 8, 3, 4});
    CHECK(copy.to_vector() == Values{1, 2, 3, 4});
    CHECK(matrix.to_vector() == copy.to_vector());
    set_slice(a, 0, 0, 4, a);
    CHECK(a.to_vector() == Values{9, 8, 3, 4});

    Tensor batch = tensor({3.0}, f64);
    const auto overwriting = [&](Tensor x) {
        const Real y = sum(x * x) + sum(x * batch);
        x[0] = 100;
        batch[0] = 100;
        return y;
    };
    CHECK(value(gradient(overwriting, tensor({2.0}, f64))) == 7);

    Tensor unused = std::get<1>(gradient([](T x, T) { return sum(x); }, a, a));
    unused[0] = 1;
    CHECK(unused.to_vector() == Values{1, 0, 0, 0});
}

TEST_CASE("dtypes") {
    CHECK(tensor({3.0}, {}).rank() == 0);
    CHECK(tensor(std::vector<int>{1, 2}).dtype() == i64);
    CHECK(tensor({std::int64_t{1} << 60 | 1}, i64).data<std::int64_t>()[0] == (std::int64_t{1} << 60 | 1));
    CHECK((arange(3) * 2 + 1).to_vector() == Values{1, 3, 5});
    CHECK((arange(3) > 0.5).to_vector() == Values{0, 1, 1});
    CHECK(((arange(3) > 0) & (arange(3) < 2)).to_vector() == Values{0, 1, 0});
    CHECK(((arange(3) == 0) | !(arange(3) < 2)).to_vector() == Values{1, 0, 1});
    CHECK(isfinite(tensor({1, inf, not_a_number})).to_vector() == Values{1, 0, 0});
    CHECK(cast(tensor({-1.7, 2.9}), i64).to_vector() == Values{-1, 2});
    CHECK_THROWS_WITH(ones({1}) + ones({1}, f64), ContainsSubstring("f32 and f64"));
    CHECK_THROWS_WITH(ones({1}, u8) / 255, ContainsSubstring("divide") && ContainsSubstring("u8"));
    CHECK_THROWS_WITH(arange(3) * 0.5, ContainsSubstring("0.5"));
    CHECK_THROWS_WITH(cast(tensor({256}), u8), ContainsSubstring("256"));
    CHECK_THROWS_WITH(cast(tensor({not_a_number}), i64), ContainsSubstring("nan"));
    CHECK_THROWS_WITH(ones({1}).data<double>(), ContainsSubstring("f32"));
    CHECK_THROWS_WITH(gradient([](T x) { return sum(x); }, arange(2)), ContainsSubstring("i64"));
}

TEST_CASE("errors name the op and the values") {
    const Tensor x = zeros({2, 3});
    CHECK_THROWS_WITH(x + zeros({2}), "add: expected shapes that broadcast, got [2, 3] and [2]");
    CHECK_THROWS_WITH(matmul(x, x), StartsWith("matmul") && ContainsSubstring("[2, 3] and [2, 3]"));
    CHECK_THROWS_WITH(x(1, 3), ContainsSubstring("[1, 3] is out of range for shape [2, 3]"));
    CHECK_THROWS_WITH(x(-1, 0), ContainsSubstring("-1"));
    CHECK_THROWS_WITH(x[0], ContainsSubstring("expected 2 indices"));
    CHECK_THROWS_WITH(gather(x, {7}), ContainsSubstring("index 7"));
    CHECK_THROWS_WITH(slice(x, 1, 2, 4), ContainsSubstring("[2, 4)"));
    CHECK_THROWS_WITH(sum(x, 2), ContainsSubstring("no axis 2"));
    CHECK_THROWS_WITH(sum(x, {1, -1}), ContainsSubstring("twice"));
    CHECK_THROWS_WITH(reshape(x, {4, -1}), ContainsSubstring("[4, -1]"));
    CHECK_THROWS_WITH(concat({x, zeros({2, 2})}), ContainsSubstring("[2, 3] and [2, 2]"));
    CHECK_THROWS_WITH(tensor({1, 2, 3}, {2, 2}), ContainsSubstring("expected 4 values"));
    CHECK_THROWS_WITH(zeros({-3}), ContainsSubstring("-3"));
    CHECK_THROWS_WITH(zeros({Index{1} << 40, Index{1} << 40}), ContainsSubstring("1099511627776"));
    CHECK_THROWS_WITH(zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}), ContainsSubstring("at most 8"));
    CHECK_THROWS_WITH(gradient([](T v) { return v; }, x), ContainsSubstring("one element"));
    Tensor small = zeros({3});
    CHECK_THROWS_WITH(small += x, ContainsSubstring("[2, 3]"));
}

TEST_CASE("printing") {
    CHECK(fmt::format("{}", tensor({1, 2.5, 3, 4}, {2, 2})) == "[[1, 2.5],\n [3, 4]] f32[2, 2]");
    CHECK(fmt::format("{}", arange(2000)) == "[0, 1, 2, ..., 1997, 1998, 1999] i64[2000]");
    CHECK(fmt::format("{:.2f} {}", Real(1) / 3, Param{ones({})}) == "0.33 1 f32[]");
    CHECK(fmt::format(FMT_COMPILE("{:>6.2f}"), Real(1) / 3) == "  0.33");
}

TEST_CASE("generators repeat, and draw what they say") {
    seed(7);
    const Tensor normal = randn({100'001}, f64), flat = uniform({100'000}, -1, 3);
    Rng same(7);
    CHECK(all_true(randn({100'001}, f64, same) == normal));
    CHECK(Rng(7, 1)() != Rng(7)());
    CHECK(std::abs(value(mean(normal))) < 0.015);
    CHECK(value(variance(normal)) == Approx(1).margin(0.02));
    CHECK(value(mean(normal > 1.959964)) == Approx(0.025).margin(0.002));
    CHECK(value(mean(flat)) == Approx(1).margin(0.02));
    CHECK((min(flat) >= -1 && max(flat) < 3));
    Values order = permutation(50).to_vector();
    CHECK(order != arange(50).to_vector());
    std::sort(order.begin(), order.end());
    CHECK(order == arange(50).to_vector());
}

TEST_CASE("polygamma has its closed forms") {
    constexpr double pi = std::numbers::pi, gamma = std::numbers::egamma;
    CHECK_THAT(digamma(1.0), WithinRel(-gamma, 1e-14));
    CHECK_THAT(digamma(0.5), WithinRel(-gamma - 2 * std::log(2.0), 1e-14));
    CHECK_THAT(digamma(-0.25), WithinRel(4 + pi / 2 - gamma - 3 * std::log(2.0), 1e-14));
    CHECK_THAT(polygamma(1, 1.0), WithinRel(pi * pi / 6, 1e-14));
    CHECK_THAT(polygamma(1, -0.5), WithinRel(pi * pi / 2 + 4, 1e-14));
    CHECK_THAT(polygamma(3, 0.5), WithinRel(std::pow(pi, 4), 1e-14));
    CHECK(digamma(inf) == inf);
}

TEST_CASE("a tensor of a range keeps the range's type") {
    CHECK(tensor(std::vector<double>{1000.1}).data<double>()[0] == 1000.1);
    CHECK(tensor(std::array{1.5F, 2.5F}, {2, 1}).dtype() == f32);
    CHECK(tensor(std::vector<int>{16777217}).data<std::int64_t>()[0] == 16777217);
    CHECK(tensor(std::vector<std::uint8_t>{255}).dtype() == u8);
    CHECK(tensor({1000.1}).dtype() == f32);
    CHECK_THROWS_WITH(tensor(std::vector{~std::uint64_t{0}}), ContainsSubstring("i64 can hold"));

    const Tensor large = tensor(std::vector<std::int64_t>{1700000000123456789, std::int64_t{1} << 60});
    CHECK(large.data<std::int64_t>()[0] == 1700000000123456789);
    CHECK(large[1] == 0x1p60);
    CHECK_THROWS_WITH(large[0], ContainsSubstring("data<std::int64_t>"));
}
