#include <atomic>

#include "ebb/core.hpp"
#include "ebb/prob.hpp"
#include "support/gradient_check.hpp"
#include "support/warnings.hpp"

using namespace ebb;
using testing::relative_error;

namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();

void check_mean(const Summary& summary, std::string_view name, double expected) {
    INFO(name);
    CHECK_THAT(summary[name].mean, WithinAbs(expected, 4 * summary[name].mcse));
    CHECK(summary[name].mcse < 0.05 * summary[name].deviation);
}

/// A Gaussian of unlike scales, with the correlation 1 / sqrt(1 + 1e-6).
void ridge(Trace& m) { m.sample("b", Normal{0.01 * m.sample("a", Normal{3, 10}), 1e-4}); }

}  // namespace

TEST_CASE("a prior is held to where its own support and a narrower one overlap") {
    const auto model = [](Trace& m) {
        m.sample("half", Normal{0, 1}, Support::positive());
        m.sample("pair", Normal{0, 1}, {2}, Support::ordered());
        m.sample("waits", Exponential{{.rate = 1}}, {2}, Support::ordered());
        m.sample("shares", Beta{1, 1}, {3}, Support::ordered());
        m.sample("cut", Uniform{tensor({0, 1}), 4}, {2}, Support::interval(0.5, 9));
        m.sample("plain", Normal{0, 1}, {});
    };
    const Summary summary = sample(model, Nuts{0.9}, {.draws = 1500, .warmup = 200, .chains = 1}).summary();
    check_mean(summary, "half", std::sqrt(2 / std::numbers::pi));
    check_mean(summary, "pair[1]", std::numbers::inv_sqrtpi);
    check_mean(summary, "waits[0]", 0.5);
    check_mean(summary, "waits[1]", 1.5);
    check_mean(summary, "shares[0]", 0.25);
    check_mean(summary, "shares[2]", 0.75);
    check_mean(summary, "cut[0]", 2.25);
    check_mean(summary, "cut[1]", 2.5);
    CHECK(summary.divergences == 0);
}

TEST_CASE("a narrower support is not normalised, holds when unlinked, and must suit the prior") {
    const auto half = [](Trace& m) { m.sample("x", Normal{0, 1}, Support::positive()); };
    const LogDensity density = log_density(half, {.linked = false});
    CHECK(density(ones({1}, f64)) == Normal{0, 1}.logpdf(1));
    CHECK(density(-ones({1}, f64)) == impossible);
    CHECK_THROWS_WITH(log_density([](Trace& m) {
                          m.sample("x", Beta{1, 1}, Support::above(2));
                      }),
                      ContainsSubstring("overlap"));
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.sample("x", Dirichlet{ones({3})}, {3}, Support::ordered()); }),
                      ContainsSubstring("site 'x'"));
}

TEST_CASE("the link of ordered vectors under an upper bound has its Jacobian, and an inverse") {
    const Support support{Support::Kind::ordered, GENERATE(impossible, -1.0), 2};
    const Tensor free = tensor({-0.7, 0.2, 0.4}, f64);
    const auto link = [&](const Tensor& u) { return constrain(support, u, {3}).value; };
    CHECK(support.contains(link(free)));
    CHECK(relative_error(unconstrain(support, link(free)), free) < 1e-12);
    CHECK_THAT(value(constrain(support, free, {3}).log_jacobian),
               WithinAbs(value(logdet(jacobian(link, free))), 1e-12));
}

