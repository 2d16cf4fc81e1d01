// The tails and the second derivatives of every law, and the negative binomial.

#include <fmt/ranges.h>

#include "prob/subjects.hpp"

namespace {

using laws::Side;
using Reals = std::vector<Real>;

const std::vector<Subject>& all_laws() {
    static const std::vector<Subject> all = [] {
        std::vector<Subject> list = everything();
        list.push_back(SUBJECT(NegativeBinomial, NegativeBinomial{{.mean = p[1], .concentration = p[0]}}));
        list.push_back(SUBJECT(NegativeBinomialLog, NegativeBinomial{{.log_mean = p[1], .concentration = p[0]}}));
        return list;
    }();
    return all;
}

/// Values and parameters of ordinary size, on both sides of each law's branches.
std::vector<Numbers> ordinary_points(const Subject& one) {
    std::vector<Numbers> points;
    for (const auto& line : fixture_lines("tails.txt", one.name)) {
        const auto ordinary = [](double x) { return x == 0 || (std::abs(x) > 0.05 && std::abs(x) < 100); };
        const bool on_a_kink = one.name == "Laplace" && line[0][0] == line[0][1];
        const bool near_an_edge =
            std::abs(line[0][0] - std::round(line[0][0])) < 1e-3 && line[0][0] != std::round(line[0][0]);
        if (std::all_of(line[0].begin(), line[0].end(), ordinary) && !on_a_kink && !near_an_edge)
            points.push_back(line[0]);
    }
    REQUIRE_FALSE(points.empty());
    return points;
}

/// How many of the leading operands are whole numbers.
std::size_t whole_operands(const Subject& one, const Numbers& point) {
    const bool counts = one.draws({point.begin() + 1, point.end()}, {}, default_rng()).dtype() == i64;
    return !counts ? 0 : one.name.starts_with("Binomial") ? 2 : 1;
}

/// `expected` is a logarithm and its partials. That is within 1e-10 of itself, or of 1 if `or_of_one`. A partial passes
/// through zero, so its error counts against that unit over the operand too.
void check_logarithm(const std::function<Real(const Reals&)>& f, const Numbers& point, const Numbers& expected,
                     bool or_of_one = false) {
    const auto [got, partials] = value_and_gradient(f, point);
    INFO(fmt::format("got {} {}, expected {}", got, fmt::join(partials, " "), fmt::join(expected, " ")));
    const double size = std::max(std::abs(expected[0]), or_of_one ? 1 : 1e-290);
    CHECK(std::abs(got - expected[0]) <= 1e-10 * size);
    for (std::size_t k = 0; k < point.size(); ++k) {
        const double unit =
            std::max(std::abs(expected[k + 1]), std::min(size, 1.0) / std::max(std::abs(point[k]), 1e-300));
        CHECK(std::abs(partials[k] - expected[k + 1]) <= 1e-10 * unit);
    }
}

/// A law on tensors of the `shape`, with the operands whose bits are set in `varying` repeated to fill it.
Real on_tensors(const Subject& one, const Tensor& at, unsigned varying, bool pointwise) {
    const Shape shape{11};  // whole vectors and a remainder
    Arguments parameters;
    for (Index k = 1; k < at.size(); ++k) {
        parameters.push_back((varying >> (k - 1) & 1) != 0 ? Argument(full(shape, at[k], f64)) : Argument(Real(at[k])));
    }
    const Tensor x = full(shape, at[0], f64);
    return pointwise ? mean(one.pointwise(parameters, x)) : one.summed(parameters, x) / 11;
}

Real on_numbers(const Subject& one, const Tensor& at) {
    Arguments parameters;
    for (Index k = 1; k < at.size(); ++k) parameters.emplace_back(at[k]);
    return one.scalar(parameters, at[0]);
}

struct ErlangLaw {
    static constexpr const char* name = "Erlang";
    static constexpr std::array parameters{laws::positive("rate")};
    static auto support(const auto&) { return laws::above(0.0); }
    static auto log_density(auto x, auto r) { return log(r * r * x) - r * x; }
    static auto partials(auto x, auto r) { return std::array{1 / x - r, 2 / r - x}; }
    static auto curvatures(auto x, auto r) { return std::array{-1 / (x * x), -1.0, -2 / (r * r)}; }
    static laws::Tail tail(const Real& x, const Real& r) { return {Side::upper, log1p(r * x) - r * x}; }
};

}  // namespace

