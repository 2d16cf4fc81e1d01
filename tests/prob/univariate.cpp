#include "subjects.hpp"

using namespace ebb;
using namespace std;

namespace {

/// A point well inside the support: the value, and then the parameters.
Numbers ordinary_point(const Subject& one) {
    for (const auto& line : fixture_lines("densities.txt", one.name)) {
        if (!line[2].empty() && line[0][0] != 0) return line[0];
    }
    return {};
}

/// Checks one line of the fixture, with the parameters whose bits are set in `tensors` given as tensors.
void check_on_tensors(const Subject& one, const vector<Numbers>& line, unsigned tensors) {
    constexpr Index copies = 11;  // whole vectors and a remainder
    const auto f = [&](const vector<Real>& at) {
        Arguments parameters;
        for (size_t k = 1; k < at.size(); ++k) {
            parameters.push_back((tensors >> (k - 1) & 1) != 0 ? Argument(full({copies}, at[k], f64)) : at[k]);
        }
        return one.summed(parameters, full({copies}, at[0], f64)) / copies;
    };
    check_close(f({line[0].begin(), line[0].end()}), line[1][0]);
    const auto [density, partials] = value_and_gradient(f, line[0]);
    check_close(density, line[1][0]);
    for (size_t k = 0; k < line[2].size(); ++k) check_close(partials[k], line[2][k], 1e-11);
    if (density == -inf) CHECK(partials == Numbers(partials.size()));
}

/// A user's law, which branches and gives no partials.
struct TriangleLaw {
    static constexpr const char* name = "Triangle";
    static constexpr array parameters{laws::probability("peak")};
    static auto support(const auto&) { return laws::between(0.0, 1.0); }
    static auto log_density(auto x, auto peak) { return log(x < peak ? 2 * x / peak : 2 * (1 - x) / (1 - peak)); }
};

struct RayleighLaw {
    static constexpr const char* name = "Rayleigh";
    static constexpr array parameters{laws::positive("scale")};
    static auto support(const auto&) { return laws::above(0.0); }
    static auto log_density(auto x, auto s) { return log(x / (s * s)) - 0.5 * square(x / s); }
    static auto partials(auto x, auto s) { return array{1 / x - x / (s * s), (square(x / s) - 2) / s}; }
    static double draw(Rng& rng, double s) { return s * sqrt(2 * laws::draw_exponential(rng)); }
};

}  // namespace

TEST_CASE("log-densities and their partials match mpmath and SciPy on every path") {
    for (const Subject& one : everything()) {
        for (const auto& line : fixture_lines("densities.txt", one.name)) {
            const Numbers& point = line[0];
            INFO(fmt::format("{} at {}", one.name, tensor(point, f64)));
            const auto f = [&](const vector<Real>& at) { return one.scalar({at.begin() + 1, at.end()}, at[0]); };
            const auto [density, partials] = value_and_gradient(f, point);
            check_close(density, line[1][0]);
            for (size_t k = 0; k < line[2].size(); ++k) check_close(partials[k], line[2][k], 1e-11);
            if (density == -inf) CHECK(partials == Numbers(partials.size()));
            for (unsigned tensors = 0; tensors < 1U << (point.size() - 1); ++tensors) {
                check_on_tensors(one, line, tensors);
            }
        }
    }
}

TEST_CASE("gradients of every order pass the check, with broadcasting") {
    for (const Subject& one : everything()) {
        INFO(one.name);
        const Numbers point = ordinary_point(one);
        const bool counts = one.draws({point.begin() + 1, point.end()}, {}, default_rng()).dtype() == i64;
        const vector<Shape> all_shapes{{2, 5}, {2, 1}, {5}, {}};
        const vector<Shape> shapes(all_shapes.begin(), all_shapes.begin() + ssize(point));
        const auto moved = [&](const vector<Tensor>& by, size_t k) {
            return counts && k + 1 < point.size() ? full(by[k].shape(), point[k], by[k].dtype()) : point[k] + by[k];
        };
        for (const bool pointwise : {false, true}) {
            const auto op = [&](const vector<Tensor>& by) {
                Arguments parameters;
                for (size_t k = 1; k < by.size(); ++k) parameters.emplace_back(moved(by, k));
                const Tensor x = moved(by, 0);
                return pointwise ? one.pointwise(parameters, x) : full({}, one.summed(parameters, x), x.dtype());
            };
            CHECK_THAT(testing::gradient_fault(op, shapes, {.low = -0.05, .high = 0.05}), Catch::Matchers::Equals(""));
        }
    }
}

