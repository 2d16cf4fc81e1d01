// Mixed precision, with the rounding forced so that it runs on any processor, and weights that are stored in bf16.

#include <ebb/io.hpp>
#include <ebb/optim.hpp>

#include "nn/support.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using testing::relative_error, testing::same, testing::under;

namespace {

/// On one thread, since a recurrent layer that shares out its batch may be left with products too small to round.
constexpr detail::Thresholds rounding{.thread_nanoseconds = 1e300, .forces_bf16 = true};

/// What a product sees of an operand, in f64.
Tensor as_rounded(const Tensor& x) { return cast(cast(x, bf16), f64); }

}  // namespace

TEST_CASE("a mixed product sums rounded operands in f32, forward and backward") {
    const Tensor a = randn({96, 160}), b = randn({160, 112}), dy = randn({96, 112});
    using Product = Tensor (*)(const Tensor&, const Tensor&);
    const Product products[] = {
        [](const Tensor& x, const Tensor& w) { return matmul(x, w); },
        [](const Tensor& x, const Tensor& w) { return transpose(matmul(transpose(w), transpose(x))); },
        [](const Tensor& x, const Tensor& w) { return einsum("ik,kj->ij", x, w); },
        [](const Tensor& x, const Tensor& w) { return Dense{transpose(w)}(x); },
        [](const Tensor& x, const Tensor& w) {
            return row(matmul(stack({x, x}), stack({w, w})), 1);
        },
        [](const Tensor& x, const Tensor& w) { return checkpoint(ebb::matmul)(x, w); },
    };
    for (const Product& product : products) {
        INFO("product " << &product - products);
        const auto [y, back] = under(rounding, [&] { return pullback(mixed_precision(product), a, b); });
        const auto [da, db] = back(dy);  // after the call has ended
        CHECK((y.dtype() == f32 && da.dtype() == f32 && db.dtype() == f32));
        CHECK(relative_error(cast(y, f64), matmul(as_rounded(a), as_rounded(b))) < 2e-6);
        CHECK(relative_error(cast(da, f64), matmul(as_rounded(dy), transpose(as_rounded(b)))) < 2e-6);
        CHECK(relative_error(cast(db, f64), matmul(transpose(as_rounded(a)), as_rounded(dy))) < 2e-6);
        CHECK(relative_error(y, matmul(a, b)) > 1e-4);
    }
}

TEST_CASE("nothing is rounded in f64, in small products, after the call, or where it gains nothing") {
    const Tensor a = randn({128, 128}), wide = cast(a, f64), small = randn({8, 8}), exact = matmul(a, a);
    const auto squared = mixed_precision([](const Tensor& x) { return matmul(x, x); });
    under(rounding, [&] {
        const Tensor before = matmul(a, a);
        CHECK(same(squared(wide), matmul(wide, wide)));
        CHECK(same(squared(small), matmul(small, small)));
        CHECK_THROWS(squared(randn({128, 129})));
        CHECK(same(matmul(a, a), before));
    });
    CHECK(same(squared(a), exact) == !detail::rounds_to_bf16());
}

TEST_CASE("a NaN or an infinity survives a mixed product") {
    Tensor a = ones({128, 128});
    a(0, 0) = testing::not_a_number;
    a(1, 0) = testing::inf;
    const Tensor y = under(rounding, [&] { return mixed_precision(matmul)(a, ones({128, 128})); });
    CHECK((isnan(y(0, 5)) && y(1, 5) == testing::inf && y(2, 5) == 128));
}

TEST_CASE("layers in mixed precision are within bf16's error of exact ones, to second order") {
    struct Case {
        AnyLayer layer;
        Shape input;
    };
    const Case cases[] = {
        {Chain{Dense{128, 128, tanh}, Dense{128, 128}, gelu}, {96, 128}},
        {Conv2d{64, 64, 3, {.padding = 1}}, {2, 64, 8, 8}},
        {ConvTranspose2d{64, 64, 3}, {2, 64, 8, 8}},
        {Lstm{48, 96}, {64, 3, 48}},
        {Gru{48, 96}, {64, 3, 48}},
        {MultiHeadAttention{128, 2}, {2, 48, 128}},
    };
    for (const Case& one : cases) {
        INFO(fmt::format("{}", one.layer));
        const Tensor x = randn(one.input), at = flatten(one.layer), direction = randn(at.shape());
        const auto loss = [&](const Tensor& flat) { return sum(sin(unflatten(one.layer, flat)(x))); };
        const auto error_of = [&](auto derivative) {
            return relative_error(under(rounding, [&] { return derivative(mixed_precision(loss)); }), derivative(loss));
        };
        const double first = error_of([&](auto f) { return gradient(f, at); });
        CHECK((first > 1e-5 && first < 2e-2));
        if (&one >= cases + 2) continue;
        CHECK(error_of([&](auto f) { return hvp(f, at, direction); }) < 2e-2);
        const Real along = under(rounding, [&] { return jvp(mixed_precision(loss), at, direction).second; });
        const Tensor exact = gradient(loss, at);
        CHECK(abs(along - sum(exact * direction)) < 3e-2 * norm(exact));
    }
}

