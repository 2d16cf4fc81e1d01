// Modes, approximations and predictions, against closed forms.

#include "fixture.hpp"
#include "support/warnings.hpp"

using namespace ebb;

namespace {

const SampleOptions quick{.draws = 1000, .chains = 2, .seed = 1, .progress = false};

/// Means of (1, -200), deviations of (0.01, 30), and this correlation.
Model gaussian_model(double correlation) {
    const Tensor covariance = tensor({1e-4, 0.3 * correlation, 0.3 * correlation, 900.0}, {2, 2}, f64);
    return [target = MvNormal{tensor({1, -200}, f64), {.covariance = covariance}}](Trace& m) {
        m.sample("x", target, {2});
    };
}

void check_moments(const Estimate& got, double mean, double deviation) {
    INFO(got.name);
    CHECK_THAT(got.mean, WithinAbs(mean, 0.1 * deviation));
    CHECK_THAT(got.deviation, WithinRel(deviation, 0.07));
}

void gamma_model(Trace& m) { m.sample("x", Gamma{{.shape = 5, .rate = 2}}); }

}  // namespace

TEST_CASE("find_mode leaves out the Jacobian") {
    const auto model = [](Trace& m) {
        m.observe(Multinomial{10, m.sample("p", Dirichlet{ones({3})}, {3})}, tensor({7, 2, 1}));
        const Real sigma = m.sample("sigma", Flat{Support::positive()});
        m.observe(Normal{m.sample("mu", Flat{}), sigma}, tensor({1, 2, 6}));
        m.record("variance", square(sigma));
    };
    const ModeResult mode = find_mode(model);
    CHECK(mode.converged);
    check_close(mode.values.at("p"), tensor({0.7, 0.2, 0.1}, f64), 1e-6);
    check_close(value(mode.values.at("mu")), 3, 1e-6);
    check_close(value(mode.values.at("variance")), 14.0 / 3, 1e-6);
    const double of_counts = std::log(2 * 360 * std::pow(0.7, 7) * 0.04 * 0.1);
    check_close(mode.log_density, of_counts - 1.5 * (std::log(2 * std::numbers::pi * 14 / 3) + 1), 1e-10);

    const Wishart wishart{{.df = 6, .scale = tensor({2, 1, 1, 3}, {2, 2})}};
    check_close(find_mode([&](Trace& m) {
                    m.sample("w", wishart, {2, 2});
                }).values.at("w"),
                tensor({6, 3, 3, 9}, {2, 2}, f64), 1e-6);
}

TEST_CASE("find_mode approaches a bound only if the density rises to it") {
    const ModeResult edge = find_mode([](Trace& m) { m.observe(Binomial{5, m.sample("p", Beta{1, 1})}, 0); });
    CHECK((edge.converged && value(edge.values.at("p")) < 1e-6));
    const auto inside = [](Trace& m) { m.sample("x", Normal{2, 1}, Support::positive()); };
    check_close(value(find_mode(inside, {.start = {{"x", 1e-30}}}).values.at("x")), 2, 1e-6);
}

TEST_CASE("find_mode says when there is no peak, and quietly avoids what the model rejects") {
    const testing::Warnings warnings;
    const auto unbounded = [](Trace& m) { m.observe(Normal{0, m.sample("sigma", HalfNormal{1})}, 0); };
    CHECK_FALSE(find_mode(unbounded).converged);
    const auto with_wall = [](double centre) {
        return find_mode([=](Trace& m) {
            if (m.sample("x", Normal{centre, 0.1}) < 0) throw SolverError("no solution");
        });
    };
    CHECK_FALSE(with_wall(-1).converged);
    check_close(value(with_wall(0.01).values.at("x")), 0.01, 1e-8);
    CHECK(warnings.all.empty());
}

TEST_CASE("find_mode keeps the highest of its searches") {
    const Mixture peaks{tensor({0.3, 0.7}), Normal{tensor({-1, 1}), 0.1}};
    const auto model = [&](Trace& m) { m.sample("x", peaks); };
    for (const std::uint64_t each : {1, 2, 3}) {
        check_close(value(find_mode(model, {.starts = 12, .seed = each}).values.at("x")), 1, 1e-6);
    }
}

