#include "support.hpp"

using namespace ebb;
using testing::check_layer, testing::relative_error, testing::same;

namespace {

Tensor standardised(const Tensor& x, const Axes& axes) {
    return (x - mean(x, axes, {.keep_dims = true})) /
           sqrt(variance(x, axes, {.correction = 0, .keep_dims = true}) + 1e-5);
}

}  // namespace

TEST_CASE("Row normalisations pass the gradient check") {
    for (const Shape& input : {Shape{5}, Shape{3, 19}, Shape{35, 4}}) {
        check_layer(LayerNorm{input[-1]}, input);
        check_layer(RmsNorm{input[-1]}, input);
    }
    check_layer(LayerNorm{{2, 3}, {.bias = false}}, {2, 2, 3});
    check_layer(LayerNorm{4, {.affine = false}}, {2, 4});
    check_layer(RmsNorm{Shape{4}, {.epsilon = 0.5, .affine = false}}, {2, 4});
}

TEST_CASE("BatchNorm passes the gradient check in both modes") {
    const bool affine = GENERATE(true, false);
    for (const Shape& input : {Shape{6, 3}, Shape{5, 18}, Shape{2, 2, 3, 6}}) {
        const BatchNorm layer{input[1], {.momentum = 0.5, .affine = affine}};
        check_layer(layer, input);
        layer(3 * randn(input) + 1);
        eval_mode(layer);
        check_layer(layer, input);
    }
}

TEST_CASE("Large normalisations equal their formulas") {
    const auto compare = [](const AnyLayer& layer, const Shape& shape, const Axes& axes, const Shape& per_weight) {
        const Tensor x = randn(shape, f64), dy = randn(shape, f64), flat = randn({parameter_count(layer)}, f64);
        const auto fused =
            gradient([&](const Tensor& in, const Tensor& p) { return sum(unflatten(layer, p)(in) * dy); }, x, flat);
        const auto spelled = gradient(
            [&](const Tensor& in, const Tensor& p) {
                const Tensor both = reshape(p, {2, -1});
                return sum(
                    (standardised(in, axes) * reshape(row(both, 0), per_weight) + reshape(row(both, 1), per_weight)) *
                    dy);
            },
            x, flat);
        CHECK(relative_error(std::get<0>(fused), std::get<0>(spelled)) < 1e-12);
        CHECK(relative_error(std::get<1>(fused), std::get<1>(spelled)) < 1e-12);
    };
    compare(LayerNorm{1100}, {101, 1100}, 1, {1100});
    compare(BatchNorm{70}, {1001, 70}, 0, {70});
    compare(BatchNorm{5}, {90, 5, 201}, {0, 2}, {5, 1});
}

TEST_CASE("Statistics in f32 survive a large mean and a long batch") {
    const Tensor x = randn({1 << 20, 2}) + 1000;
    const BatchNorm layer{2, {.momentum = 1}};
    layer(x);
    CHECK(relative_error(cast(layer.running_mean, f64), mean(cast(x, f64), 0)) < 2e-7);
    CHECK(relative_error(cast(layer.running_var, f64), variance(cast(x, f64), 0)) < 1e-6);
    CHECK(same(LayerNorm{4}(full({2, 4}, 1e4)), zeros({2, 4})));
}

TEST_CASE("BatchNorm's statistics move in train mode alone, gradient or not") {
    const BatchNorm layer{2};
    const Tensor x = tensor({1, 10, 3, 30}, {2, 2});
    const auto loss = [&](const BatchNorm& m) { return sum(square(m(x))); };
    eval_mode(layer);
    gradient(loss, layer);
    CHECK(same(layer.running_mean, zeros({2})));
    CHECK(same(layer.running_var, ones({2})));
    CHECK(value(layer.num_batches_tracked) == 0);

    train_mode(layer);
    gradient(loss, layer);
    CHECK(relative_error(layer.running_mean, tensor({0.2, 2})) < 1e-6);
    CHECK(relative_error(layer.running_var, tensor({1.1, 20.9})) < 1e-6);
    layer(x);
    CHECK(value(layer.num_batches_tracked) == 2);
}

TEST_CASE("BatchNorm in train mode refuses one sample, and its statistics stay") {
    const BatchNorm layer{2};
    CHECK_ERROR(layer(ones({1, 2})), "BatchNorm{2}", "two values", "[1, 2]");
    CHECK_ERROR(layer(ones({0, 2})), "[0, 2]");
    CHECK(same(layer.running_mean, zeros({2})));
    CHECK(value(layer.num_batches_tracked) == 0);
    eval_mode(layer);
    CHECK(relative_error(layer(ones({1, 2})), ones({1, 2})) < 1e-5);
    CHECK(same(gradient([](const BatchNorm& m) { return sum(m(ones({0, 2}))); }, layer).weight, zeros({2})));
}

TEST_CASE("Normalisations name a wrong input") {
    CHECK_ERROR((LayerNorm{{2, 3}}(ones({3, 2}))), "LayerNorm", "[..., 2, 3]", "[3, 2]");
    CHECK_ERROR(RmsNorm{3}(ones({3}, f64)), "RmsNorm{3}", "f32", "f64");
    CHECK_ERROR(BatchNorm{3}(ones({4, 2})), "[batch, 3, ...]", "[4, 2]");
    CHECK_ERROR(LayerNorm{0}, "LayerNorm", "[0]");
    CHECK_ERROR((BatchNorm{2, {.momentum = 2}}), "momentum");
    LayerNorm edited{3};
    edited.bias = Param{ones({2})};
    CHECK_ERROR(edited(ones({3})), "bias", "[3]", "[2]");
    CHECK(same(gradient([](const LayerNorm& m) { return sum(m(ones({0, 3}))); }, LayerNorm{3}).bias, zeros({3})));
}
