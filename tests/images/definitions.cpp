// Convolutions and pools against their definitions, written as plain loops. Volumes stand for signals and images too,
// since the kernels see those as volumes.

#include "nn/support.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using testing::relative_error, testing::same;

namespace {

using Padding = detail::Padding<3>;

Size3d size_of(const Shape& shape) { return {shape[-3], shape[-2], shape[-1]}; }

/// An element of a window that lies on the image: its positions in the output, the input and the window.
struct Touch {
    Index output, input, tap;
};

std::vector<Touch> touches(Size3d input, Size3d output, Size3d window, Size3d stride, Size3d before, Size3d dilation) {
    std::vector<Touch> all{{0, 0, 0}};
    for (int axis = 0; axis < 3; ++axis) {
        std::vector<Touch> finer;
        for (const Touch& outer : all) {
            for (Index i = 0; i < output[axis] * window[axis]; ++i) {
                const Index place = i / window[axis], tap = i % window[axis];
                const Index at = place * stride[axis] - before[axis] + tap * dilation[axis];
                if (at < 0 || at >= input[axis]) continue;
                finer.push_back({outer.output * output[axis] + place, outer.input * input[axis] + at,
                                 outer.tap * window[axis] + tap});
            }
        }
        all = std::move(finer);
    }
    return all;
}

/// Checks the value and both gradients of a layer without bias, in both dtypes and on both sides of the thresholds.
void check_convolution(const Conv3d& layer, const Shape& shape, Rng& rng) {
    INFO(fmt::format("{} on {}", layer, shape));
    const Tensor images = randn(shape, f32, rng), adjoint = randn(layer(images).shape(), f32, rng);
    const Size3d input = size_of(shape), output = size_of(adjoint.shape()), kernel = size_of(layer.weight.shape());
    const Index channels = layer.weight.shape(1), filters = layer.weight.shape(0);
    const std::vector<double> x = images.to_vector(), w = layer.weight.to_vector(), dy = adjoint.to_vector();
    std::vector<double> y(dy.size()), dx(x.size()), dw(w.size());
    const std::vector<Touch> all = touches(input, output, kernel, layer.stride, layer.padding.before, layer.dilation);
    for (Index plane = 0; plane < shape[0] * filters; ++plane) {
        for (Index c = 0; c < channels; ++c) {
            const Index to = plane * output.volume(), at = (plane % filters * channels + c) * kernel.volume();
            const Index from = (plane / (filters / layer.groups) * channels + c) * input.volume();
            for (const Touch& touch : all) {
                y[to + touch.output] += x[from + touch.input] * w[at + touch.tap];
                dx[from + touch.input] += dy[to + touch.output] * w[at + touch.tap];
                dw[at + touch.tap] += dy[to + touch.output] * x[from + touch.input];
            }
        }
    }

    for (const DType dtype : {f32, f64}) {
        for (const detail::Thresholds* forced : {&testing::as_if_small, &testing::as_if_large}) {
            const auto expect = [&](const Tensor& got, const std::vector<double>& expected) {
                CHECK(relative_error(got, tensor(expected, got.shape(), f64)) < (dtype == f32 ? 1e-5 : 1e-13));
            };
            const auto loss = [&](const Conv3d& m, const Tensor& in) {
                const Tensor result = m(in);
                expect(result, y);
                return sum(result * cast(adjoint, dtype));
            };
            const auto slopes =
                testing::under(*forced, [&] { return gradient(loss, cast(layer, dtype), cast(images, dtype)); });
            expect(std::get<0>(slopes).weight, dw);
            expect(std::get<1>(slopes), dx);
        }
    }
}

Size3d draw_size(Rng& rng, Size3d low, Size3d high) {
    return detail::for_each_axis([&](int axis) { return low[axis] + rng.below(high[axis] - low[axis] + 1); });
}

Padding draw_padding(Rng& rng, Size3d most) {
    const Size3d before = draw_size(rng, 0, most), after = draw_size(rng, 0, most);
    return {{before.depth, after.depth}, {before.height, after.height}, {before.width, after.width}};
}

}  // namespace

TEST_CASE("Random convolutions and their gradients equal their definition") {
    Rng rng{11};
    for (int trial = 0; trial < 40; ++trial) {
        const Index groups = 1 + rng.below(2), in = groups * (1 + rng.below(3)), out = groups * (1 + rng.below(5));
        const Conv3dOptions options{.stride = draw_size(rng, 1, 3),
                                    .padding = draw_padding(rng, {1, 3, 3}),
                                    .dilation = draw_size(rng, 1, 2),
                                    .groups = groups,
                                    .rng = &rng};
        const Conv3d layer{in, out, draw_size(rng, 1, {2, 3, 4}), options};
        check_convolution(layer, draw_size(rng, {3, 5, 7}, {3, 7, 36}).after({1 + rng.below(2), in}, 3), rng);
    }
}