TEST_CASE("both approximations are exact for a Gaussian") {
    const testing::Warnings warnings;
    for (const Draws& draws : {sample(gaussian_model(0.95), LaplaceApproximation{}, quick),
                               sample(gaussian_model(0.95), Variational{.full_rank = true}, quick),
                               sample(gaussian_model(0), Variational{}, quick)}) {
        const Summary summary = draws.summary();
        check_moments(summary["x[0]"], 1, 0.01);
        check_moments(summary["x[1]"], -200, 30);
        const SamplerStatistics& statistics = draws.statistics();
        CHECK(variance(statistics.log_density + statistics.energy) < 1e-6);
        CHECK((draws.pareto_k() < 0.5 && summary.warnings.empty()));
        CHECK_THAT(to_string(summary), ContainsSubstring("Pareto k"));
    }
    CHECK(warnings.all.empty());
}

TEST_CASE("a mean-field fit of correlated numbers is too narrow, and says so") {
    const testing::Warnings warnings;
    const Summary summary =
        sample(gaussian_model(0.999), Variational{}, {.draws = 5000, .seed = 1, .progress = false}).summary({"x[1]"});
    check_moments(summary["x[1]"], -200, 30 * std::sqrt(1 - 0.999 * 0.999));
    CHECK(summary.pareto_k > 0.7);
    CHECK_THAT(to_string(summary), ContainsSubstring("the approximation is poor"));
    CHECK(warnings.all.size() == 1);
}

TEST_CASE("approximations are Gaussians in the unconstrained numbers") {
    const testing::Warnings warnings;
    // Both give log x the variance 1 / shape. One matches the mode of log x, and the other the mean of x.
    check_moments(estimate(log(sample(gamma_model, LaplaceApproximation{}, quick)["x"])), std::log(2.5),
                  std::sqrt(0.2));
    check_moments(estimate(log(sample(gamma_model, Variational{}, quick)["x"])), std::log(2.5) - 0.1, std::sqrt(0.2));
}

TEST_CASE("approximations never draw what the model rejects, and follow their seed") {
    const testing::Warnings warnings;
    const auto model = [](Trace& m) {
        if (m.sample("x", Normal{1, 1}) < -1) throw SolverError("no solution");
    };
    const Tensor x = sample(model, LaplaceApproximation{}, quick)["x"];
    CHECK((min(x) >= -1 && all_true(x == sample(model, LaplaceApproximation{}, quick)["x"])));
    CHECK(warnings.all.empty());
    CHECK(min(sample(model, Variational{.points = 16}, quick)["x"]) >= -1);
}

TEST_CASE("modes and approximations name what is wrong") {
    CHECK_THROWS_WITH(find_mode(gamma_model, {.starts = 0}), ContainsSubstring("starts"));
    CHECK_THROWS_WITH(find_mode(gamma_model, {.start = {{"y", 1}}}), ContainsSubstring("'y'"));
    CHECK_THROWS_WITH(find_mode([](Trace&) {}), ContainsSubstring("no latent"));
    CHECK_THROWS_WITH(sample(gamma_model, LaplaceApproximation{.max_iterations = 0}),
                      ContainsSubstring("max_iterations"));
    CHECK_THROWS_WITH(sample(gamma_model, Variational{.points = 1}), ContainsSubstring("points"));
    CHECK_THROWS_WITH(sample(gamma_model, Variational{}, {.draws = 0}), ContainsSubstring("draws"));

    const auto flat = [](Trace& m) { m.sample("x", Flat{}); };
    CHECK_THROWS_WITH(sample(flat, LaplaceApproximation{}), ContainsSubstring("does not curve down"));
    CHECK_THROWS_WITH(sample(flat, Variational{.points = 2, .starts = 1}), ContainsSubstring("improper"));
    const auto wide = [](Trace& m) { m.sample("x", Normal{0, 1}, {5000}); };
    CHECK_THROWS_WITH(sample(wide, LaplaceApproximation{}), ContainsSubstring("4096"));
    CHECK_THROWS_WITH(sample(wide, Variational{.full_rank = true}), ContainsSubstring("512"));
}

