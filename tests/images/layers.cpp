#include "nn/support.hpp"

using namespace ebb;
using testing::check_layer, testing::inf, testing::not_a_number, testing::relative_error, testing::same;

namespace {

constexpr ResizeOptions linear{.mode = Interpolation::linear},
    aligned{.mode = Interpolation::linear, .align_corners = true};

Tensor signal_of(const std::vector<double>& values, DType dtype = f64) {
    return tensor(values, {1, 1, values.size()}, dtype);
}

Tensor slopes(const AnyLayer& layer, const Tensor& x) {
    return gradient([&](const Tensor& in) { return sum(layer(in)); }, x);
}

}  // namespace

TEST_CASE("Convolutions of signals and volumes pass the gradient check") {
    check_layer(Conv1d{2, 3, 4, tanh, {.stride = 2, .padding = "same"}}, {2, 2, 7});
    check_layer(Conv2d{2, 2, 2, {.padding = {{1, 0}, {0, 2}}}}, {1, 2, 3, 3});
    check_layer(Conv2d{2, 3, 1, tanh}, {2, 2, 2, 3});
    check_layer(Conv3d{2, 2, 2, tanh, {.padding = {1, 0, 1}, .groups = 2}}, {2, 2, 3, 2});
    check_layer(ConvTranspose1d{2, 2, 2, tanh, {.stride = 3, .padding = "same"}}, {2, 2, 3});
    check_layer(ConvTranspose3d{2, 1, {2, 1, 3}, {.stride = 2, .padding = {{0, 1}, {0, 0}, {2, 1}}}}, {1, 2, 2, 2, 2});
}

TEST_CASE("Pools and resizing pass the gradient check") {
    check_layer(Chain{MaxPool1d{2, {.stride = 1, .padding = "same"}}, square}, {2, 2, 5});
    check_layer(Chain{MaxPool3d{2, {.padding = 1}}, MeanPool3d{2, {.stride = 1}}, square}, {1, 2, 3, 4, 3});
    check_layer(Chain{AdaptiveMaxPool{{3, 2}}, square}, {2, 1, 4, 5});
    check_layer(Chain{AdaptiveMeanPool{3}, square}, {1, 2, 2, 5, 4});
    check_layer(Chain{Parallel{GlobalMaxPool{}, GlobalMeanPool{}}, square}, {2, 2, 3, 2});
    check_layer(Chain{Upsample{{1.5, 0.7}}, square}, {2, 1, 3, 5});
    check_layer(Chain{Upsample{2, linear}, Upsample{1}, square}, {1, 2, 2, 19});
    check_layer(Chain{Upsample{{2, 0.5, 1.5}, aligned}, square}, {1, 1, 2, 4, 3});
}

TEST_CASE("Norms, activations and channel dropout pass the gradient check") {
    check_layer(GroupNorm{2, 6}, {2, 6, 19});
    check_layer(GroupNorm{1, 4, {.affine = false}}, {3, 4});
    check_layer(InstanceNorm{2, {.affine = true, .track_running_stats = true}}, {2, 2, 3, 2});
    check_layer(PRelu{}, {7});
    check_layer(PRelu{3}, {2, 3, 4});
    check_layer(Chain{gelu_tanh}, {21}, {.low = -5, .high = 5});
    check_layer(Chain{hard_swish}, {21}, {.low = -5, .high = 5});
    const auto drop = [](const Tensor& x) {
        Rng rng{3};
        return ChannelDropout{0.4}(square(x), rng);
    };
    check_op(drop, {{3, 4, 2}});
}

TEST_CASE("Same padding divides each length by the stride, and its transpose multiplies") {
    for (Index length = 1; length < 8; ++length) {
        for (Index stride = 1; stride < 4; ++stride) {
            for (Index kernel = 1; kernel < 5; ++kernel) {
                const Tensor x = ones({1, 1, length});
                const Index shorter = (length + stride - 1) / stride;
                CHECK(Conv1d{1, 1, kernel, {.stride = stride, .padding = "same", .dilation = 2}}(x).shape(2) ==
                      shorter);
                CHECK(same(MaxPool1d{kernel, {.stride = stride, .padding = "same"}}(x), ones({1, 1, shorter})));
                CHECK(ConvTranspose1d{1, 1, kernel, {.stride = stride, .padding = "same"}}(x).shape(2) ==
                      length * stride);
            }
        }
    }
}

