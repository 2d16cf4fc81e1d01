// The modules used together, as a program that opens both namespaces would use them.

#include <cmath>

#include "ebb/ebb.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using namespace std;
using ebb::testing::relative_error;

TEST_CASE("the everyday spellings compile beside namespace std") {
    seed(42);
    Tensor b = tensor({1, 2, 3, 4}, {2, 2}, f64), v = tensor({0.5, 2.0}, f64);
    const Real s = sum(b * b) + v[0] * b(1, 0);
    v[1] = exp(s - 31.5);
    CHECK((value(s) == 31.5 && v[1] == 1));
    CHECK((sum(matmul(b, transpose(b)), 0) * s).to_vector<double>() == vector<double>{16 * 31.5, 36 * 31.5});
    CHECK(reshape(v, {v.size(), 1}).shape() == Shape{2, 1});
    CHECK((max(b) == 4 && max(s, Real(40)) == 40 && abs(-s) == s && pow(2, 3) == 8 && sqrt(4.0) == 2));

    const auto [dw, din] = gradient([](const Tensor& w, const Tensor& in) { return sum(tanh(matmul(w, in))); }, b, v);
    CHECK((dw.shape() == b.shape() && din.shape() == v.shape()));
    CHECK(hessian([](const Tensor& x) { return x[0] * x[0] * x[1]; }, v).to_vector() == vector<double>{2, 1, 1, 0});

    const Tensor inputs = randn({40, 3}, f64),
                 targets = matmul(inputs, tensor({1, -2, 3}, f64)) + 0.5 * randn({40}, f64);
    auto regression = [&](Trace& m) {
        Tensor w = m.sample("w", Normal{0, 1}, {3});
        Real sigma = m.sample("sigma", Gamma{{.shape = 0.1, .scale = 1.0}});
        m.observe(Normal{matmul(inputs, w), sigma}, targets);
    };
    const Draws draws = sample(regression, Nuts{}, {.draws = 200, .chains = 2, .seed = 1});
    CHECK(value(mean(draws["sigma"])) == Approx(0.5).margin(0.2));
}

TEST_CASE("every kind of op takes operands whose elements are still deferred") {
    seed(1);
    const Chain net{Conv2d{2, 4, 3}, BatchNorm{4}, relu, MaxPool2d{2}, Flatten{}, Dropout{0.2}, Dense{4 * 15 * 15, 3}};
    const Chain model = cast(net, f64);
    const Tensor images = randn({40, 2, 32, 32}, f64), labels = zeros({40}, i64);
    const auto cube = custom_rule(
        "cube", [](const Tensor& x) { return x * x * x; },
        [](const Tensor& dy, const Tensor&, const Tensor& x) { return dy * 3 * x * x; });
    const auto loss = [&](const Tensor& x) {
        const auto pending = [&] { return sigmoid(x * 0.5 + images); };
        const Tensor kept = checkpoint([](const Tensor& h) { return tanh(h) * h; })(pending());
        return cross_entropy(model(pending()), labels) + mse(pending(), kept * 2) + mean(cube(pending()) + 1) +
               binary_cross_entropy(pending() - 1, sigmoid(images)) +
               mean(elementwise([](auto a, auto b) { return a < b ? a * b : a; }, pending(), images * 2)) +
               logpdf(Normal{pending(), 2}, images * 2) / static_cast<double>(x.size());
    };
    const Tensor x = randn(images.shape(), f64);
    seed(2);
    const auto [fused_y, fused] = compile(loss)(x);
    seed(2);
    const auto [y, back] = pullback(loss, x);  // a pullback defers nothing
    CHECK(fused_y == Approx(value(y)).epsilon(1e-12));
    CHECK(relative_error(fused * 1e4, back(1) * 1e4) < 1e-10);
}

TEST_CASE("200,000 steps with changing batch sizes keep memory flat") {
    seed(3);
    const Chain model{Dense{8, 16, relu}, Dense{16, 4}};
    const Tensor x = randn({64, 8}), labels = argmax(slice(x, 1, 0, 4), 1);
    Adam opt{1e-3};
    MemoryStats warm;
    for (int step = 0; step < 200'000; ++step) {
        const Index batch = 1 + step * 37 % 64;
        const Tensor rows = slice(x, 0, 0, batch), classes = slice(labels, 0, 0, batch);
        opt.step(model, gradient([&](const Chain& m) { return cross_entropy(m(rows), classes); }, model));
        if (step == 1000) warm = memory_stats();
    }
    CHECK(memory_stats().allocations == warm.allocations);
    CHECK(memory_stats().in_use <= warm.in_use);
    CHECK(accuracy(model(x), labels) == 1);
}

TEST_CASE("narrow layers that threads split by rows agree with one thread") {
    seed(4);
    const Chain model = cast(Chain{Dense{10, 33, tanh}, Dense{33, 20, {.bias = false}}, relu, Dense{20, 3}, softmax,
                                   Dense{3, 40, gelu}, Dense{40, 40, softplus}, Dense{40, 1}},
                             f64);
    freeze(model.at<Dense>(0).bias);
    const Tensor x = randn({3, 333, 10}, f64), direction = randn(x.shape(), f64);
    const auto loss = [](const Chain& m, const Tensor& in) { return sum(sin(m(in))); };
    const auto results = [&](int threads) {
        const int before = thread_count();
        set_threads(threads);
        const auto [g, dx] = gradient(loss, model, x);
        const Tensor change = jvp([&](const Tensor& in) { return model(in); }, x, direction).second;
        const Tensor curvature = hvp([&](const Tensor& in) { return loss(model, in); }, x, direction);
        CHECK_THROWS_WITH((Chain{Dense{10, 32}, Dense{31, 32}}(cast(x, f32))), ContainsSubstring("layer 1"));
        set_threads(before);
        return concat({flatten(g), reshape(concat({model(x), dx, change, curvature}, 2), {-1})});
    };
    const Tensor serial = results(1);
    CHECK(relative_error(results(2), serial) < 1e-13);
    CHECK(relative_error(results(3), serial) < 1e-13);
}