TEST_CASE("So do those that are cut into bands, fill whole vectors, have many channels, or are plain products") {
    Rng rng{12};
    const Padding around{0, 1, 1};
    check_convolution(Conv3d{2, 3, {1, 3, 3}, {.padding = around}}, {2, 2, 1, 37, 32}, rng);
    check_convolution(Conv3d{1, 2, {1, 3, 3}, {.padding = around}}, {2, 1, 1, 41, 29}, rng);
    check_convolution(Conv3d{1, 2, {1, 3, 3}, {.stride = 2, .padding = around}}, {1, 1, 1, 73, 64}, rng);
    check_convolution(Conv3d{2, 2, {1, 2, 5}, {.dilation = {1, 2, 3}}}, {1, 2, 1, 4, 1100}, rng);
    check_convolution(Conv3d{1, 19, {1, 2, 2}}, {2, 1, 1, 36, 35}, rng);
    check_convolution(Conv3d{14, 70, {1, 3, 2}, {.stride = {1, 1, 2}, .padding = around, .groups = 2}},
                      {3, 14, 1, 4, 7}, rng);
    check_convolution(Conv3d{45, 7, {1, 3, 3}, {.padding = around}}, {2, 45, 1, 3, 4}, rng);
    check_convolution(Conv3d{5, 9, 1}, {3, 5, 2, 3, 4}, rng);
    check_convolution(Conv3d{17, 67, 1, {.stride = 2}}, {2, 17, 2, 3, 5}, rng);
    check_convolution(Conv3d{2, 3, 2, {.stride = 5, .padding = 3}}, {2, 2, 1, 2, 3}, rng);
}

TEST_CASE("So do depthwise ones, with channels that fill their vectors or do not") {
    Rng rng{13};
    for (const Index channels : {1, 3, 8, 11, 16, 21, 37}) {
        const Size3d kernel = draw_size(rng, {1, 2, 2}, {2, 3, 5});
        const Conv3dOptions options{.stride = draw_size(rng, 1, 2),
                                    .padding = draw_padding(rng, {0, 1, 1}),
                                    .dilation = draw_size(rng, 1, 2),
                                    .groups = channels,
                                    .rng = &rng};
        check_convolution(Conv3d{channels, channels, kernel, options},
                          draw_size(rng, {3, 5, 9}, {3, 7, 20}).after({3, channels}, 3), rng);
    }
}

TEST_CASE("A depthwise convolution and its transpose add their bias, and then apply their activation") {
    const Tensor x = randn({2, 19, 7, 5});
    for (const AnyLayer& layer : {AnyLayer(Conv2d{19, 19, 3, tanh, {.padding = 1, .groups = 19}}),
                                  AnyLayer(ConvTranspose2d{19, 19, 3, tanh, {.stride = 2, .groups = 19}})}) {
        for (Param param : params(layer)) param = randn(param.shape());
        CHECK(relative_error(layer(x), testing::under(testing::as_if_small, [&] { return layer(x); })) < 1e-5);
    }
}

TEST_CASE("An infinity reaches only the weights that read it") {
    const DType dtype = GENERATE(f32, f64);
    const Conv2d layer{1, GENERATE(1, 20), 2, {.bias = false, .dtype = dtype}};
    Tensor x = ones({1, 1, 4, 4}, dtype);
    x(0, 0, 3, 0) = testing::inf;
    const Tensor dw = gradient([&](const Conv2d& m) { return sum(m(x)); }, layer).weight;
    CHECK(same(row(dw, 0), tensor({9.0, 9.0, testing::inf, 9.0}, {1, 2, 2}, dtype)));
}

TEST_CASE("Random poolings equal their definition") {
    const DType dtype = GENERATE(f32, f64);
    Rng rng{5};
    for (int trial = 0; trial < 40; ++trial) {
        const Size3d size = draw_size(rng, 1, {2, 3, 4}), input = draw_size(rng, {2, 3, 4}, {3, 6, 73});
        const Pool3dOptions options{draw_size(rng, 1, 3),
                                    draw_padding(rng, {size.depth / 2, size.height / 2, size.width / 2})};
        const MaxPool3d largest{size, options};
        const MeanPool3d average{size, options};
        const Tensor x = randn(input.after({2}, 3), dtype, rng), y = largest(x);
        const Size3d output = size_of(y.shape());
        const std::vector<double> pixels = x.to_vector();
        std::vector<double> maxima(y.size(), -testing::inf), means(y.size());
        for (const Touch& touch : touches(input, output, size, options.stride, options.padding.before, 1)) {
            for (Index plane = 0; plane < 2; ++plane) {
                const double pixel = pixels[plane * input.volume() + touch.input];
                const Index to = plane * output.volume() + touch.output;
                maxima[to] = std::max(maxima[to], pixel);
                means[to] += pixel / static_cast<double>(size.volume());
            }
        }
        INFO(fmt::format("{} on {}", largest, x.shape()));
        CHECK(same(y, tensor(maxima, y.shape(), dtype)));
        CHECK(relative_error(average(x), tensor(means, y.shape(), dtype)) < 1e-6);
        // Both scale with their input, so the slope along it is the value.
        for (const AnyLayer& pool : {AnyLayer(largest), AnyLayer(average)}) {
            const auto [total, slope] = value_and_gradient([&](const Tensor& in) { return sum(pool(in)); }, x);
            CHECK_THAT(value(sum(slope * x)), WithinAbs(value(total), 1e-3));
        }
    }
}