TEST_CASE("an infinite value has no density, and a NaN shows") {
    for (const Subject& one : everything()) {
        INFO(one.name);
        const Numbers point = ordinary_point(one);
        const Arguments parameters(point.begin() + 1, point.end());
        const Numbers each = one.pointwise(parameters, tensor({inf, -inf, not_a_number, point[0]}, f64)).to_vector();
        CHECK((each[0] == -inf && each[1] == -inf && isnan(each[2]) && isfinite(each[3])));
        CHECK(one.scalar(parameters, inf) == -inf);
        CHECK(isnan(one.scalar(parameters, not_a_number)));
        CHECK(one.summed(parameters, zeros({0, 3})) == 0);
    }
}

TEST_CASE("continuous draws fit SciPy's quantiles") {
    Rng rng(1);
    for (const Subject& one : continuous()) {
        for (const auto& line : fixture_lines("densities.txt", one.name + ".quantiles")) {
            INFO(fmt::format("{} with {}", one.name, tensor(line[0], f64)));
            check_fit(one.draws({line[0].begin(), line[0].end()}, {20000}, rng), one.name, line[0]);
        }
    }
}

TEST_CASE("counts fit their probabilities") {
    Rng rng(2);
    const auto check_counts = [&](const auto& distribution) {
        const Tensor draws = distribution.sample({20000}, rng);
        REQUIRE(draws.dtype() == i64);
        const Numbers each = exp(distribution.pointwise_logpdf(arange(Index(value(max(draws))), f64))).to_vector();
        Numbers edges, chances;
        double gathered = 0;
        for (size_t k = 0; k < each.size(); ++k) {
            if ((gathered += each[k]) < 0.03) continue;
            edges.push_back(static_cast<double>(k));
            chances.push_back(exchange(gathered, 0));
        }
        check_fit(draws, edges, chances);
    };
    check_counts(Bernoulli{0.3});
    check_counts(Bernoulli{{.logits = 1.5}});
    for (const int trials : {7, 17, 5000}) check_counts(Binomial{trials, 0.3});
    check_counts(Binomial{1e9, {.logits = -19}});
    for (const double rate : {0.7, 16.5, 4000.0}) check_counts(Poisson{rate});
    check_counts(Poisson{{.log_rate = 2}});
    check_counts(Categorical{tensor({0.1, 0.0, 0.5, 0.4})});
    CHECK(Binomial{1e15, 1.0}.sample(rng) == 1e15);
    CHECK(Poisson{0}.sample(rng) == 0);
}

TEST_CASE("draws follow a batch, and repeat under a seed") {
    const Normal batch{tensor({-100, 100}, {2, 1}), 1};
    Rng rng(3), same(3);
    const Tensor draws = batch.sample({2, 50}, rng);
    CHECK((max(row(draws, 0)) < -90 && min(row(draws, 1)) > 90));
    CHECK(draws.to_vector() == batch.sample({2, 50}, same).to_vector());
    CHECK(Beta{2, 3}.sample(rng) == value(Beta{2, 3}.sample({}, same)));
    CHECK_THROWS_WITH(batch.sample({3, 50}), ContainsSubstring("[2, 1]") && ContainsSubstring("[3, 50]"));
    CHECK_THROWS_WITH(batch.sample(), ContainsSubstring("call sample(shape)"));
}