TEST_CASE("generate runs once for each kept draw, and its values lie among the others") {
    std::atomic<int> calls = 0;
    const auto model = [&](Trace& m) {
        const Tensor x = m.sample("x", Normal{0, 1}, {2});
        m.generate("twice", [&] { return ++calls, 2 * x; });
        const Real y = m.sample("y", Normal{0, 1});
        m.generate("gap", [&] { return x[1] - y; });
        m.generate({"count", 0}, [] { return Poisson{3}.sample({2, 3}); });
    };
    const Draws draws = sample(model, Nuts{}, {.draws = 50, .warmup = 40, .chains = 3});
    CHECK(calls == 150);
    CHECK(draws.names() == std::vector<std::string>{"x", "twice", "y", "gap", "count[0]"});
    CHECK(all_true(draws["twice"] == 2 * draws["x"]));
    CHECK(all_true(draws["gap"] == squeeze(slice(draws["x"], 2, 1, 2), 2) - draws["y"]));
    CHECK(draws["count"].shape() == Shape{3, 50, 1, 2, 3});
    CHECK(value(log_density(model).values(tensor({1, 5, 2}, f64)).at("gap")) == 3);

    const auto changing = [](Trace& m) {
        const Real x = m.sample("x", Normal{0, 1});
        m.generate("list", [&] { return zeros({x > 0 ? 1 : 2}); });
    };
    CHECK_THROWS_WITH(sample(changing, Nuts{}), ContainsSubstring("site 'list' to have shape"));
}

TEST_CASE("a summary shows dashes, and no warning, for a constant") {
    const auto model = [](Trace& m) { m.sample("factor", LkjCholesky{2, 2}, {2, 2}); };
    const Summary summary = sample(model, Nuts{}).summary();
    CHECK_THAT(to_string(summary), !ContainsSubstring("nan") && ContainsSubstring("-        -        -      -\n"));
    CHECK(summary.warnings.empty());
}

TEST_CASE("a dense metric undoes a correlation on which the diagonal one crawls, and is said to") {
    const testing::Warnings warnings;
    const Draws draws = sample(ridge, Nuts{.metric = Metric::dense}, {.chains = 2});
    check_mean(draws.summary(), "a", 3);
    CHECK_THAT(draws.summary()["b"].deviation, WithinRel(0.1, 0.1));
    CHECK(mean(draws.statistics().steps) < 6);
    CHECK(warnings.all.empty());

    sample(ridge, Nuts{.max_depth = 6}, {.draws = 1, .warmup = 400, .chains = 1});
    REQUIRE(warnings.all.size() == 1);
    CHECK_THAT(warnings.all[0], ContainsSubstring("chain 1 is crawling") && ContainsSubstring("depth limit of 6"));
}

TEST_CASE("a dense metric survives skewed posteriors, and fewer draws than coordinates") {
    const testing::Warnings warnings;
    const auto skewed = [](Trace& m) { m.sample("x", Gamma{{.shape = 2, .rate = 1}}, {60}); };
    for (const Index warmup : {20, 100, 1000}) {
        const Draws draws = sample(skewed, Nuts{.metric = Metric::dense}, {.warmup = warmup, .chains = 1});
        INFO(warmup);
        CHECK_THAT(value(mean(draws["x"])), WithinRel(2.0, 0.02));
        CHECK_THAT(value(variance(draws["x"])), WithinRel(2.0, 0.06));
        CHECK(mean(draws.statistics().steps) < 40);
    }
    CHECK_THROWS_WITH(sample(
                          [](Trace& m) {
                              m.sample("x", Normal{0, 1}, {5000});
                          },
                          Nuts{.metric = Metric::dense}),
                      ContainsSubstring("at most 4096"));
}

TEST_CASE("a failed solve rejects the trajectory") {
    // The solution of y' = a y^2 from 1 lasts until the time 1 only for a < 1, and x^2 = a has a root only for a > 0.
    const auto model = [](Trace& m) {
        const Real a = m.sample("a", Normal{0.5, 1});
        m.record("root", find_root([&](Real x) { return x * x - a; }, 1.0));
        m.record("end",
                 solve_ode([&](double, const Tensor& y) { return a * y * y; }, ones({}, f64), tensor({0, 1}))[1]);
    };
    const LogDensity density = log_density(model);
    for (const double a : {-0.3, 1.2}) CHECK(density.value_and_gradient(full({1}, a, f64)).value == impossible);
    const testing::Warnings warnings;
    const Draws draws = sample(model, Hmc{0.1, 3}, {.draws = 200, .warmup = 0, .chains = 1});
    CHECK((min(draws["a"]) > 0 && max(draws["a"]) < 1.001 && draws.divergences() > 0));
    CHECK(relative_error(square(draws["root"]), draws["a"]) < 1e-12);
}