TEST_CASE("both tails and their partials match mpmath") {
    for (const Subject& one : all_laws()) {
        for (const auto& line : fixture_lines("tails.txt", one.name)) {
            for (const Side side : {Side::lower, Side::upper}) {
                INFO(fmt::format("{} {} {}", one.name, side == Side::lower ? "to" : "from", fmt::join(line[0], " ")));
                const auto f = [&](const Reals& at) { return one.tail({at.begin() + 1, at.end()}, side, at[0]); };
                check_logarithm(f, line[0], line[side == Side::lower ? 1 : 2]);
            }
        }
    }
    const auto [far, slope] = value_and_gradient([](Real x) { return Normal{0, 1}.log_cdf(x); }, -40.0);
    check_close(far, -804.6084420137538);
    check_close(slope, 40.02496884720726);
    check_close(Normal{0, 1}.cdf(1), 0.8413447460685429);
}

TEST_CASE("tails pass the gradient check, with broadcasting") {
    for (const Subject& one : all_laws()) {
        const std::vector<Numbers> points = ordinary_points(one);
        for (const Numbers& point : {points[points.size() / 3], points[points.size() / 2]}) {
            INFO(fmt::format("{} at {}", one.name, fmt::join(point, " ")));
            const std::vector<Shape> all_shapes{{1, 2}, {2, 1}, {}, {}};
            const std::size_t whole = whole_operands(one, point);
            const auto op = [&](const std::vector<Tensor>& by) {
                Arguments at;
                for (std::size_t k = 0; k < by.size(); ++k) at.emplace_back(point[k] + (k < whole ? 0 : 1) * by[k]);
                const Arguments parameters(at.begin() + 1, at.end());
                return one.tails(parameters, Side::lower, at[0].tensor()) -
                       one.tails(parameters, Side::upper, at[0].tensor());
            };
            const std::vector<Shape> shapes(all_shapes.begin(), all_shapes.begin() + std::ssize(point));
            CHECK_THAT(testing::gradient_fault(op, shapes, {.low = -0.04, .high = 0.04}), Catch::Matchers::Equals(""));
        }
    }
}

TEST_CASE("the curvature of a cdf is the slope of its density") {
    for (const Subject& one : continuous()) {
        for (const Numbers& point : ordinary_points(one)) {
            INFO(fmt::format("{} at {}", one.name, fmt::join(point, " ")));
            const Arguments parameters(point.begin() + 1, point.end());
            check_close(hessian([&](Real x) { return exp(one.tail(parameters, Side::lower, x)); }, point[0]),
                        gradient([&](Real x) { return exp(one.scalar(parameters, x)); }, point[0]), 1e-11);
        }
    }
    check_close(hessian([](Real x) { return Normal{0, 1}.log_cdf(x); }, -40.0), -0.9993773316214086, 1e-11);
}