TEST_CASE("A layer's padding can be read and changed") {
    const Size2d margin{1, 2};
    Conv2d layer{1, 1, 3, {.padding = margin}};
    CHECK((layer.padding.before == margin && layer.padding.after == margin));
    layer.padding.after.height = 3;
    CHECK(layer(ones({1, 3, 3})).shape() == Shape{1, 5, 5});
    layer.padding = 0;
    CHECK(layer(ones({1, 3, 3})).shape() == Shape{1, 1, 1});
}

TEST_CASE("A scale and a size that give one length give different values, as in PyTorch") {
    const Tensor x = signal_of({0, 3, 6});
    CHECK(same(resize(x, 4), signal_of({0, 0, 3, 6})));
    CHECK(same(resize(x, 4, linear), signal_of({0, 1.875, 4.125, 6})));
    CHECK(relative_error(resize(x, 4, aligned), signal_of({0, 2, 4, 6})) < 1e-15);
    CHECK(same(Upsample{1.6}(x), signal_of({0, 0, 3, 3})));
    CHECK(same(Upsample{1.6, linear}(x), signal_of({0, 1.3125, 3.1875, 5.0625})));
}

TEST_CASE("Resizing keeps an infinity from the elements that give it no weight") {
    const Tensor x = signal_of({1, inf, 2});
    CHECK(same(resize(x, 5, aligned), signal_of({1, inf, inf, inf, 2})));
    CHECK(same(resize(x, 6), signal_of({1, 1, inf, inf, 2, 2})));
}

TEST_CASE("Adaptive and global max pools pass a NaN on, and choose among minus infinities") {
    const DType dtype = GENERATE(f32, f64);
    const Tensor x = signal_of({1, not_a_number, 4, -inf, -inf, -inf}, dtype);
    CHECK(same(AdaptiveMaxPool{2}(x), signal_of({not_a_number, -inf}, dtype)));
    CHECK(same(slopes(AdaptiveMaxPool{2}, x), signal_of({0, 1, 0, 1, 0, 0}, dtype)));
    CHECK(isnan(sum(GlobalMaxPool{}(x))));
}

TEST_CASE("GroupNorm is right at any mean, and makes a group of one element exactly zero") {
    const DType dtype = GENERATE(f32, f64);
    const Tensor x = tensor({1, 2, 6, 0, 0, 3}, {1, 6}, dtype);
    const Tensor expected = tensor({-0.9258, -0.4629, 1.3887, -0.7071, -0.7071, 1.4142}, {1, 6}, dtype);
    const GroupNorm halves{2, 6, {.dtype = dtype}};
    CHECK(relative_error(halves(x), expected) < 1e-4);
    CHECK(same(halves(x + 1e6), halves(x)));

    GroupNorm singles{6, 6, {.dtype = dtype}};
    singles.weight = 0.6 + reshape(x, {6}) / 7;
    CHECK_FALSE(any_true(singles(x)));
    CHECK_FALSE(any_true(gradient([&](const Tensor& in) { return sum(singles(in) * expected); }, x)));
}

TEST_CASE("InstanceNorm's running statistics pass over a batch that is not finite") {
    const InstanceNorm layer{1, {.track_running_stats = true}};
    layer(signal_of({1, not_a_number}, f32));
    CHECK(same(*layer.running_mean, zeros({1})));
    layer(signal_of({1, 3}, f32));
    CHECK_THAT(value(*layer.running_mean), WithinRel(0.2, 1e-6));
}

