#include "support.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using testing::check_layer, testing::inf, testing::not_a_number, testing::relative_error, testing::same;

namespace {

Tensor input_gradient(const AnyLayer& layer, const Tensor& x) {
    return gradient([&](const Tensor& in) { return sum(layer(in)); }, x);
}

}  // namespace

TEST_CASE("Convolution and pooling pass the gradient check") {
    check_layer(Conv2d{2, 3, 3, tanh, {.padding = 1}}, {2, 2, 3, 4});
    check_layer(Conv2d{4, 2, {2, 3}, {.stride = 2, .padding = {0, 3}, .dilation = {2, 1}, .groups = 2}}, {4, 4, 3});
    check_layer(ConvTranspose2d{2, 3, 3, tanh, {.stride = 2, .padding = 1, .output_padding = 1}}, {2, 2, 2, 3});
    check_layer(ConvTranspose2d{2, 2, 2, {.output_padding = 1, .dilation = 2, .groups = 2, .bias = false}},
                {1, 2, 2, 2});
    check_layer(Chain{MaxPool2d{2}, square}, {2, 2, 4, 5});
    check_layer(Chain{MaxPool2d{3, {.stride = 1, .padding = 1}}, square}, {1, 3, 4});
    check_layer(Chain{MeanPool2d{3, {.stride = 2, .padding = 1}}, square}, {2, 1, 4, 5});
}

TEST_CASE("Large f32 convolutions agree with f64, on our kernels and on oneDNN's") {
    const detail::Thresholds forced{.onednn_channels = GENERATE(Index{0}, testing::never)};
    const auto compare = [&](const AnyLayer& layer, const Shape& input) {
        INFO(fmt::format("{} on {}", layer, input));
        const auto loss = [](const AnyLayer& m, const Tensor& in) { return sum(sin(m(in))); };
        const Tensor x = randn(input), wide_x = cast(x, f64);
        const AnyLayer wide = cast(layer, f64);
        const auto run = [&](const Tensor& in) { return testing::under(forced, [&] { return layer(in); }); };
        const auto [dlayer, dx] = testing::under(forced, [&] { return gradient(loss, layer, x); });
        const auto [dwide, dwide_x] = gradient(loss, wide, wide_x);
        CHECK(relative_error(cast(run(x), f64), wide(wide_x)) < 1e-5);
        CHECK(relative_error(cast(dx, f64), dwide_x) < 1e-5);
        CHECK(relative_error(cast(flatten(dlayer), f64), flatten(dwide)) < 1e-5);

        Tensor spoilt = x;
        spoilt(0, 0, 2, 2) = not_a_number;
        CHECK(same(isnan(run(spoilt)), isnan(wide(cast(spoilt, f64)))));
    };
    compare(Conv2d{1, 6, 5, {.padding = 2}}, {33, 1, 28, 28});
    compare(Conv2d{6, 16, 5}, {33, 6, 14, 14});
    compare(Conv2d{19, 33, 3, {.padding = 1}}, {3, 19, 41, 37});
    compare(Conv2d{32, 48, {3, 2}, {.stride = 2, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}}, {9, 32, 20, 21});
    compare(Conv2d{32, 32, 3, {.padding = 1, .groups = 32}}, {16, 32, 20, 20});
    compare(Conv2d{40, 24, 1}, {9, 40, 20, 20});
    compare(ConvTranspose2d{32, 17, 4, {.stride = 2, .padding = 1, .output_padding = 1}}, {8, 32, 9, 9});
    compare(ConvTranspose2d{32, 16, 3, {.output_padding = 1, .dilation = 2}}, {8, 32, 9, 9});
}

TEST_CASE("Max pooling passes a NaN on, and gives each gradient to one element of the image") {
    const DType dtype = GENERATE(f32, f64);
    for (Index at = 0; at < 4; ++at) {
        Tensor x = ones({1, 2, 2}, dtype);
        x(0, at / 2, at % 2) = not_a_number;
        CHECK(isnan(sum(MaxPool2d{2}(x))));
    }
    CHECK(same(input_gradient(MaxPool2d{2}, tensor({1, 4, 4, 1}, {1, 2, 2}, dtype)),
               tensor({0, 1, 0, 0}, {1, 2, 2}, dtype)));
    CHECK(same(input_gradient(MaxPool2d{2, {.padding = 1}}, full({1, 2, 2}, -inf, dtype)), ones({1, 2, 2}, dtype)));
}

TEST_CASE("Layers on images take an empty batch, and name a wrong input") {
    const Chain model{Conv2d{1, 2, 3}, MaxPool2d{2}, ConvTranspose2d{2, 1, 2}, MeanPool2d{2}};
    const Tensor none = zeros({0, 1, 6, 6});
    CHECK(model(none).shape() == Shape{0, 1, 1, 1});
    CHECK_FALSE(any_true(flatten(gradient([&](const Chain& m) { return sum(m(none)); }, model))));

    CHECK_ERROR(model(ones({4, 3, 6, 6})), "Conv2d{1, 2, 3}", "[batch, 1, height, width]", "[4, 3, 6, 6]");
    CHECK_ERROR(model(ones({4, 36})), "[4, 36]");
    CHECK_ERROR(model(ones({4, 1, 2, 6})), "3 or more", "[4, 1, 2, 6]");
    CHECK_ERROR(model(ones({4, 1, 3, 6})), "MaxPool2d{2}", "[4, 2, 1, 4]");
    CHECK_ERROR(model(ones({4, 1, 6, 6}, u8)), "f32", "u8");
    CHECK_ERROR((ConvTranspose2d{1, 1, 2, {.padding = 1}}(ones({1, 1, 1}))), "leaves nothing");
    CHECK_ERROR((Conv2d{3, 4, 3, {.groups = 2}}), "2 groups", "3");
    CHECK_ERROR((Conv2d{1, 1, 3, {.stride = 0}}), "stride", "0");
    CHECK_ERROR((ConvTranspose2d{1, 1, 3, {.output_padding = 1}}), "output padding");
    CHECK_ERROR((MaxPool2d{2, {.padding = 2}}), "half the window");
}