TEST_CASE("tails beyond a support, between counts, and of a batch") {
    for (const Subject& one : all_laws()) {
        INFO(one.name);
        const Numbers point = ordinary_points(one)[0];
        const Arguments parameters(point.begin() + 1, point.end());
        const Tensor x = tensor({-inf, inf, not_a_number}, f64);
        const Numbers lower = one.tails(parameters, Side::lower, x).to_vector();
        const Numbers upper = one.tails(parameters, Side::upper, x).to_vector();
        CHECK((lower[0] == -inf && lower[1] == 0 && std::isnan(lower[2])));
        CHECK((upper[0] == 0 && upper[1] == -inf && std::isnan(upper[2])));
        CHECK(one.tails(parameters, Side::lower, zeros({0, 2})).shape() == Shape{0, 2});
    }
    CHECK(gradient([](Real rate) { return Gamma{{.shape = 2, .rate = rate}}.log_cdf(-1); }, 1.0) == 0);
    CHECK((Poisson{0}.cdf(0) == 1 && Binomial{5, 1.0}.cdf(4) == 0 && Binomial{5, 0.0}.cdf(0) == 1));
    CHECK((Bernoulli{0.0}.cdf(0) == 1 && Bernoulli{{.logits = inf}}.cdf(0) == 0));

    const auto check_steps = [](const auto& distribution) {
        const Tensor counts = arange(4, f64), sums = cumsum(exp(distribution.pointwise_logpdf(counts)));
        check_close(distribution.cdf(counts), sums);
        check_close(distribution.cdf(counts + 0.9), sums);
        check_close(exp(distribution.log_ccdf(counts)), 1 - sums);
        CHECK((distribution.cdf(-0.1) == 0 && distribution.cdf(inf) == 1 && isnan(distribution.cdf(not_a_number))));
    };
    check_steps(Poisson{2.5});
    check_steps(Binomial{6, 0.4});
    check_steps(NegativeBinomial{{.mean = 3, .concentration = 1.5}});
    check_steps(Categorical{tensor({0.1, 0.0, 0.5, 0.4}, f64)});
    check_steps(OrderedLogistic{0.3, tensor({-1.0, 0.5, 2.0}, f64)});

    CHECK(Normal{zeros({2}), 1}.cdf(zeros({3, 1})).dtype() == f32);
    CHECK_THROWS_WITH(Normal(zeros({2}), 1).log_cdf(0),
                      StartsWith("Normal") && ContainsSubstring("batch of shape [2]"));
    CHECK_THROWS_WITH(Poisson(1e15).cdf(1e15), StartsWith("Poisson: expected a shape or count up to 1e11"));
}

TEST_CASE("the kernels' second derivatives match those of each law's formula") {
    for (const Subject& one : all_laws()) {
        for (const Numbers& point : ordinary_points(one)) {
            INFO(fmt::format("{} at {}", one.name, fmt::join(point, " ")));
            const Tensor at = tensor(point, f64), direction = linspace(1, 2, at.size(), f64);
            const Tensor expected = hessian([&](const Tensor& v) { return on_numbers(one, v); }, at);
            const double size = 1 + value(max(abs(expected)));
            for (unsigned varying = 0; varying < 1U << (point.size() - 1); ++varying) {
                for (const bool pointwise : {false, true}) {
                    const auto f = [&](const Tensor& v) { return on_tensors(one, v, varying, pointwise); };
                    CHECK(max(abs(hessian(f, at) - expected)) <= 1e-11 * size);
                    const Tensor forward = jvp([&](const Tensor& v) { return gradient(f, v); }, at, direction).second;
                    CHECK(max(abs(forward - matmul(expected, direction))) <= 1e-11 * size);
                }
            }
        }
    }
}

TEST_CASE("third derivatives hold on tensors") {
    const Tensor x = tensor({0.5, 2.0, 3.0}, f64);
    for (const bool pointwise : {false, true}) {
        const auto density = [&](const Tensor& shape, const Tensor& rate) {
            const Gamma gamma{{.shape = shape, .rate = rate}};
            return pointwise ? sum(x * cast(gamma.pointwise_logpdf(x), f64)) : square(gamma.logpdf(x));
        };
        const auto slopes = [&](const Tensor& shape, const Tensor& rate) {
            const auto [in_shape, in_rate] = gradient(density, shape, rate);
            return in_shape * in_rate;
        };
        check_op(slopes, {{3}, {}}, {.low = 0.5, .high = 2});
    }
}

TEST_CASE("third derivatives hold in a tail") {
    const auto tails = [](const Tensor& v) {
        return Gamma{{.shape = v[0], .rate = v[1]}}.log_cdf(v[2]) + Beta{v[0], v[1]}.log_ccdf(v[2] / 3);
    };
    check_op([&](const Tensor& v) { return gradient(tails, v); }, {{3}}, {.low = 0.5, .high = 2});
}