TEST_CASE("3 by 3 convolutions by Winograd's method equal their definition, at every padding and odd size") {
    Rng rng{21};
    const auto check = [&](Index in, Index out, Padding padding, const Shape& shape) {
        check_convolution(Conv3d{in, out, {1, 3, 3}, {.padding = padding, .rng = &rng}}, shape, rng);
    };
    check(16, 17, {0, 1, 1}, {3, 16, 1, 11, 19});
    check(18, 16, {0, 0, 0}, {2, 18, 1, 10, 37});
    check(16, 16, {{0, 0}, {2, 1}, {0, 2}}, {7, 16, 1, 9, 8});
}

TEST_CASE("Winograd's method keeps infinities, huge values and each output's own window") {
    Rng rng{22};
    const Conv2d layer{16, 16, 3, {.padding = 1, .rng = &rng}};
    const Tensor x = randn({2, 16, 16, 20}, f32, rng), plain = layer(x);
    const auto directly = [](const Conv2d& m, const Tensor& in) {
        return testing::under(testing::as_if_small, [&] { return m(in); });
    };
    CHECK_FALSE(same(plain, directly(layer, x)));  // or this test would be about the direct kernel
    CHECK(same(plain, testing::under(testing::as_if_large, [&] { return layer(x); })));

    const Tensor column = arange(20), is_far = abs(column - 7) > 1;
    CHECK(all_true(where(is_far, layer(where(column == 7, 1e30, x)) == plain, true)));
    const Tensor with_infinity = where(reshape(arange(x.size()), x.shape()) == 1000, INFINITY, x);
    CHECK(same(layer(with_infinity), directly(layer, with_infinity)));

    const Conv2d faint = clone(layer);
    Param{faint.weight} = layer.weight * 0.01;
    const Tensor huge = full(x.shape(), 3e38);
    CHECK(all_true(isfinite(faint(huge))));
}

TEST_CASE("An activation inside a convolution gives what it gives after it, on every route") {
    Rng rng{23};
    const auto check = [&]<class Layer>(const Layer& layer, const Shape& shape) {
        INFO(fmt::format("{} on {}", layer, shape));
        Param{layer.bias} = randn(layer.bias.shape(), f32, rng);
        const Tensor x = randn(shape, f32, rng);
        const Chain fused{layer, tanh}, apart{layer, [](const Tensor&y) { return tanh(y); }};
        const auto loss = [](const Chain& m, const Tensor& in) { return sum(sin(m(in))); };
        for (const detail::Thresholds* forced : {&testing::as_if_small, &testing::as_if_large}) {
            const auto results = [&](const Chain& m) {
                const auto slope = [&](const Tensor& in) {
                    return gradient([&](const Tensor& z) { return loss(m, z); }, in);
                };
                return testing::under(*forced, [&] {
                    return std::array<Tensor, 4>{m(x), slope(x),
                                                 flatten(gradient([&](const Chain& own) { return loss(own, x); }, m)),
                                                 jvp(slope, x, x).second};
                });
            };
            const auto got = results(fused), expected = results(apart);
            for (std::size_t i = 0; i < got.size(); ++i) CHECK(relative_error(got[i], expected[i]) < 1e-5);
            CHECK(relative_error(got[0], tanh(cast(layer, f64)(cast(x, f64)))) < 1e-5);
        }
    };
    check(Conv2d{2, 3, 3}, {2, 2, 9, 7});
    check(Conv2d{2, 3, 3}, {2, 9, 7});
    check(Conv2d{16, 18, 3}, {2, 16, 18, 20});
    check(Conv2d{130, 5, 1}, {2, 130, 3, 4});
    check(Conv1d{8, 8, 31, {.groups = 8}}, {2, 8, 50});
    check(Conv2d{8, 8, 7, {.groups = 8}}, {2, 8, 9, 9});
    check(ConvTranspose2d{3, 2, 3, {.stride = 2}}, {2, 3, 4, 5});
}