TEST_CASE("broadcast parameters get gradients of their own shapes") {
    const Tensor x = tensor({1, 2, 3, 5}, {2, 2}, f64);
    const auto [dm, ds] = gradient(
        [&](const Tensor& m, const Tensor& s) {
            return Normal{m, s}.logpdf(x);
        },
        tensor({0, 1}, {2, 1}, f64), ones({}, f64));
    check_close(dm, tensor({3, 6}, {2, 1}, f64));
    check_close(ds, full({}, 21, f64));
    CHECK_THROWS_WITH(Normal(zeros({3}), 1).logpdf(x), ContainsSubstring("Normal") && ContainsSubstring("[3]"));

    const Param mean{tensor({0, 1}, {2, 1}, f64)};
    const Grads grads = gradient([&] { return -logpdf(Normal{mean, 1}, x); }, params(mean));
    check_close(grads[mean], -dm);
    check_close(gradient([&](Real at) { return Normal{mean, 1}.logpdf(at); }, 2.0), -3);
}

TEST_CASE("the edge of a support keeps its limits") {
    check_close(Beta{1, 3}.logpdf(0), log(3.0));
    CHECK(Beta{1, 3}.logpdf(-0.1) == -inf);
    check_close(gradient([](Real x) { return Beta{1, 3}.logpdf(x); }, 0.0), -2);
    check_close(gradient([](Real x) { return Gamma{{.shape = 1, .rate = 2}}.logpdf(x); }, 0.0), -2);
    check_close(gradient([](Real x) { return Weibull{{.shape = 1, .scale = 2}}.logpdf(x); }, 0.0), -0.5);
    // An unused -inf, or a term weighted by zero, leaves no NaN behind.
    const auto masked = [](const Tensor& x) { return 0 * Gamma{{.shape = 0.5, .rate = 1}}.logpdf(x) + sum(x); };
    check_close(gradient(masked, tensor({0, 1}, f64)), ones({2}, f64));
}

TEST_CASE("second derivatives hold at a centre") {
    const auto curvature = [](const auto& distribution) {
        return gradient([&](Real x) { return gradient([&](Real y) { return distribution.logpdf(y); }, x); }, 0.0);
    };
    check_close(curvature(Normal{0, 2}), -0.25);
    check_close(curvature(Logistic{0, 1}), -0.5);
    check_close(curvature(Cauchy{0, 1}), -2);
    check_close(curvature(StudentT{4, 0, 1}), -1.25);
}

TEST_CASE("a scale is the inverse of a rate") {
    check_close(Gamma{{.shape = 3, .scale = 4}}.logpdf(2), value(Gamma{{.shape = 3, .rate = 0.25}}.logpdf(2)));
    check_close(Exponential{{.scale = tensor({4, 2}, i64)}}.logpdf(2), -log(8.0) - 1.5);
    check_op([](const Tensor& x, const Tensor& s) { return Gamma{{.shape = 3, .scale = s}}.logpdf(x); }, {{3}, {3}},
             {.low = 0.5, .high = 2});
    CHECK_THROWS_WITH(Gamma({.shape = 1}), ContainsSubstring("exactly one of .rate and .scale"));
    CHECK_THROWS_WITH(Exponential({.rate = 1, .scale = 1}), ContainsSubstring("got 2"));
}

TEST_CASE("an invalid parameter names the distribution and the value") {
    CHECK_THROWS_WITH(Normal(0, -1), "Normal: expected scale to be positive and finite, got -1");
    CHECK_THROWS_WITH(Gamma({.shape = 1, .scale = -2}), "Gamma: expected scale to be positive and finite, got -2");
    CHECK_THROWS_WITH(Uniform(2, 1), "Uniform: expected lower < upper, got 2 and 1");
    CHECK_THROWS_WITH(Uniform(tensor({0, 3}), 1), "Uniform: expected lower < upper, got 3 and 1");
    CHECK_THROWS_WITH(Bernoulli(1.5), ContainsSubstring("Bernoulli") && ContainsSubstring("1.5"));
    CHECK_THROWS_WITH(Binomial(tensor({1.0, 2.5, 3.0}), 0.5), ContainsSubstring("trials") && ContainsSubstring("2.5"));
    for (const Subject& one : everything()) {
        const Numbers point = ordinary_point(one);
        for (size_t k = 1; k < point.size(); ++k) {
            for (const Index place : {0, 9, 18}) {
                Tensor spoiled = full({19}, point[k], f64);
                spoiled[place] = not_a_number;
                Arguments parameters(point.begin() + 1, point.end());
                parameters[k - 1] = place == 0 ? Argument(not_a_number) : spoiled;
                CHECK_THROWS_AS(one.scalar(parameters, point[0]), InvalidParameter);
            }
        }
    }
}

