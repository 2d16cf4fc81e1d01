// Layers and losses at large means, extreme magnitudes and in their tails, and in the hands of several threads.

#include <limits>

#include "ebb/core.hpp"
#include "ebb/nn.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

using Normalisation = Tensor (*)(const Tensor&);

/// Each normalises a vector as one line, with no epsilon.
const Normalisation centring[] = {
    [](const Tensor& x) {
        return LayerNorm{x.size(), {.epsilon = 0, .dtype = x.dtype()}}(x);
    },
    [](const Tensor& x) {
        return reshape(BatchNorm{1, {.epsilon = 0, .dtype = x.dtype()}}(reshape(x, {-1, 1})), {-1});
    },
    [](const Tensor& x) {
        return reshape(BatchNorm{1, {.epsilon = 0, .dtype = x.dtype()}}(reshape(x, {2, 1, -1})), {-1});
    },
};

}  // namespace

TEST_CASE("a constant line normalises to exactly zero") {
    for (const double level : {1000.1, -3e38, 1e-40}) {
        CHECK(all_true(LayerNorm{768}(full({2, 768}, level)) == 0));
        CHECK(all_true(BatchNorm{3}(full({768, 3}, level)) == 0));
        CHECK(all_true(BatchNorm{3}(full({7, 3, 111}, level)) == 0));
    }
}

TEST_CASE("normalisation does not depend on a line's magnitude or mean") {
    const DType dtype = GENERATE(f32, f64);
    const int range = dtype == f32 ? 123 : 1019;
    const Tensor x = tensor({3, -1, 4, 1, -5, 9, 2, -6}, dtype), weights = linspace(-1, 2, 8, dtype);
    for (const Normalisation normalise : centring) {
        const auto loss = [&](const Tensor& v) { return sum(sin(normalise(v) * weights)); };
        const Tensor expected = (x - mean(x)) / sqrt(mean(square(x - mean(x)))), slopes = gradient(loss, x);
        for (const int exponent : {-range, -range / 2 - 5, range / 2 + 5, range}) {
            const double scale = std::ldexp(1, exponent);
            CHECK(relative_error(normalise(x * scale), expected) < 1e-6);
            CHECK(relative_error(gradient(loss, x * scale) * scale, slopes) < 1e-5);
            CHECK(relative_error(pullback([&](const Tensor& v) { return gradient(loss, v); }, x * scale).first * scale,
                                 slopes) < 1e-5);
        }
        const double level = dtype == f32 ? 0x1p23 : 0x1p52;  // the elements are neighbouring numbers
        CHECK(relative_error(normalise(x + level), expected) < 1e-6);
        CHECK(relative_error(gradient(loss, x + level), slopes) < 1e-5);
    }
    CHECK(relative_error(LayerNorm{2}(tensor({2e19, -2e19})), tensor({1, -1})) < 1e-6);
    CHECK(relative_error(RmsNorm{2}(tensor({3e38, -3e38})), tensor({1, -1})) < 1e-6);
}

TEST_CASE("a batch that is not finite leaves BatchNorm's statistics alone") {
    const double bad =
        GENERATE(std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN(), 1e30);
    const BatchNorm layer{2};
    layer(tensor({1.0, 2.0, bad, 4.0}, {2, 2}));
    CHECK(layer.running_mean.to_vector() == std::vector<double>{0, 0});
    CHECK(layer.running_var.to_vector() == std::vector<double>{1, 1});
    CHECK(value(layer.num_batches_tracked) == 0);
}

TEST_CASE("losses keep their tails") {
    const double tail = std::exp(-20.0);
    const Tensor confident = tensor({20, 0}, {1, 2});
    for (const Tensor& target : {tensor({0}, i64), tensor({1, 0}, {1, 2})}) {
        const auto loss = [&](const Tensor& logits) { return cross_entropy(logits, target); };
        const auto [y, slopes] = value_and_gradient(loss, confident);
        CHECK_THAT(y, WithinRel(tail, 1e-5));
        CHECK(relative_error(slopes, tensor({-tail, tail}, {1, 2})) < 1e-5);
    }
    const auto [y, slopes] =
        value_and_gradient([](const Tensor& z) { return binary_cross_entropy(z, ones({1})); }, full({1}, 20));
    CHECK((y == Approx(tail).epsilon(1e-6) && value(slopes) == Approx(-tail).epsilon(1e-6)));
    CHECK_THAT(value(gaussian_kl(zeros({1}), full({1}, 0x1p-20))), WithinRel(0x1p-42, 1e-5));
}
