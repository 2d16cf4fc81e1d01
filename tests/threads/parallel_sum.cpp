#include <ebb/nn.hpp>
#include <ebb/prob.hpp>

#include "core/common.hpp"

namespace {

template <class Term>
Real plain_sum(Index count, const Term& term) {
    Real total = 0;
    for (Index i = 0; i < count; ++i) total += term(i);
    return total;
}

/// Terms that use elements, a scalar, a written tensor, a table that only late terms read, and tensor ops.
Real everything(bool parallel, T x) {
    const Real scale = exp(x[0] * x[1]);
    Tensor written = zeros({4}, f64);
    written[2] = x[2] * x[3];
    const Tensor late = sin(x);
    const auto term = [&](Index i) {
        Real y = scale * square(x[i + 1] - square(x[i])) + written[i % 4];
        if (i > 200) y += late[i] * sum(square(slice(x, 0, i - 3, i)));
        if (i % 97 == 5) y += gradient([&](const Real& t) { return t * t * x[i]; }, scale);
        if (i % 97 == 6) y += checkpoint([](T v) { return sum(cos(v)); })(written);
        return y;
    };
    return 0.7 * (parallel ? parallel_sum(x.size() - 1, term) : plain_sum(x.size() - 1, term)) + scale;
}

}  // namespace

TEST_CASE("a parallel sum has the derivatives of the loop, and the same bits on any number of threads") {
    const Tensor x = 0.5 * randn({GENERATE(4, 5, 300)}, f64), direction = randn(x.shape(), f64);
    const auto parallel = [](T v) { return everything(true, v); };
    const auto loop = [](T v) { return everything(false, v); };
    const ThreadScope one(1);
    const auto [y, dx] = value_and_gradient(parallel, x);
    CHECK(y == Approx(value(loop(x))).epsilon(1e-13));
    CHECK(relative_error(dx, gradient(loop, x)) < 1e-13);
    CHECK(relative_error(hvp(parallel, x, direction), hvp(loop, x, direction)) < 1e-12);
    CHECK(value(jvp(parallel, x, direction).second) == Approx(value(sum(dx * direction))).epsilon(1e-11));
    CHECK(relative_error(gradient(checkpoint(parallel), x), dx) < 1e-13);
    for (const int count : {2, 3, 7}) {
        const ThreadScope threads(count);
        const auto [again, dx_again] = value_and_gradient(parallel, x);
        CHECK((again == y && parallel(x) == y && dx_again.to_vector() == dx.to_vector()));
    }
}

TEST_CASE("the terms of a parallel sum may read Params, draw, nest, and stand in a model") {
    const ThreadScope threads(3);
    const Chain model{Dense{3, 4, tanh, {.dtype = f64}}, Dense{4, 1, {.dtype = f64}}};
    const Param rare{ones({2}, f64)}, unused{ones({2}, f64)};
    const Tensor data = randn({90, 3}, f64);
    const auto term = [&](Index i) { return sum(square(model(row(data, i)))) + (i == 80 ? 2 * rare[1] : Real(0)); };
    const Params all = params(model, rare, unused);
    const Grads found = gradient([&] { return parallel_sum(90, term); }, all);
    CHECK(relative_error(flatten(found), flatten(gradient([&] { return plain_sum(90, term); }, all))) < 1e-13);
    CHECK((found[rare].to_vector() == Values{0, 2} && found.at(unused).unused()));

    const auto noisy = [](const Real& a) {
        return parallel_sum(100, [&](Index) { return a * default_rng().normal(); });
    };
    seed(4);
    const double first = gradient(noisy, 1.0), second = gradient(noisy, 1.0);
    set_threads(1);
    seed(4);
    CHECK((gradient(noisy, 1.0) == first && first != second));
    set_threads(3);

    const auto grid = [](const Real& a) {
        return parallel_sum(
            9, [&](Index) { return parallel_sum(7, [&](Index j) { return a * a * static_cast<double>(j); }); });
    };
    CHECK(gradient(grid, 2.0) == 9 * 21 * 4);

    const LogDensity density = log_density([&](Trace& m) {
        const Real mean = m.sample("mean", Normal{0, 1});
        m.add(parallel_sum(90, [&](Index i) { return Normal{mean, 1}.logpdf(data(i, 0)); }));
    });
    const double expected = value(sum(slice(data, 1, 0, 1))) - 91 * 0.5;
    CHECK(value(density.value_and_gradient(full({1}, 0.5, f64)).gradient) == Approx(expected).epsilon(1e-12));
}

