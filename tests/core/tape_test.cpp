// The life of a gradient call: scalar loops, nesting, pullbacks, errors, threads and memory.

#include <sys/wait.h>
#include <unistd.h>

#include "core/common.hpp"

namespace {

/// The most that the pool hands out, above what it had before, while `work` runs.
template <class Work>
double peak_bytes(Work work) {
    reset_peak_memory();
    const std::size_t before = memory_stats().peak;
    work();
    return static_cast<double>(memory_stats().peak - before);
}

Real derivative(Real (*f)(Real), const Real& x) { return gradient(f, x); }

}  // namespace

TEST_CASE("each kind of argument gets its kind of gradient") {
    const auto f = [](Real a, Real b, T x, const std::vector<Real>& v) { return a * b * sum(x) + v[0] * v[1]; };
    const auto [y, all] = value_and_gradient(f, 2, Real(3), tensor({1, 4}), Values{6, 7});
    static_assert(std::is_same_v<decltype(all), const std::tuple<double, Real, Tensor, Values>>);
    CHECK(y == 72);
    CHECK(std::get<0>(all) == 15);
    CHECK(std::get<1>(all) == 10);
    CHECK(std::get<2>(all).to_vector() == Values{6, 6});
    CHECK(std::get<3>(all) == Values{7, 6});

    const Tensor x = tensor({3});
    const auto [first, second] = gradient([&](T a, T b) { return sum(a * a * b * x); }, x, x);
    CHECK((value(first) == 54 && value(second) == 27));
    CHECK(gradient([](Real) { return 1.0; }, 2.0) == 0);
    CHECK(gradient([](Real t) { return t * stop_gradient(t); }, 2.0) == 2);
}

TEST_CASE("a million dependent steps") {
    constexpr int n = 1'000'000;
    const auto compound = [](Real y) {
        for (int i = 0; i < n; ++i) y += y / n;
        return y;
    };
    CHECK_THAT(gradient(compound, 1.0), WithinAbs(2.7182805, 1e-7));
    const auto with_rate = [](Real y, Real rate) {
        for (int i = 0; i < n; ++i) y += y * rate;
        return y;
    };
    CHECK_THAT(std::get<0>(gradient(with_rate, 1.0, 1.0 / n)), WithinAbs(2.7182805, 1e-7));
    const auto on_tensors = [](Tensor y) {
        for (int i = 0; i < n / 10; ++i) y += y / (n / 10.0);
        return sum(y);
    };
    CHECK_THAT(value(gradient(on_tensors, ones({1}, f64))), WithinAbs(2.7182682, 1e-7));
}

TEST_CASE("loops over elements and rows take memory for what they touch") {
    const Index n = GENERATE(100'000, 400'000);
    const Tensor x = ones({n}, f64);
    const double tensor_bytes = 8.0 * static_cast<double>(n), per_operation = 40.0 * static_cast<double>(n);

    const auto index_sum = [](T v) {
        Real z = 0;
        for (Index i = 0; i < v.size(); ++i) z += v[i];
        return z;
    };
    CHECK(peak_bytes([&] { CHECK(sum(gradient(index_sum, x)) == n); }) < per_operation + 3 * tensor_bytes);

    const auto running_sum = [](Tensor v) {
        for (Index i = 1; i < v.size(); ++i) v[i] = v[i] + v[i - 1];  // two reads, an addition and a write
        return v[v.size() - 1];
    };
    CHECK(peak_bytes([&] { CHECK(sum(gradient(running_sum, x)) == n); }) < 4 * per_operation + 3 * tensor_bytes);

    // A copy of the whole for each row would be 10^9 elements and more.
    const auto running_rows = [](Tensor m) {
        for (Index i = 1; i < m.shape(0); ++i) set_row(m, i, row(m, i) + row(m, i - 1));
        return sum(row(m, m.shape(0) - 1));
    };
    CHECK(sum(gradient(running_rows, reshape(x, {-1, 10}))) == n);
}

TEST_CASE("an element keeps its history when the tensor changes") {
    const auto f = [](Tensor x) {
        const Real old = x[0];
        x[0] = old * x[1];
        const Tensor between = x;
        x[0] = x[0];
        x[1] = 7;
        Tensor fresh = zeros({2}, f64);
        fresh[1] = x[0] * x[1];
        return old + sum(between) + sum(fresh);  // a + (a b + b) + 7 a b
    };
    CHECK(gradient(f, tensor({2, 3}, f64)).to_vector() == Values{25, 17});
}

