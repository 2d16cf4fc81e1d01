#include "core/common.hpp"
#include "support/random_program.hpp"

namespace {

/// Large enough to be fused, and no multiple of a tile.
constexpr Index rows = 331, columns = 67;

/// The worst difference between a compiled call and a plain one.
template <class F, class... Arguments>
double disagreement(const Compiled<F>& fast, const F& f, const Arguments&... arguments) {
    seed(3);
    const auto [y, gradients] = fast(arguments...);
    seed(3);
    const auto [plain_y, plain_gradients] = value_and_gradient(f, arguments...);
    const auto flat = [](const auto& all) {
        if constexpr (sizeof...(Arguments) == 1) {
            return reshape(all, {-1});
        } else {
            return std::apply([](const auto&... each) { return concat({reshape(each, {-1})...}); }, all);
        }
    };
    return std::max(std::abs(y - plain_y) / std::max(1.0, std::abs(plain_y)),
                    relative_error(flat(gradients), flat(plain_gradients)));
}

}  // namespace

TEST_CASE("compiled equals plain wherever a group begins and ends") {
    const ThreadScope threads(GENERATE(1, 2));
    const DType dtype = GENERATE(f32, f64);
    const Tensor a = randn({rows, columns}, dtype), b = randn({columns}, dtype), c = randn({rows, 1}, dtype);
    using Loss = Real (*)(T, T, T);
    const Loss losses[] = {
        [](T x, T u, T v) { return sum(tanh(x * u + v) * sigmoid(x - u) + 0.5 * pow(x - v, 2) * exp(-u)); },
        [](T x, T u, T v) { return log(mean(square(x + u + v)) * 3) * u[0]; },
        [](T x, T u, T v) { return sum(x + x) + sum(u * v); },
        [](T x, T u, T v) { return sum(sum(sin(x * u), 0) * u) + sum(square(mean(cos(x + v), 1))); },
        [](T x, T u, T v) { return sum(tanh(matmul(exp(x * 0.1) - v, u))); },
        [](T x, T u, T v) { return sum(where(x * u > 0, log(x * u), v * x) * randn(x.shape(), x.dtype())); },
        [](T x, T u, T v) { return sum(stop_gradient(x * u) * (x - v * sum(u))) + logsumexp(x * 2) + variance(x * v); },
        [](T x, T u, T v) {
            const Tensor p = sigmoid(x * u);
            const Real element = (p * p)(3, 4);  // first, whatever order the compiler gives the terms below
            return sum(v * log(p)) + mean((1 - v) * log(1 - p)) + sum(p) + sum(p) + element;
        },
        [](T x, T u, T v) {
            Tensor y = x;
            Real total = 0;
            for (int i = 0; i < 70; ++i) {
                y = 0.5 * tanh(y) + u * v;
                if (i % 50 == 1) total += mean(y);
            }
            return total + sum(y);
        },
        [](T x, T u, T v) {
            Tensor y = x * u;
            const Tensor before = exp(0.1 * y);
            y(0, 0) = v(1, 0);
            set_row(y, 2, u * u);
            return sum(y * before);
        },
        [](T x, T u, T v) { return sum(square(gradient([&](T w) { return sum(tanh(w * (x * u)) * v); }, x + 1)) * x); },
    };
    for (const Loss& loss : losses) {
        INFO("loss " << &loss - losses);
        const auto fast = compile(loss);
        CHECK(disagreement(fast, loss, a, b, c) < (dtype == f32 ? 2e-4 : 1e-11));
        CHECK(disagreement(fast, loss, a * 0.5, b, c) < (dtype == f32 ? 2e-4 : 1e-11));
        CHECK(!fast.plan().groups.empty());
        CHECK((fast.plan().rebuilds == 1 && fast.plan().hits == 1));
    }
}

TEST_CASE("a value that is read again after a sum is computed again, by the same plans in each call") {
    const Tensor a = randn({rows, columns}, f64), b = randn({columns}, f64), c = randn({rows, 1}, f64);
    const auto loss = [](T x, T u, T v) {
        const Tensor p = sigmoid(x * u);
        Real total = sum(v * log(p));
        total += mean((1 - v) * log(1 - p));
        for (int i = 0; i < 2; ++i) total += sum(p);
        return total + (p * p)(3, 4);
    };
    const auto fast = compile(loss);
    for (int call = 0; call < 5; ++call) CHECK(disagreement(fast, loss, a, b, c) < 1e-11);
    CHECK((fast.plan().rebuilds == 1 && fast.plan().hits == 4));
}