TEST_CASE("mixed precision learns MNIST in either style, predicts, and saves less for the backward pass") {
    const Mnist mnist = load_mnist(EBB_SAMPLE_DATA);
    const auto pixels = [](const Tensor& images) { return reshape(cast(images, f32), {-1, 784}) / 255; };
    const Chain model{Dense{784, 128, relu}, Dropout{0}, Dense{128, 10}};
    Adam optimiser{3e-3};
    under(rounding, [&] {
        bool implicit = false;
        for (int epoch = 0; epoch < 2; ++epoch) {
            for (const auto& batch : batches(mnist.train, 100)) {
                const auto loss = [&](const Chain& m) { return cross_entropy(m(pixels(batch.images)), batch.labels); };
                if ((implicit = !implicit)) {
                    optimiser.step(params(model),
                                   gradient(mixed_precision([&] { return loss(model); }), params(model)));
                } else {
                    optimiser.step(model, gradient(mixed_precision(loss), model));
                }
            }
        }
        const Tensor x = pixels(mnist.test.images);
        std::vector<float> scores(x.shape(0) * 10);
        CHECK_ERROR(predict(mixed_precision(model), x.data<float>(), x.shape(), scores), "eval mode");
        eval_mode(model);
        const Shape shape = predict(mixed_precision(model), x.data<float>(), x.shape(), scores);
        CHECK(accuracy(tensor(scores, shape), mnist.test.labels) > 0.88);
    });

    Chain deep;
    for (int i = 0; i < 8; ++i) deep.push_back(Dense{64, 64, relu});
    const Tensor batch = randn({2048, 64});
    const auto held_by = [&](auto f) {
        const std::size_t before = memory_stats().in_use;
        const auto kept = pullback(f, deep);
        return static_cast<double>(memory_stats().in_use - before);
    };
    const auto total = [&](const Chain& m) { return sum(m(batch)); };
    CHECK(under(rounding, [&] { return held_by(mixed_precision(total)); }) < 0.7 * held_by(total));
}

TEST_CASE("frozen bf16 weights give the f32 result of the same numbers, and are never trained") {
    const Chain stored = cast(Chain{Embedding{50, 70}, Dense{70, 45, relu}, Dense{45, 133, {.bias = false}}}, bf16);
    const Chain widened = cast(stored, f32);
    for (const detail::Thresholds& forced : {detail::Thresholds{}, testing::as_if_large}) {
        for (const Index rows : {1, 3, 4, 40}) {
            const Tensor ids = randint({rows}, 0, 50), x = randn({rows, 70});
            const auto slope = [&](const Chain& m) {
                return gradient([&](const Tensor& v) { return sum(square(m.slice(1)(v))); }, x);
            };
            CHECK(relative_error(under(forced, [&] { return stored(ids); }), widened(ids)) < 1e-5);
            CHECK(relative_error(under(forced, [&] { return slope(stored); }), slope(widened)) < 1e-5);
        }
    }

    const Chain model{stored, Dense{133, 1}};
    const auto loss = [](const Chain& m) { return sum(m(arange(3))); };
    CHECK_ERROR(gradient(loss, model), "bf16 parameter", "freeze it");
    Adam optimiser{0.1};
    CHECK_ERROR(optimiser.step(stored, clone(stored)), "cannot step the bf16 parameter");
    freeze(stored);
    const Real before = loss(model);
    optimiser.step(model, gradient(loss, model));
    CHECK(loss(model) < before);

    const Dense large = cast(Dense{2048, 2048}, bf16);
    const Tensor x = randn({8, 2048});
    reset_peak_memory();
    const std::size_t peak = memory_stats().peak;
    large(x);
    CHECK(memory_stats().peak - peak < 2048 * 2048);
}
