// Models that several threads serve or differentiate at once.

#include <array>
#include <atomic>
#include <functional>
#include <thread>

#include "nn/support.hpp"

using namespace ebb;
using testing::same;

namespace {

/// Its second convolution is large enough for oneDNN.
Chain served_network() {
    const Chain model{Conv2d{1, 64, 3, relu}, MaxPool2d{2}, Conv2d{64, 64, 3, tanh}, Flatten{}, Dropout{0.5},
                      Dense{1600, 300, relu}, Dense{300, 4}};
    eval_mode(model);
    return model;
}

/// How many of `repeats` calls of `is_right` on each of four threads say no, or throw.
int failures_on_four_threads(int repeats, const std::function<bool()>& is_right) {
    std::atomic<int> failures = 0;
    std::array<std::thread, 4> threads;
    for (std::thread& thread : threads) {
        thread = std::thread([&] {
            try {
                for (int i = 0; i < repeats; ++i) failures += is_right() ? 0 : 1;
            } catch (const Error&) {
                ++failures;
            }
        });
    }
    for (std::thread& thread : threads) thread.join();
    return failures;
}

}  // namespace

TEST_CASE("Four threads serve one model") {
    const Chain model = served_network();
    const Tensor x = randn({24, 1, 16, 16});
    const std::vector<float> expected = model(x).to_vector<float>();
    CHECK(failures_on_four_threads(10, [&] {
              std::vector<float> output(expected.size());
              predict(model, x.data<float>(), x.shape(), output);
              return output == expected;
          }) == 0);
}

TEST_CASE("Four threads differentiate one model, and each gets the serial result") {
    const Chain model = served_network();
    const Params registry = params(model);
    const Tensor x = randn({24, 1, 16, 16}), labels = argmax(randn({24, 4}), 1);
    const auto loss = [&](const Chain& m) { return cross_entropy(m(x), labels); };
    const Tensor expected = flatten(gradient(loss, model));
    CHECK(failures_on_four_threads(3, [&] {
              return all_true(flatten(gradient(loss, model)) == expected) &&
                     all_true(flatten(gradient([&] { return loss(model); }, registry)) == expected);
          }) == 0);
}

TEST_CASE("Threads that train one BatchNorm lose no batch") {
    const BatchNorm layer{3};
    const Tensor x = randn({4, 3}), expected = layer(x);
    CHECK(failures_on_four_threads(200, [&] { return same(layer(x), expected); }) == 0);
    CHECK(value(layer.num_batches_tracked) == 801);
}

TEST_CASE("threads take gradients of one model whose layers are in train mode") {
    const Chain model{Dense{6, 5}, BatchNorm{5}, relu, Dropout{0.2}, Dense{5, 1}};
    const Tensor x = randn({16, 6});
    constexpr int rounds = 300;
    const auto loss = [&](const Chain& m) { return sum(square(m(x))); };
    std::vector<std::thread> threads;
    threads.emplace_back([&] {
        for (int i = 0; i < rounds; ++i) gradient([&] { return checkpoint(loss)(model); }, params(model));
    });
    while (threads.size() < 4) {
        threads.emplace_back([&] {
            for (int i = 0; i < rounds; ++i) gradient(loss, model);
        });
    }
    for (std::thread& thread : threads) thread.join();
    CHECK(value(model[1].get_if<BatchNorm>()->num_batches_tracked) == 4 * rounds);
}

TEST_CASE("threads share a sequence model in train mode, and a transpose that is still pending") {
    const Chain model{Embedding{20'000, 16}, TransformerBlock{16, 2, 8, {.dropout = 0.1}}, Gru{16, 16}};
    const Tensor text = randint({2, 5}, 0, 20'000), weights = randn({32, 16}), turned = transpose(weights);
    const auto slopes = [&] {
        seed(4);
        return flatten(gradient([&](const Chain& m) { return sum(matmul(m(text), turned)) * turned(1, 2); }, model));
    };
    std::array<Tensor, 3> found;
    std::vector<std::thread> threads;
    for (Tensor& own : found) threads.emplace_back([&, result = &own] { *result = slopes(); });
    for (std::thread& thread : threads) thread.join();
    for (const Tensor& own : found) CHECK(same(own, slopes()));
}

TEST_CASE("threads factorise at once, and share singular vectors that none has read yet") {
    const Tensor a = randn({40, 40}, f64), symmetric = a + transpose(a);
    const Tensor u = svd(a).u * 1, q = qr(a).q, vectors = eigh(symmetric).vectors;
    const SvdFactors unread = svd(a);
    CHECK(failures_on_four_threads(5, [&] {
              return same(unread.u, u) && same(svd(a).vh, unread.vh) && same(qr(a).q, q) &&
                     same(eigh(symmetric).vectors, vectors);
          }) == 0);
}