TEST_CASE("Categorical") {
    const Tensor logits = tensor({-inf, 1.0, 1.0}, f64);
    const auto [density, slope] =
        value_and_gradient([](const Tensor& l) { return Categorical{{.logits = l}}.logpdf(1); }, logits);
    check_close(density, -log(2.0));
    check_close(slope, tensor({0.0, 0.5, -0.5}, f64));
    CHECK(Categorical{{.logits = logits}}.logpdf(tensor({0, 1}, u8)) == -inf);

    const Tensor labels = tensor({2, 0, 1, 1}, {2, 2}, i64);
    const Categorical batch{tensor({0.2, 0.3, 0.5, 0.1, 0.6, 0.3}, {2, 3}, f64)};
    check_close(batch.pointwise_logpdf(labels), log(tensor({0.5, 0.1, 0.3, 0.6}, {2, 2}, f64)));
    check_close(batch.logpdf(labels), log(0.5 * 0.1 * 0.3 * 0.6));
    check_op([&](const Tensor& l) { return Categorical{{.logits = l}}.logpdf(labels); }, {{2, 3}});
    check_op([&](const Tensor& l) { return Categorical{softmax(l)}.logpdf(labels); }, {{3}});

    CHECK_THROWS_WITH(batch.logpdf(3), "Categorical: expected a class from 0 to 2, got 3");
    CHECK_THROWS_WITH(Categorical(tensor({0.5, 0.25})), ContainsSubstring("sum to 1, got 0.75"));
    CHECK_THROWS_AS(Categorical({.logits = tensor({-inf, -inf})}), InvalidParameter);
}

TEST_CASE("a Categorical draws a label for each row") {
    const Categorical batch{{.logits = 1000 * gather(eye(3), tensor({2, 0, 1, 2}, i64))}};
    const Tensor labels = batch.sample();
    CHECK((labels.dtype() == i64 && labels.shape() == Shape{4}));
    CHECK(labels.to_vector() == Numbers{2, 0, 1, 2});
    CHECK(batch.logpdf(batch.sample()) == 0);

    const Tensor one = Categorical{tensor({0, 0, 1})}.sample();
    CHECK((one.rank() == 0 && one.dtype() == i64 && value(one) == 2));
}

TEST_CASE("a user's law gets every path") {
    using Rayleigh = Univariate<RayleighLaw>;
    using Triangle = Univariate<TriangleLaw>;
    const Weibull twin{{.shape = 2, .scale = 1.5 * sqrt(2.0)}};
    const Tensor x = tensor({0.2, 0.9, -1.0}, f64);
    check_close(Rayleigh{1.5}.logpdf(0.7), value(twin.logpdf(0.7)));
    check_close(exp(Rayleigh{1.5}.pointwise_logpdf(x)), exp(twin.pointwise_logpdf(x)));
    check_close(exp(Triangle{0.5}.pointwise_logpdf(x)), tensor({0.8, 0.4, 0.0}, f64));
    const testing::CheckOptions inside{.low = 0.1, .high = 0.9};
    check_op([](const Tensor& y, const Tensor& s) { return Rayleigh{s}.logpdf(y); }, {{2, 3}, {3}}, inside);
    check_op([](const Tensor& y, const Tensor& p) { return Triangle{p[0]}.logpdf(y); }, {{4}, {1}}, inside);
    CHECK(Rayleigh{2}.sample() > 0);
    CHECK_THROWS_WITH(Rayleigh(0), "Rayleigh: expected scale to be positive and finite, got 0");
}