TEST_CASE("terms may read a few scattered values of a long tape, and reach none that they leave alone") {
    const ThreadScope threads(3);
    const Index count = GENERATE(70, 3000);
    const Tensor x = randn({40'000}, f64);
    const Param unused{ones({3}, f64)}, used{x};
    const auto by = [&](auto add_up) {
        return gradient(
            [&] {
                const Real dead = unused[0] * unused[1];
                const Tensor v = used;
                // Steps of 1024 make slots far apart compete for one place in a branch's cache.
                const auto term = [&](Index i) {
                    return v[i * 1024 % 40'000] * v[(i * 1024 + 16'384) % 40'000] + v[7];
                };
                return add_up(term) + stop_gradient(dead);
            },
            params(used, unused));
    };
    const Grads found = by([&](const auto& term) { return parallel_sum(count, term); });
    CHECK(relative_error(found[used], by([&](const auto& term) { return plain_sum(count, term); })[used]) < 1e-13);
    CHECK(found.at(unused).unused());
}

TEST_CASE("a Param's tensor that one term has read and kept serves later terms, and the loss") {
    const ThreadScope threads(1);
    const Param p{ones({4}, f64)};
    const auto f = [&] {
        std::optional<Tensor> kept;
        const Real total = parallel_sum(10, [&](Index i) -> Real {
            if (i == 0) return 0;
            if (!kept && p[0] > 0) kept = p.tensor();
            return kept.value()[1];
        });
        return total + kept.value()[2];
    };
    CHECK(gradient(f, params(p))[p].to_vector() == Values{0, 9, 1, 0});
}

TEST_CASE("inner gradients on all threads may be the first to read a captured tensor") {
    const ThreadScope threads(3);
    const auto f = [](T x) {
        const Tensor late = 2 * x;
        return parallel_sum(200, [&](Index i) {
            return i == 0 ? Real(0) : gradient([&](const Real& t) { return t * t * late[i]; }, x[0]);
        });
    };
    Values expected(200, 4);
    expected[0] = 4 * 199;
    CHECK(gradient(f, ones({200}, f64)).to_vector() == expected);
}

TEST_CASE("a parallel sum holds the tape of a few chunks") {
    const ThreadScope threads(2);
    constexpr Index count = 400'000;
    const auto f = [](const Real& a, const Real& b) {
        return parallel_sum(count, [&](Index i) { return sin(a * static_cast<double>(i) + b) * b; });
    };
    reset_peak_memory();
    const std::size_t before = memory_stats().peak;
    gradient(f, 0.1, 0.2);
    CHECK(memory_stats().peak - before < count * 3 * 32 / 5);
}

TEST_CASE("the numbers that a term hands out of a written tensor are an ordinary constant") {
    const ThreadScope threads(1);
    const auto slopes = [](T x) { return gradient([](T v) { return v[0] * v[0] + 3 * v[1]; }, x).to_vector(); };
    for (const bool throws : {false, true}) {
        const auto f = [&](const Real& a) {
            Tensor out;
            Real leaked;
            const auto term = [&](Index i) {
                if (i == 2) CHECK(slopes(out) == Values{4, 3});
                if (i != 1) return a;
                Tensor w = zeros({2}, f64);
                leaked = w[0] = a * sum(full({1}, 2 * a, f64));
                out = stop_gradient(w);
                return throws ? throw std::out_of_range("term") : a;
            };
            try {
                parallel_sum(3, term);
            } catch (const std::out_of_range&) {
                CHECK(slopes(out) == Values{4, 3});
            }
            return leaked;
        };
        CHECK_THROWS_WITH(gradient(f, 1.0), ContainsSubstring("a term handed out a tracked value"));
    }
}

TEST_CASE("the first exception of a parallel sum reaches the caller, and a value that leaks out of a term is refused") {
    const ThreadScope threads(3);
    const auto failing = [](const Real& a) {
        return parallel_sum(
            1000, [&](Index i) { return i % 300 == 299 ? throw std::out_of_range(std::to_string(i)) : a * a; });
    };
    CHECK_THROWS_WITH(gradient(failing, 1.0), "299");
    CHECK_THROWS_WITH(failing(1), "299");
    CHECK_THROWS_WITH(parallel_sum(-1, [](Index) { return 0; }), ContainsSubstring("count of 0 or more"));
    CHECK(parallel_sum(0, [](Index) { return 1; }) == 0);

    const auto sharing = [](const Real& a) {
        Tensor terms = zeros({10}, f64);
        return parallel_sum(10, [&](Index i) { return terms[i] = a * a; }) + sum(terms);
    };
    CHECK_THROWS_WITH(gradient(sharing, 1.0), ContainsSubstring("a term wrote to a tracked tensor"));

    for (const bool as_tensor : {false, true}) {
        const auto leaking = [=](T x) {
            std::vector<Real> numbers(10);
            std::vector<Tensor> tensors(10);
            const Real total = parallel_sum(10, [&](Index i) {
                tensors[i] = x * x;
                return numbers[i] = x[0] * x[1];
            });
            return total + (as_tensor ? sum(tensors[7]) : numbers[7]);
        };
        CHECK_THROWS_WITH(gradient(leaking, ones({2}, f64)), ContainsSubstring("a term handed out a tracked value"));
    }
}
