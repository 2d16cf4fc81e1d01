// Tensors, pending ones too, that several threads hold.

#include <atomic>
#include <thread>

#include "core/common.hpp"
#include "support/thresholds.hpp"

TEST_CASE("threads may read and drop a pending result while its call goes on") {
    const Tensor data = linspace(0, 1, detail::thresholds.fused_elements);
    const double expected = value(sum(sin(data) * 2));
    for (int round = 0; round < 20; ++round) {
        std::atomic<int> right = 0;
        std::vector<std::thread> readers;
        const auto loss = [&](T w) {
            const Tensor inner = sin(data), shared = inner * 2;
            for (int i = 0; i < 3; ++i) {
                readers.emplace_back([&right, expected, i, own = i == 0 ? inner : shared] {
                    right += static_cast<int>(i == 0 ? own[0] == 0 : sum(own) == expected);
                });
            }
            return sum(w * shared + inner);
        };
        const Tensor slopes = gradient(loss, data);
        for (std::thread& reader : readers) reader.join();
        CHECK((right == 3 && sum(slopes) == expected));
    }
}

TEST_CASE("tensors that escape a compiled call, or are read on another thread, are ordinary") {
    Tensor kept;
    double seen = 0;
    const auto fast = compile([&](T x, bool fails = false) {
        const Tensor constant = exp(zeros(x.shape())) + 1;
        std::thread([&] { seen = value(mean(constant)); }).join();
        const Real y = kept.size() == 0 ? sum(x) : sum(x * kept);
        kept = x * 2 + 1;
        return fails ? x[-1] : y;
    });
    const Tensor x = ones({detail::thresholds.compiled_elements});
    fast(x);
    CHECK((seen == 2 && mean(kept) == 3));
    CHECK(mean(fast(x).gradient) == 3);

    const auto throwing = compile([&](T v) {
        kept = v + 4;
        return sum(v * ones({2}));
    });
    CHECK_THROWS_WITH(throwing(x), ContainsSubstring("multiply"));
    CHECK(mean(kept) == 5);
}

TEST_CASE("a value that is live on another thread throws") {
    int thrown = 0;
    const auto shares = [&](T x) {
        const Real element = x[0];
        const auto attempt = [&](auto use) {
            try {
                use();
            } catch (const Error&) {
                ++thrown;
            }
        };
        std::thread([&] {
            attempt([&] { return element * 2; });
            attempt([&] { return exp(x); });
            attempt([&] { return x[0] * 2; });
            attempt([&] { return Tensor(x)[0]; });
            attempt([&] { return gradient([&](Real t) { return t * element; }, 1.0); });
            attempt([&] { return exp(stop_gradient(x)); });
        }).join();
        return element;
    };
    CHECK(value(gradient(shares, ones({1}))) == 1);
    CHECK(thrown == 5);
}

TEST_CASE("threads that take products at once each get the serial result") {
    const ThreadScope threads(1);
    const Tensor w = randn({300, 300}), x = randn({300, 300});
    const auto step = [&] { return gradient([&](T v) { return sum(tanh(matmul(x, v))); }, w); };
    const Tensor serial = step();
    std::atomic<int> equal{0};
    std::vector<std::thread> workers;
    for (int i = 0; i < 4; ++i) {
        workers.emplace_back([&] {
            for (int repeat = 0; repeat < 5; ++repeat) equal += static_cast<int>(all_true(step() == serial));
        });
    }
    for (std::thread& worker : workers) worker.join();
    CHECK(equal == 20);
}

TEST_CASE("threads may read a transpose that is put off") {
    const Tensor w = randn({40, 30}), turned = transpose(w);
    std::array<Tensor, 2> read;
    std::thread other([&] { read[0] = turned + 0; });
    read[1] = turned + 0;
    other.join();
    for (const Tensor& one : read) CHECK(one(7, 31) == w(31, 7));
}

TEST_CASE("a checkpoint is pulled back on another thread with the draws of its call") {
    const auto noisy = checkpoint([](T x) { return sin(x * randn(x.shape(), f64)); });
    const Tensor x = randn({5}, f64);
    const auto back = pullback(noisy, x).second;
    Tensor elsewhere;
    std::thread([&] { elsewhere = back(x); }).join();
    CHECK(all_true(elsewhere == back(x)));
}

TEST_CASE("a thread may read the numbers of a written tensor while its call goes on and ends") {
    std::thread reader;
    double seen = 0;
    const auto f = [&](const Real& a) {
        Tensor t = zeros({4}, f64);
        t[1] = a;
        reader = std::thread([&seen, numbers = stop_gradient(t)] { seen = value(numbers[1]); });
        return sum(t * t);
    };
    CHECK(gradient(f, 3.0) == 6);
    reader.join();
    CHECK(seen == 3);
}