TEST_CASE("a compiled function is never stale") {
    const Index n = GENERATE(Index{1}, rows * columns);
    const auto at = [&](double x) { return full({n}, x, f64); };

    const auto branching = compile([](T x) { return x[0] > 0 ? mean(x * x) : mean(-3 * x); });
    CHECK(branching(at(-1)).value == Approx(3).epsilon(1e-6));
    CHECK(branching(at(2)).value == Approx(4).epsilon(1e-6));
    CHECK(value(sum(branching(at(2)).gradient)) == Approx(4).epsilon(1e-6));

    double c = 2;
    const auto scaled = compile([&](T x) { return mean(c * x * x); });
    CHECK(scaled(at(3)).value == Approx(18).epsilon(1e-6));
    c = 5;
    CHECK(scaled(at(3)).value == Approx(45).epsilon(1e-6));
    CHECK(value(sum(scaled(at(3)).gradient)) == Approx(30).epsilon(1e-6));
    CHECK(scaled.plan().rebuilds <= 1);

    const auto noisy = compile([](T x) { return sum(x * randn(x.shape(), f64)); });
    CHECK(noisy(at(1)).value != noisy(at(1)).value);
}

TEST_CASE("compile takes trees and Params, and nests") {
    const Param w{randn({columns}, f64)}, unused{ones({1}, f64)};
    const Tensor x = randn({rows, columns}, f64);
    const auto loss = [&](const std::vector<Param>& m) { return mean(softplus(x * m[0])); };
    const std::vector model{w, unused};
    const Tensor expected = gradient(loss, model)[0];
    const std::vector<Param> g = compile(loss)(model).gradient;
    CHECK((relative_error(g[0], expected) < 1e-13 && g[1].unused()));
    CHECK(relative_error(compile([&] { return loss(model); })(params(model)).gradient[w], expected) < 1e-13);

    const auto inner = compile([](T v) { return mean(v * v); });
    CHECK(gradient([&](Real t) { return t * inner(ones({rows, columns})).value; }, 2.0) == 1);
}

TEST_CASE("a compiled loss returns its extra terms, computed") {
    const auto fast = compile([](T x) {
        const Tensor squares = square(x);
        return std::tuple{sum(squares * x), mean(squares), squares + 1};
    });
    const auto [loss, slope, average, unread] = fast(full({rows, columns}, 2, f64));
    CHECK((loss == 8 * rows * columns && average == 4));
    CHECK(slope.to_vector() == Values(rows * columns, 12));
    CHECK(unread.to_vector() == Values(rows * columns, 5));
}

TEST_CASE("changing sizes reuse one plan, and memory levels off") {
    const Tensor data = randn({3000, 16});
    Index batch = 0;
    const auto fast = compile([&](T w) { return mean(square(slice(data, 0, 0, batch) * w)); });
    const auto pass = [&] {
        for (batch = 1000; batch < 3000; ++batch) {
            if (batch % 500 != 0) {
                fast(ones({16}));
            } else {
                CHECK(fast(ones({16})).value == Approx(value(mean(square(slice(data, 0, 0, batch))))).epsilon(1e-6));
            }
        }
    };
    pass();
    const std::size_t allocations = memory_stats().allocations;
    pass();
    CHECK(memory_stats().allocations == allocations);
    CHECK(fast.plan().rebuilds == 1);
}

TEST_CASE("the cache is bounded") {
    const Tensor x = ones({rows, columns});
    unsigned pattern = 0;
    const auto fast = compile([&](Tensor y) {
        for (int bit = 0; bit < 7; ++bit) y = (pattern >> bit & 1) != 0 ? y + 1 : y - 1;
        return mean(y);
    });
    for (; pattern < 128; ++pattern) CHECK(fast(x).value == Approx(2 * std::popcount(pattern) - 6).margin(1e-6));
    CHECK(fast.plan().groups.size() == 64);
}

TEST_CASE("a group makes no full-size temporaries, and drops dead work") {
    const Tensor a = randn({1 << 20}), b = randn({1 << 20});
    const auto fast = compile([](T x, T y) {
        const Tensor dead = lgamma(x), named = tanh(x * y);
        return mean(named * sigmoid(x - y) + exp(-y)) * 3;
    });
    reset_peak_memory();
    const std::size_t before = memory_stats().peak;
    fast(a, b);
    CHECK(memory_stats().peak - before < 2 * 4 * (1 << 20) + 100'000);
    const std::string text = fmt::format("{}", fast.plan());
    CHECK_THAT(text, StartsWith("fused groups: 1") && ContainsSubstring("tanh'") && !ContainsSubstring("lgamma"));
}

TEST_CASE("compiled equals plain on random programs, as values, branches and shapes change") {
    for (std::uint64_t seed = 0; seed < 30; ++seed) {
        std::optional<testing::RandomProgram> program;
        const auto loss = [&](T a, T b, T c) { return (*program)(a, b, c); };
        const auto fast = compile(loss);
        for (const Index size : {18'000, 18'000, 12, 25'000}) {
            program.emplace(seed, testing::ProgramOptions{.size = size, .longest_chain = 8});
            const auto [a, b, c] = program->arguments(fast.plan().hits + fast.plan().rebuilds);
            INFO(program->describe());
            CHECK(disagreement(fast, loss, a, b, c) < 1e-9);
        }
    }
}
