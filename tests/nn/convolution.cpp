#include "support.hpp"

using namespace ebb;
using testing::check_layer, testing::inf, testing::not_a_number, testing::relative_error, testing::same;

namespace {

Tensor input_gradient(const AnyLayer& layer, const Tensor& x) {
    return gradient([&](const Tensor& in) { return sum(layer(in)); }, x);
}

/// Calls `body(output position, input position, position in the window)` for each tap that lies on the plane.
void each_tap(Size2d input, Size2d output, const detail::Window& window,
              const std::function<void(Index, Index, Index)>& body) {
    for (Index place = 0; place < output.area(); ++place) {
        for (Index tap = 0; tap < window.size.area(); ++tap) {
            const Index i = place / output.width * window.stride.height - window.padding.height +
                            tap / window.size.width * window.dilation.height;
            const Index j = place % output.width * window.stride.width - window.padding.width +
                            tap % window.size.width * window.dilation.width;
            if (i >= 0 && i < input.height && j >= 0 && j < input.width) body(place, i * input.width + j, tap);
        }
    }
}

/// A convolution by its definition, without bias.
Tensor by_definition(const Conv2d& layer, const Tensor& images, const Shape& shape) {
    const Size2d input{images.shape(2), images.shape(3)}, output{shape[2], shape[3]},
        kernel{layer.weight.shape(2), layer.weight.shape(3)};
    const Index channels = layer.weight.shape(1), filters = shape[1];
    const std::vector<double> x = images.to_vector(), w = layer.weight.to_vector();
    std::vector<double> y(shape[0] * filters * output.area());
    for (Index plane = 0; plane < shape[0] * filters; ++plane) {
        const Index filter = plane % filters, first = plane / (filters / layer.groups) * channels;
        each_tap(input, output, {kernel, layer.stride, layer.padding, layer.dilation},
                 [&](Index to, Index from, Index tap) {
                     for (Index c = 0; c < channels; ++c) {
                         y[plane * output.area() + to] +=
                             x[(first + c) * input.area() + from] * w[(filter * channels + c) * kernel.area() + tap];
                     }
                 });
    }
    return tensor(y, shape, f64);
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

TEST_CASE("Random convolutions equal their definition, and their gradients are its adjoints") {
    Rng rng{11};
    const auto size = [&](Index low, Index high) {
        return Size2d{low + rng.below(high - low + 1), low + rng.below(high - low + 1)};
    };
    for (int trial = 0; trial < 40; ++trial) {
        const Index groups = 1 + rng.below(2), in = groups * (1 + rng.below(3)), out = groups * (1 + rng.below(3));
        const Conv2d layer{in,
                           out,
                           size(1, 4),
                           {.stride = size(1, 3),
                            .padding = size(0, 3),
                            .dilation = size(1, 2),
                            .groups = groups,
                            .dtype = f64,
                            .rng = &rng}};
        const Tensor x = randn({1 + rng.below(3), in, 7 + rng.below(3), 7 + rng.below(30)}, f64, rng), y = layer(x);
        INFO(fmt::format("{} on {}", layer, x.shape()));
        CHECK(relative_error(y, by_definition(layer, x, y.shape())) < 1e-13);

        const Tensor dy = randn(y.shape(), f64, rng), other_x = randn(x.shape(), f64, rng);
        const auto [dlayer, dx] =
            gradient([&](const Conv2d& m, const Tensor& images) { return sum(m(images) * dy); }, layer, x);
        CHECK_THAT(value(sum(dx * other_x)), WithinAbs(value(sum(layer(other_x) * dy)), 1e-10));
        CHECK_THAT(value(sum(dlayer.weight * layer.weight)), WithinAbs(value(sum(y * dy)), 1e-10));
    }
}

TEST_CASE("Large f32 convolutions agree with f64, which takes another path") {
    const auto compare = [](const AnyLayer& layer, const Shape& input) {
        INFO(fmt::format("{} on {}", layer, input));
        const auto loss = [](const AnyLayer& m, const Tensor& in) { return sum(sin(m(in))); };
        const Tensor x = randn(input), wide_x = cast(x, f64);
        const AnyLayer wide = cast(layer, f64);
        const auto [dlayer, dx] = gradient(loss, layer, x);
        const auto [dwide, dwide_x] = gradient(loss, wide, wide_x);
        CHECK(relative_error(cast(layer(x), f64), wide(wide_x)) < 1e-5);
        CHECK(relative_error(cast(dx, f64), dwide_x) < 1e-5);
        CHECK(relative_error(cast(flatten(dlayer), f64), flatten(dwide)) < 1e-5);

        Tensor spoilt = x;
        spoilt(0, 0, 2, 2) = not_a_number;
        CHECK(same(isnan(layer(spoilt)), isnan(wide(cast(spoilt, f64)))));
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

TEST_CASE("Random poolings equal their definition") {
    const DType dtype = GENERATE(f32, f64);
    Rng rng{5};
    for (int trial = 0; trial < 40; ++trial) {
        const Size2d size{1 + rng.below(3), 1 + rng.below(4)}, stride{1 + rng.below(3), 1 + rng.below(3)};
        const Size2d padding{rng.below(size.height / 2 + 1), rng.below(size.width / 2 + 1)},
            input{3 + rng.below(4), 4 + rng.below(70)};
        const MaxPool2d largest{size, {.stride = stride, .padding = padding}};
        const Tensor x = randn({3, input.height, input.width}, dtype, rng), y = largest(x);
        const Size2d output{y.shape(1), y.shape(2)};
        const std::vector<double> pixels = x.to_vector();
        std::vector<double> maxima(y.size(), -inf), means(y.size());
        for (Index plane = 0; plane < 3; ++plane) {
            each_tap(input, output, {size, stride, padding}, [&](Index to, Index from, Index) {
                const double pixel = pixels[plane * input.area() + from];
                maxima[plane * output.area() + to] = std::max(maxima[plane * output.area() + to], pixel);
                means[plane * output.area() + to] += pixel / static_cast<double>(size.area());
            });
        }
        INFO(fmt::format("{} on {}", largest, x.shape()));
        CHECK(same(y, tensor(maxima, y.shape(), dtype)));
        CHECK(relative_error(MeanPool2d{size, {.stride = stride, .padding = padding}}(x),
                             tensor(means, y.shape(), dtype)) < 1e-6);
        CHECK_THAT(value(sum(input_gradient(largest, x) * x)), WithinAbs(value(sum(y)), 1e-3));
    }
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
