#include <array>

#include "allocations.hpp"
#include "support.hpp"

using namespace ebb;
using testing::same;

namespace {

Chain resting(const Chain& model) {
    eval_mode(model);
    return model;
}

Chain mlp() {
    return resting({Dense{8, 32}, relu, Dropout{0.5}, BatchNorm{32},
                    SkipConnection{Chain{LayerNorm{32}, Dense{32, 32, gelu}}}, Dense{32, 4}, softmax});
}

}  // namespace

TEST_CASE("predict reads and writes the caller's buffers") {
    const Chain model = mlp();
    const Tensor x = randn({3, 8});
    std::vector<float> input = x.to_vector<float>(), output(12);
    CHECK(predict(model, input, {3, 8}, output) == Shape{3, 4});
    CHECK(output == model(x).to_vector<float>());

    CHECK(predict(model, std::span(input).first(8), std::span(input).first(4)) == Shape{1, 4});
    CHECK_THAT(input[3], WithinAbs(output[3], 1e-6));

    const std::int64_t tokens[] = {2, 0};
    std::array<double, 2> vectors{};
    predict(Embedding{tensor({10, 11, 12}, {3, 1}, f64)}, tokens, vectors);
    CHECK(vectors == std::array{12.0, 10.0});

    std::vector<std::int64_t> classes(3);
    predict([&](const Tensor& in) { return argmax(model(in), 1); }, x.data<float>(), x.shape(), classes);
    CHECK(classes == argmax(model(x), 1).to_vector<std::int64_t>());
}

TEST_CASE("predict refuses buffers that do not fit, and leaves the output alone") {
    const Chain model = mlp();
    std::vector<float> output(4, 7);
    CHECK_ERROR(predict(model, std::vector<float>(8), {2, 8}, output), "16", "8");
    CHECK_ERROR(predict(model, std::vector<float>(16), {2, 8}, output), "[2, 4]", "got 4");
    CHECK_ERROR(predict(model, std::vector<float>(9), output), "[..., 8]", "[1, 9]");
    CHECK_ERROR(predict(model, std::vector<float>(8), std::vector<double>(4)), "f32", "f64");
    CHECK(output == std::vector<float>(4, 7));
}

TEST_CASE("predict refuses train mode, even behind a lambda") {
    const Chain model{Dense{2, 2}, BatchNorm{2}}, noisy{Dropout{0.5}};
    std::vector<float> buffer{1, 2, 3, 4};
    CHECK_ERROR(predict(model, buffer, {2, 2}, buffer), "1.mode", "eval_mode");
    CHECK_ERROR(predict([&](const Tensor& x) { return model(x); }, buffer, {2, 2}, buffer), "BatchNorm", "eval_mode");
    CHECK_ERROR(predict([&](const Tensor& x) { return noisy(x); }, buffer, buffer), "Dropout", "eval_mode");
    CHECK(value(model.at<BatchNorm>(1).num_batches_tracked) == 0);
    CHECK_NOTHROW(noisy(ones({2})));
}

TEST_CASE("After warm-up, neither predict nor a gradient allocates") {
    const Chain model = mlp(), images{Conv2d{1, 2, 3, relu}, MaxPool2d{2}, Flatten{}, Dense{2, 4}};
    const Tensor x = randn({2, 8}), labels = tensor({0, 3}, i64);
    std::vector<float> input(16), output(8);
    const auto work = [&] {
        predict(model, input, {2, 8}, output);
        predict(images, input, {1, 1, 4, 4}, std::span(output).first(4));
        gradient([&](const Chain& m) { return cross_entropy(log(m(x)), labels); }, model);
    };
    work();
    work();
    const std::size_t pool = memory_stats().allocations, heap = testing::heap_allocations();
    for (int i = 0; i < 20; ++i) work();
    const std::size_t heap_after = testing::heap_allocations();
    CHECK(heap_after == heap);
    CHECK(memory_stats().allocations == pool);
}