TEST_CASE("second derivatives hold on tensors at edges and extremes") {
    const auto in_value = [](const auto& distribution, double x) {
        return hessian([&](Real at) { return distribution.logpdf(full({3}, at, f64)) / 3; }, x);
    };
    check_close(in_value(Weibull{{.shape = 2000, .scale = 1}}, 1), -1999.0 * 2001);
    check_close(in_value(Gamma{{.shape = 1, .rate = 2}}, 0), 0);
    check_close(in_value(Beta{1, 3}, 0), -2);
    check_close(in_value(StudentT{1e15, 0, 2}, 0), -0.25);
    check_close(1e120 * in_value(Cauchy{0, 1}, 1e60), 2);

    // An element outside the support adds nothing.
    const auto possible = [](Real scale) {
        const Tensor each = HalfNormal{scale}.pointwise_logpdf(tensor({-1, 2}, f64));
        return each[0] + each[1];
    };
    check_close(hessian(possible, 1.0), -11);
    check_close(jvp([&](Real scale) { return gradient(possible, scale); }, 1.0, 1.0).second, -11);
    CHECK(hessian([](Real scale) { return HalfNormal{scale}.logpdf(tensor({-1, 2})); }, 1.0) == 0);

    const Tensor a = tensor({900.0, 700.0, 2.0}, f64), shares = tensor({0.5, 0.49, 0.01}, f64);
    const Tensor concentrated = hessian([&](const Tensor& c) { return Dirichlet{c}.logpdf(shares); }, a);
    check_close(concentrated, polygamma(1, sum(a)) - diag(polygamma(1, a)));
}

TEST_CASE("a user's law may give curvatures and a tail") {
    using Erlang = Univariate<ErlangLaw>;
    check_op([](const Tensor& x, const Tensor& r) { return Erlang{r}.logpdf(x); }, {{2, 3}, {3}},
             {.low = 0.5, .high = 2});
    check_close(Erlang{1.5}.log_cdf(2), value(Gamma{{.shape = 2, .rate = 1.5}}.log_cdf(2)));
}

TEST_CASE("NegativeBinomial") {
    for (const auto& line : fixture_lines("tails.txt", "NegativeBinomial.logpdf")) {
        INFO(fmt::format("at {}", fmt::join(line[0], " ")));
        for (const Subject& one : std::span(all_laws()).last(2)) {
            const auto operands = [&](const Reals& at) {
                return stack({at[0], at[1], one.name.ends_with("Log") ? log(at[2]) : at[2]});
            };
            if (one.name.ends_with("Log") && line[0][2] > 1e15 && line[0][0] > 0) continue;  // the logarithm is rounded
            check_logarithm([&](const Reals& at) { return on_numbers(one, operands(at)); }, line[0], line[1], true);
            for (const unsigned varying : {0U, 2U, 3U}) {
                check_logarithm([&](const Reals& at) { return on_tensors(one, operands(at), varying, false); }, line[0],
                                line[1], true);
            }
        }
    }
    const NegativeBinomial counts{{.mean = 4, .concentration = 1.5}};
    Rng rng(1);
    const Tensor draws = counts.sample({20000}, rng), edges = arange(8, f64);
    CHECK(draws.dtype() == i64);
    check_fit(draws, edges.to_vector(), exp(counts.pointwise_logpdf(edges)).to_vector());
    CHECK((counts.logpdf(-1) == -inf && counts.logpdf(0.5) == -inf && isnan(counts.logpdf(not_a_number))));
    CHECK_THROWS_WITH(NegativeBinomial({.mean = 1}),
                      "NegativeBinomial: expected concentration to be positive and finite, got 0");
    CHECK_THROWS_WITH(NegativeBinomial({.concentration = 1}), ContainsSubstring("exactly one of .mean and .log_mean"));
}