TEST_CASE("an element of an integer tensor is an index") {
    Tensor group = tensor({2, 0, 2}, i64);
    const Tensor rows = tensor({1, 0}, u8);
    const auto f = [&](T alpha, Tensor m) {
        for (Index i = 0; i < group.size(); ++i) m(rows[0], group[i]) += alpha[group[i]];
        m(rows[1], 2) = 0;
        return sum(m * m);
    };
    const auto [in_alpha, in_m] = gradient(f, tensor({1, 2, 3}), ones({2, 3}));
    CHECK(in_alpha.to_vector() == Values{4, 0, 28});
    CHECK(in_m.to_vector() == Values{2, 2, 0, 4, 2, 14});

    const Param p{tensor({1, 2, 3})};
    CHECK(gradient([&] { return p[group[0]] * p(group[1]); }, params(p))[p].to_vector() == Values{3, 0, 1});
    group[group[1]] = 1;
    CHECK(p[group[0]] == 2);

    CHECK_THROWS_WITH(p[Real(1.5)], "index: expected a whole number, got 1.5");
    CHECK_THROWS_WITH(p[Real(not_a_number)], "index: expected a whole number, got nan");
    CHECK_THROWS_WITH(p[Real(-1)], ContainsSubstring("out of range for shape [3]"));
    CHECK_THROWS_WITH(p[Real(1e30)], ContainsSubstring("out of range"));
}

TEST_CASE("nested gradients do not confuse their variables") {
    CHECK(gradient([](Real x) { return x * gradient([&](Real y) { return x * y; }, Real(1)); }, 3.0) == 6);
    CHECK(gradient([](Real x) { return x * gradient([&](Real y) { return x + y; }, Real(1)); }, 3.0) == 1);
    CHECK(gradient([](Real x) { return gradient([&](Real y) { return x * y * y; }, x); }, 3.0) == 12);

    const auto third = [](Real x) {
        return derivative([](Real y) { return derivative([](Real z) { return pow(z, 5); }, y); }, x);
    };
    CHECK(gradient(third, 2.0) == 240);
    CHECK(gradient([&](Real x) { return gradient(third, x); }, 2.0) == 240);

    // The inner adjoint is zero here, but it still has a derivative.
    CHECK(gradient([](Real x) { return gradient([](Real y) { return square(sin(y)); }, x); }, 0.0) == 2);

    const auto writes_outer = [](T x) {
        Tensor scaled = x * 2;
        const auto inner = [&](Real y) {
            scaled[0] = scaled[0] * y;
            return sum(scaled * scaled);
        };
        return gradient(inner, Real(1));  // 8 x^2
    };
    CHECK(value(gradient(writes_outer, tensor({3.0}, f64))) == 48);
}

TEST_CASE("a double result never drops a dependence in silence") {
    const auto in_gradient = [](Real x) { return x * gradient([&](Real y) { return x * y; }, 1.0); };
    CHECK_THROWS_WITH(gradient(in_gradient, 3.0), ContainsSubstring("Real argument"));
    const auto in_value = [](Real x) { return x * value_and_gradient([](Real y) { return y * y; }, x).value; };
    CHECK_THROWS_WITH(gradient(in_value, 3.0), ContainsSubstring("pullback"));

    CHECK(gradient([](Real x) { return x * gradient([&](Real y) { return x + y * y; }, 1.0); }, 3.0) == 2);
    const auto inner_descent = [](Real x) {
        Tensor w = tensor({4.0}, f64);
        for (int i = 0; i < 2; ++i) w -= 0.25 * value_and_gradient([](T v) { return sum(v * v); }, w).gradient;
        return x * w[0];
    };
    CHECK(gradient(inner_descent, 3.0) == 1);
}

TEST_CASE("a pullback can be kept, repeated and differentiated") {
    Tensor x = tensor({1, 2}, f64);
    const auto [y, back] = pullback([](T v) { return v * v * (v[0] * v[1]); }, x);
    x[0] = 50;
    CHECK(gradient([](Real t) { return t * t; }, 1.0) == 2);
    CHECK(y.to_vector() == Values{2, 8});
    CHECK(back(tensor({1, 0}, f64)).to_vector() == Values{6, 1});
    CHECK(back(tensor({0, 1}, f64)).to_vector() == Values{8, 12});
    CHECK(gradient([&pull = back](T dy) { return pull(dy)[0]; }, ones({2}, f64)).to_vector() == Values{6, 8});
    CHECK_THROWS_WITH(back(ones({3}, f64)), ContainsSubstring("[2]") && ContainsSubstring("[3]"));

    std::function<Real(const Real&)> escaped;
    const auto outer = [&](Real t) {
        const auto [cube, slope] = pullback([](Real u) { return u * u * u; }, t);
        escaped = slope;
        return cube + slope(t);  // t^3 + 3 t^3
    };
    CHECK(gradient(outer, 2.0) == 48);
    CHECK(escaped(1) == 12);
}

