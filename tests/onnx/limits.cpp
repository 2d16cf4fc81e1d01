// An export is right at every size that its file takes.

#include "subjects.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/gradient_check.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

/// A model's file, read back.
struct RoundTrip {
    template <class Model>
    RoundTrip(const Model& given, const Tensor& example, const OnnxOptions& options = {})
        : model(given),
          limits(save_onnx(folder / "model.onnx", given, example, options)),
          file(load_onnx(folder / "model.onnx")) {}

    bool is_right(const Tensor& x) const {
        const Tensor got = file(x), expected = model(x);
        return got.shape() == expected.shape() && relative_error(got, expected) < 1e-4;
    }

    TemporaryFolder folder;
    std::function<Tensor(const Tensor&)> model;
    AxisLimits limits;
    OnnxModel file;
};

OnnxOptions free_length(Index axis, AxisLimits stated = {}) {
    return {.free_axes = {{.axis = axis, .name = "length"}}, .max_lengths = std::move(stated)};
}

}  // namespace

TEST_CASE("ebb's own layers export with no limit") {
    const Chain images{Conv2d{1, 2, 3, relu, {.stride = 2, .padding = 1}},
                       GroupNorm{1, 2},
                       MaxPool2d{2},
                       Upsample{2},
                       AdaptiveMeanPool{1},
                       Flatten{},
                       Dense{2, 3}};
    const RoundTrip classifier(images, randn({1, 1, 16, 16}), {.free_axes = {{0, 2, "height"}, {0, 3, "width"}}});
    CHECK(classifier.limits.empty());
    CHECK(classifier.is_right(randn({2, 1, 101, 67})));

    const Chain text{Lstm{2, 4, {.layers = 2, .bidirectional = true}},
                     TransformerBlock{8, 2, 8, {.causal = true, .rotary = true}}};
    eval_mode(text);
    const RoundTrip encoder(text, randn({1, 5, 2}), free_length(1));
    CHECK(encoder.limits.empty());
    CHECK(encoder.is_right(randn({300, 2, 2})));
    CHECK(encoder.is_right(randn({1, 200, 2})));
}

TEST_CASE("lengths that a stride or a scale has rounded are right, or the file refuses them") {
    const Chain pools{MaxPool1d{32}, AdaptiveMeanPool{7}}, stretched{Upsample{1.1, {Interpolation::linear}}};
    const Chain flat{MaxPool1d{32}, [](const Tensor& x) { return concat({x, ones_like(x)}, 2); }};
    const Chain padded{MaxPool1d{2, {.stride = 40, .padding = "same"}}};
    const Chain lines{[](const Tensor& x) { return squeeze(x, 1); }, MaxPool1d{32}};
    int exported = 0;
    for (const Chain& model : {pools, stretched, flat, padded, lines}) {
        INFO(fmt::format("{}", model));
        std::optional<RoundTrip> trip;
        try {
            trip.emplace(model, randn({1, 1, 32}), free_length(2));
        } catch (const Error& error) {
            CHECK_THAT(error.what(), ContainsSubstring("cannot export the model"));
            continue;
        }
        ++exported;
        CHECK(!trip->limits.contains("batch"));
        for (const Index length : {32, 41, 50, 81, 97, 224, 2001}) {
            INFO(length);
            const Tensor x = randn({3, 1, length});
            if (trip->limits.contains("length") && length > trip->limits["length"]) {
                CHECK_THROWS_WITH(trip->file(x), ContainsSubstring("the axis length is proved only up to"));
            } else {
                CHECK(trip->is_right(x));
            }
        }
    }
    CHECK(exported >= 2);
}

TEST_CASE("an imported graph that computes with a length is proved as far as it does the same") {
    const OnnxModel divides = load_onnx(EBB_FIXTURES "/onnx/by_length.onnx");
    const RoundTrip trip(divides, ones({3}));
    CHECK(trip.limits.contains("batch"));
    CHECK(trip.is_right(ones({40})));
    CHECK(trip.is_right(ones({trip.limits.at("batch")})));
    CHECK_THROWS_WITH(trip.file(ones({trip.limits.at("batch") + 1})), ContainsSubstring("proved only up to"));

    for (const std::string name :
         {"resnet_script17", "resnet_batch1", "encoder_script17", "lstm_script17", "unet_script17"}) {
        INFO(name);
        const Tensor x = read_npy(EBB_FIXTURES "/onnx/" + name.substr(0, name.find('_')) + "_x.npy");
        CHECK(RoundTrip(load_onnx(EBB_FIXTURES "/onnx/" + name + ".onnx"), x).limits.empty());
    }
}

TEST_CASE("a stated limit goes into the file") {
    const Dense layer{2, 2};
    const RoundTrip trip(layer, ones({1, 2}), {.max_lengths = {{"batch", 9}}});
    CHECK(trip.limits == AxisLimits{{"batch", 9}});
    CHECK(trip.is_right(randn({9, 2})));
    CHECK_THROWS_WITH(trip.file(ones({10, 2})), ContainsSubstring("the axis batch is proved only up to 9"));
    CHECK_THROWS_WITH(RoundTrip(layer, ones({4, 2}), {.max_lengths = {{"batch", 3}}}),
                      ContainsSubstring("max_lengths"));
    CHECK_THROWS_WITH(RoundTrip(layer, ones({4, 2}), {.max_lengths = {{"time", 9}}}), ContainsSubstring("got 'time'"));
}

TEST_CASE("a length that the model's own code reads is proved as far as the model does the same") {
    using T = const Tensor&;
    const auto last_steps = [](T x) { return sum(slice(x, 1, std::max<Index>(x.shape(1) - 64, 0), x.shape(1)), 1); };
    const RoundTrip window(last_steps, randn({1, 8}), free_length(1));
    CHECK(window.limits == AxisLimits{{"length", 64}});
    CHECK(window.is_right(randn({500, 64})));
    CHECK_THROWS_WITH(window.file(ones({1, 65})), ContainsSubstring("the axis length is proved only up to 64"));
    CHECK_THROWS_WITH(RoundTrip(last_steps, randn({1, 8}), free_length(1, {{"length", 99}})),
                      ContainsSubstring(R"({"length", 65})"));

    const auto limits_of = [](const auto& model) { return RoundTrip(model, randn({2, 3})).limits; };
    CHECK(limits_of([](T x) { return x.shape(0) > 100 ? exp(x) : sin(x); }) == AxisLimits{{"batch", 100}});
    CHECK(limits_of([](T x) { return x.size() == 111 ? x + 1e-9 : x; }) == AxisLimits{{"batch", 36}});
    CHECK(limits_of([](T x) { return sum(ones_like(x)) > 60 ? exp(x) : x; }) == AxisLimits{{"batch", 20}});
    CHECK(limits_of([](T x) { return reshape(x, {-1, 1, x.shape(1)}); }).empty());
}