TEST_CASE("pareto_k finds the shape of a Pareto tail") {
    const Tensor shares = (arange(10000, f64) + 0.5) / 10000;
    // The prior at 0.5 counts as 10 ratios, beside the 300 of the tail.
    for (const double k : {0.2, 0.7, 1.5}) check_close(pareto_k(100 - k * log(shares)), (300 * k + 5) / 310, 0.02);
    CHECK(pareto_k(log(shares)) < 0);
    CHECK((pareto_k(zeros({100})) == 0 && std::isnan(pareto_k(zeros({20})))));
    CHECK(pareto_k(1e6 * shares) > 1);
    CHECK_THROWS_WITH(pareto_k(full({100}, not_a_number)), StartsWith("pareto_k"));
}

TEST_CASE("predict runs a model of new data at each draw") {
    const auto regression = [](const Tensor& x, const Tensor& y) -> Model {
        return [=](Trace& m) {
            const Real slope = m.sample("slope", Normal{0, 1}), sigma = m.sample("sigma", LogNormal{0, 0.1});
            m.observe(Normal{slope * x, sigma}, y);
            m.record("line", slope * x);
            m.generate("new", [&] { return Normal{slope * x, sigma}.sample(x.shape()); });
        };
    };
    const Draws draws = sample(regression(tensor({1, 2, 3}, f64), tensor({2, 4, 5}, f64)), Nuts{},
                               {.draws = 300, .warmup = 100, .chains = 2, .seed = 1});
    const Tensor x = tensor({-1, 10}, f64);
    const Draws predicted = predict(regression(x, full({2}, not_a_number)), draws);
    check_close(predicted["line"], unsqueeze(draws["slope"], -1) * x);
    const Tensor noise = (predicted["new"] - predicted["line"]) / unsqueeze(draws["sigma"], -1);
    check_fit(noise, Numbers{-1, 0, 1}, {0.158655, 0.341345, 0.341345});

    const auto only = [&](const char* name, const Shape& shape) {
        return predict([&](Trace& m) { m.sample(name, Flat{}, shape); }, draws);
    };
    CHECK(all_true(only("sigma", {})["sigma"] == draws["sigma"]));
    CHECK_THROWS_WITH(only("offset", {}), ContainsSubstring("no site 'offset'"));
    CHECK_THROWS_WITH(only("slope", {2}), ContainsSubstring("'slope' to have shape []"));
    const auto invalid = [](Trace& m) { m.observe(Poisson{-m.sample("sigma", Flat{})}, 1); };
    CHECK_THROWS_WITH(predict(invalid, draws), ContainsSubstring("rejects draw 0") && ContainsSubstring("Poisson"));
}

TEST_CASE("a summary may be of chosen sites and elements") {
    const auto model = [](Trace& m) {
        m.sample("w", Normal{0, 1}, {2, 3});
        for (int i = 0; i < 2; ++i) m.sample({"x", i}, Normal{0, 1});
        m.sample("mu", Normal{0, 1});
    };
    const Draws draws = sample(model, Nuts{}, {.draws = 20, .warmup = 30, .chains = 2, .seed = 1});
    const Summary all = draws.summary();
    std::vector<std::string> names;
    for (const Estimate& row : draws.summary({"mu", "x", "w[1,0]"}).rows) {
        names.push_back(row.name);
        CHECK((row.mean == all[row.name].mean && row.r_hat == all[row.name].r_hat));
    }
    CHECK(names == std::vector<std::string>{"mu", "x[0]", "x[1]", "w[1,0]"});
    CHECK(draws.summary({"w", "mu"}).rows.size() == 7);
    CHECK(std::isnan(all.pareto_k));
    CHECK_THROWS_WITH(draws.summary({"sigma"}), "summary: no site is named 'sigma'; there are mu, w, x");
    CHECK_THROWS_WITH(draws.summary({"w[2,0]"}), ContainsSubstring("[2, 3]"));
}