TEST_CASE("ChannelDropout drops whole channels, NaNs too, at its rate and only in train mode") {
    const ChannelDropout layer{0.25};
    Rng rng{1}, twin{1};
    const Tensor x = ones({100, 40, 2, 3}), y = layer(x, rng), least = min(y, {2, 3});
    CHECK(same(least, max(y, {2, 3})));
    CHECK_THAT(value(mean(least == 0)), WithinAbs(0.25, 0.03));
    CHECK_THAT(value(max(y)), WithinRel(4.0 / 3, 1e-6));
    CHECK(any_true(row(least, 0) != row(least, 1)));
    CHECK(same(layer(x * not_a_number, twin) == 0, y == 0));

    const auto again = checkpoint([&](const Tensor& in) { return layer(in); });
    const auto [total, slope] = value_and_gradient([&](const Tensor& in) { return sum(again(in)); }, x);
    CHECK_THAT(value(sum(slope)), WithinRel(value(total), 1e-6));

    eval_mode(layer);
    CHECK(same(layer(x), x));
}

TEST_CASE("The new activations have the right limits and tails") {
    const DType dtype = GENERATE(f32, f64);
    const Tensor ends = tensor({-inf, -1e30, 1e30, inf, not_a_number}, dtype);
    for (const Activation f : std::initializer_list<Activation>{gelu_tanh, hard_swish}) {
        CHECK(same(f(ends), tensor({0.0, 0.0, 1e30, inf, not_a_number}, dtype)));
        CHECK(same(slopes(Chain{f}, ends), tensor({0.0, 0.0, 1.0, 1.0, not_a_number}, dtype)));
    }
    // Here 1 + tanh has long since rounded to zero.
    const double logit = -2 * std::sqrt(2 / std::numbers::pi) * (8 + 0.044715 * 512);
    CHECK_THAT(value(gelu_tanh(tensor({-8}, dtype))), WithinRel(-8 * std::exp(logit), 2e-5));
    CHECK_THAT(value(hard_swish(Real(1))), WithinRel(2.0 / 3, 1e-15));
}

TEST_CASE("The layers take an empty batch, and name themselves in a summary") {
    const Chain model{Conv1d{2, 4, 3, hard_swish, {.padding = {{2, 0}}}},
                      GroupNorm{2, 4},
                      PRelu{4},
                      ChannelDropout{0.1},
                      MaxPool1d{3, {.stride = 2, .padding = "same"}},
                      ConvTranspose1d{4, 2, 2, {.stride = 2, .bias = false}},
                      InstanceNorm{2, {.affine = true, .track_running_stats = true}},
                      Upsample{1.5, aligned},
                      AdaptiveMeanPool{5},
                      AdaptiveMaxPool{3},
                      gelu_tanh,
                      GlobalMeanPool{}};
    const Tensor none = zeros({0, 2, 8});
    CHECK(model(none).shape() == Shape{0, 2});
    CHECK_FALSE(any_true(flatten(gradient([&](const Chain& m) { return sum(m(none)); }, model))));

    for (const char* label :
         {"0: Conv1d{2, 4, 3, hard_swish, padding {{2, 0}}}", "1: GroupNorm{2, 4}", "2: PRelu{4}",
          "3: ChannelDropout{0.1}", "4: MaxPool1d{3, stride 2, padding same}",
          "5: ConvTranspose1d{4, 2, 2, no bias, stride 2}", "6: InstanceNorm{2, affine, running statistics}",
          "7: Upsample{1.5, linear, align corners}", "8: AdaptiveMeanPool{5}", "9: AdaptiveMaxPool{3}", "10: gelu_tanh",
          "11: GlobalMeanPool", "60 parameters"}) {
        CHECK_THAT(summary(model), ContainsSubstring(label));
    }
    CHECK(Conv3d{1, 2, {1, 3, 3}, {.padding = {0, 1, 1}}}.label() == "Conv3d{1, 2, {1, 3, 3}, padding {0, 1, 1}}");
    CHECK(Upsample{{2, 3}}.label() == "Upsample{{2, 3}}");
}