TEST_CASE("a value that outlives its call is a constant") {
    Real scalar;
    Tensor kept;
    const auto keeps = [&](T x) {
        kept = x * 2;
        return scalar = kept[0] * x[1];
    };
    gradient(keeps, tensor({1, 2}, f64));
    const auto uses = [&](T x) {
        const Real y = sum(x * kept) + scalar * x[0] + exp(scalar) + kept[1];
        kept[0] = x[1];
        return y + kept[0];
    };
    CHECK(gradient(uses, ones({2}, f64)).to_vector() == Values{6, 5});
}

TEST_CASE("a loss that throws leaves nothing behind") {
    const Tensor x = ones({1000});
    const std::size_t before = memory_stats().in_use;
    const auto fails = [](T v) { return sum(tanh(v)) * gradient([&](Real t) { return t * v[0] * v[5000]; }, Real(1)); };
    CHECK_THROWS_AS(gradient(fails, x), Error);
    CHECK(memory_stats().in_use == before);
    CHECK(gradient([](T v) { return sum(v * v); }, x)[0] == 2);
}

TEST_CASE("a scalar step hands on an adjoint of any magnitude, and an exact zero beats an infinity") {
    using Limits = std::numeric_limits<double>;
    for (const double adjoint :
         {0.0, Limits::min() / 4, Limits::min(), -1.5, Limits::max(), inf, Limits::quiet_NaN()}) {
        for (const double slope : {0.0, -0.5, inf}) {
            const auto f = [&](Real a, Real b, Real c) { return (b + c * slope + a * slope) * adjoint; };
            const auto [da, db, dc] = gradient(f, 1.0, 1.0, 1.0);
            const double expected = adjoint == 0 || slope == 0 ? 0 : adjoint * slope;
            CAPTURE(adjoint, slope);
            for (const auto& [got, wanted] : {std::pair{da, expected}, {db, adjoint}, {dc, expected}}) {
                CHECK((got == wanted || (std::isnan(got) && std::isnan(wanted))));
            }
        }
    }
}

TEST_CASE("the NaN check names the first op at fault") {
    const auto message = [](auto f) {
        std::string text;
        set_nan_check(true);
        try {
            gradient(f, tensor({0, 1}, f64));
        } catch (const Error& error) {
            text = error.what();
        }
        set_nan_check(false);
        return text;
    };
    CHECK(message([](T x) { return sum(exp(log(x - 1))); }) == "log: made a NaN in the forward pass");
    CHECK(message([](T x) { return tanh(x[1] / x[0]); }) == "divide: made an infinity in the forward pass");
    CHECK(message([](T x) { return sum(sqrt(2 * x)); }) == "sqrt: made an infinity in the backward pass");
    CHECK(message([](T x) { return sqrt(2 * x[0]); }) == "sqrt: made an infinity in the backward pass");
    CHECK(message([](T x) { return softmax(x + tensor({0, -inf}, f64))[0] + norm(x); }).empty());
}

TEST_CASE("the pool can be measured, capped and released") {
    const Tensor x = ones({100'000});
    const auto loss = [](T v) {
        // Compilers differ in which operand comes first. With the sum first, the pool settles only in the second call.
        const Real pair = v[3] * v[4];
        return sum(tanh(v) * v) + pair;
    };
    const auto step = [&] { return gradient(loss, x); };
    step();
    const MemoryStats warm = memory_stats();
    for (int i = 0; i < 5; ++i) step();
    CHECK(memory_stats().allocations == warm.allocations);
    CHECK(memory_stats().in_use == warm.in_use);
    release_memory();
    CHECK(memory_stats().cached < warm.cached);

    // Each cap stops the call at another point.
    const MemoryStats idle = memory_stats();
    for (std::size_t room = 1000; room < 1'000'000; room *= 2) {
        set_memory_limit(idle.in_use + idle.cached + room);
        CHECK_THROWS_AS(step(), OutOfMemory);
        set_memory_limit(0);
        CHECK(memory_stats().in_use == idle.in_use);
    }
    CHECK_THROWS_AS(zeros({Index{1} << 50}), OutOfMemory);
    CHECK(value(step()[0]) == Approx(std::tanh(1.0) + 1 - std::pow(std::tanh(1.0), 2)).epsilon(1e-6));
}

TEST_CASE("a child of fork works") {
    const Tensor x = ones({400, 400});
    const auto work = [&] { return sum(gradient([](T v) { return sum(exp(matmul(v, v) * 0) * v); }, x)) == x.size(); };
    REQUIRE(work());
    const pid_t child = fork();
    if (child == 0) {
        alarm(20);  // a hang fails the test
        _exit(work() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
}