TEST_CASE("A wrong input names the layer, what it expects and what it got") {
    const Tensor signals = ones({2, 3, 4});
    CHECK_ERROR((Conv1d{2, 1, 3}(signals)), "Conv1d{2, 1, 3}", "[batch, 2, length]", "[2, 3, 4]");
    CHECK_ERROR((Conv1d{3, 1, 6, {.padding = {{1, 0}}}}(signals)), "5 or more", "[2, 3, 4]");
    CHECK_ERROR((ConvTranspose3d{2, 1, 1}(signals)), "ConvTranspose3d", "[batch, 2, depth, height, width]");
    CHECK_ERROR(MeanPool3d{2}(signals), "MeanPool3d{2}", "2 or more, 2 or more, 2 or more", "[2, 3, 4]");
    CHECK_ERROR((AdaptiveMeanPool{{2, 2}}(signals)), "AdaptiveMeanPool{2}", "2 spatial axes", "[2, 3, 4]");
    CHECK_ERROR(AdaptiveMaxPool{2}(ones({2, 3, 0})), "AdaptiveMaxPool{2}", "none empty", "[2, 3, 0]");
    CHECK_ERROR(GlobalMeanPool{}(ones({2, 3})), "GlobalMeanPool", "[batch, channels, 1 or more, ...]", "[2, 3]");
    CHECK_ERROR(GlobalMaxPool{}(cast(signals, u8)), "GlobalMaxPool", "u8");
    CHECK_ERROR(Upsample{0.2}(signals), "Upsample{0.2}", "from 1", "got 0", "[2, 3, 4]");
    CHECK_ERROR(Upsample{2}(ones({3, 4})), "Upsample{2}", "1 to 3 spatial axes", "[3, 4]");
    CHECK_ERROR(resize(cast(signals, u8), 2), "resize", "u8");
    CHECK_ERROR((GroupNorm{2, 4}(signals)), "GroupNorm{2, 4}", "[batch, 4, ...]", "[2, 3, 4]");
    CHECK_ERROR((GroupNorm{1, 3}(cast(signals, f64))), "GroupNorm{1, 3}", "f32", "f64");
    CHECK_ERROR(InstanceNorm{3}(ones({2, 3, 1})), "InstanceNorm{3}", "two values", "[2, 3, 1]");
    CHECK_ERROR(PRelu{4}(signals), "PRelu{4}", "[batch, 4, ...]", "[2, 3, 4]");
    CHECK_ERROR(ChannelDropout{}(ones({3})), "ChannelDropout{0.5}", "[batch, channels, ...]", "[3]");
}

TEST_CASE("A wrong option does too") {
    CHECK_ERROR((Conv1d{1, 1, 3, {.padding = {{1, -1}}}}), "Conv1d", "padding from 0", "{{1, -1}}");
    CHECK_ERROR((Conv3d{1, 1, {1, 0, 1}}), "Conv3d", "window from 1", "{1, 0, 1}");
    CHECK_ERROR((Conv2d{1, 1, 3, {.padding = "full"}}), "padding", "same", "full");
    CHECK_ERROR((ConvTranspose1d{1, 1, 3, {.stride = 2, .padding = "same", .output_padding = 1}}), "ConvTranspose1d",
                "output padding", "same", "got 1");
    CHECK_ERROR((MaxPool1d{3, {.padding = {{0, 2}}}}), "MaxPool1d", "half the window 3", "{{0, 2}}");
    CHECK_ERROR(AdaptiveMaxPool{0}, "AdaptiveMaxPool", "from 1", "[0]");
    CHECK_ERROR(resize(ones({1, 1, 2}), {1, 2, 3, 4}), "resize", "one to three", "[1, 2, 3, 4]");
    CHECK_ERROR(Upsample{not_a_number}, "Upsample", "scale", "nan");
    CHECK_ERROR((Upsample{2, {.align_corners = true}}), "Upsample", "linear", "nearest");
    CHECK_ERROR((GroupNorm{4, 6}), "GroupNorm", "4 groups", "6");
    CHECK_ERROR((InstanceNorm{2, {.momentum = 2}}), "InstanceNorm", "momentum", "2");
    CHECK_ERROR(PRelu{0}, "PRelu", "positive", "0");
    CHECK_ERROR(ChannelDropout{1.5}, "ChannelDropout", "[0, 1]", "1.5");
}
