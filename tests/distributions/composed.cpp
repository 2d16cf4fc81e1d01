// Distributions that are made of others, against SciPy.

#include <numeric>

#include "prob/fixture.hpp"

using namespace ebb;

namespace {

double from_scipy(const std::string& key) { return fixture_lines("composed.txt", key)[0][0][0]; }

/// Draws against the distribution's own cdf.
void check_draws(const auto& distribution, const Numbers& edges) {
    Rng rng(1);
    const Tensor draws = distribution.sample({2000}, rng);
    CHECK(isfinite(distribution.logpdf(draws)));
    Numbers chances = distribution.cdf(tensor(edges, f64)).to_vector();
    std::adjacent_difference(chances.begin(), chances.end(), chances.begin());
    check_fit(draws, edges, chances);
}

Tensor two_covariances(const Tensor& a) { return stack({covariance_from(row(a, 0)), covariance_from(row(a, 1))}); }

}  // namespace

TEST_CASE("Truncated matches SciPy, far into a tail") {
    const Truncated half{Normal{1, 2}, {.lower = 0}};
    const Truncated far{Normal{0, 1}, {.lower = 40, .upper = 41}};
    check_close(half.logpdf(0.5), from_scipy("half.logpdf"));
    check_close(half.logpdf(tensor({0.5, 0.5})), 2 * from_scipy("half.logpdf"));
    check_close(half.log_cdf(0.5), from_scipy("half.log_cdf"));
    check_close(1e188 * half.log_cdf(60), -1e188 * std::exp(from_scipy("half.log_ccdf")), 1e-11);
    check_close(far.logpdf(40.1), from_scipy("far.logpdf"));
    check_close(far.log_ccdf(40.1), from_scipy("far.log_ccdf"));
    check_close(Truncated{Normal{0, 1}, {.lower = -41, .upper = -40}}.logpdf(-40.1), from_scipy("far.logpdf"));
    check_close(far.pointwise_logpdf(tensor({40.1}, f64))[0], from_scipy("far.logpdf"));
    CHECK(far.pointwise_logpdf(tensor({40.1})).dtype() == f32);

    CHECK((half.logpdf(-0.1) == -inf && half.logpdf(tensor({1.0, -0.1})) == -inf && isfinite(half.logpdf(0))));
    CHECK((isnan(half.logpdf(not_a_number)) && isnan(half.cdf(not_a_number))));
    CHECK(far.cdf(tensor({-inf, 39.0, 40.0, 41.0, 42.0, inf})).to_vector() == Numbers{0, 0, 0, 1, 1, 1});
    CHECK(half.cdf(tensor({-inf, 0.0, inf})).to_vector() == Numbers{0, 0, 1});
    CHECK((half.cdf(inf) == 1 && half.cdf(-inf) == 0 && Truncated{Normal{0, 1}, {.upper = 0}}.cdf(-inf) == 0));

    const Truncated arrivals{Poisson{2}, {.lower = 1, .upper = 3}};
    check_close(exp(arrivals.pointwise_logpdf(arange(5))), tensor({0, 3, 3, 2, 0}, f64) / 8);
    check_close(arrivals.logpdf(1), std::log(3.0 / 8));
    CHECK(arrivals.logpdf(0) == -inf);
}

TEST_CASE("Truncated is differentiable in its bounds and parameters") {
    const auto each = [](const Tensor& x, const Tensor& m, const Tensor& low, const Tensor& high) {
        const Truncated normal{Normal{3 * m, 1}, {.lower = low - 2, .upper = high + 2}};
        return normal.pointwise_logpdf(x) + normal.log_cdf(x) + normal.logpdf(x);
    };
    check_op(each, {{2, 3}, {3}, {2, 1}, {}}, {.low = -0.9, .high = 0.9});
    const auto on_numbers = [](const Tensor& v) {
        const Truncated gamma{Gamma{{.shape = v[0], .rate = v[1]}}, {.lower = v[2] - 0.9, .upper = v[3] + 2}};
        return gamma.logpdf(v[4] + 0.5) + gamma.log_ccdf(v[4] + 0.5);
    };
    check_op(on_numbers, {{5}}, {.low = 1, .high = 2});
}

TEST_CASE("Truncated draws by rejection and by inversion") {
    check_draws(Truncated{Normal{1, 2}, {.lower = 0}}, {0.5, 1, 2, 4});
    check_draws(Truncated{Normal{0, 1}, {.lower = 40}}, {40.005, 40.02, 40.05});
    check_draws(Truncated{Normal{0, 1}, {.upper = -40}}, {-40.05, -40.02, -40.005});
    check_draws(Truncated{Cauchy{0, 1}, {.lower = -0.001, .upper = 0.002}}, {0, 0.001});
    check_draws(Truncated{Poisson{2}, {.lower = 1}}, {1, 2, 3});
    check_draws(Truncated{Poisson{2}, {.lower = 12}}, {12, 13});
    check_draws(Truncated{Poisson{30}, {.upper = 3}}, {1, 2});
    const Tensor batch = Truncated{Normal{0, 1}, {.lower = tensor({-9, 9}), .upper = tensor({-8, 10})}}.sample({2});
    CHECK((batch[0] > -9 && batch[0] < -8 && batch[1] > 9 && batch[1] < 10));
    CHECK(Truncated{Beta{2, 2}, {.lower = 0.999}}.sample() > 0.999);
    CHECK(Truncated{Gamma{{.shape = 0.001, .rate = 1}}, {.upper = 1e-310}}.sample() <= 1e-310);
}

TEST_CASE("Truncated has the narrower support, and refuses an empty one") {
    const Support support = Truncated{Beta{2, 2}, {.lower = 0.5, .upper = 3}}.support();
    CHECK((support.lower.number() == 0.5 && support.upper.number() == 1));
    CHECK_THROWS_WITH((Truncated{Normal{0, 1}, {.lower = 1, .upper = 0}}),
                      "Truncated: expected lower < upper, got 1 and 0");
    CHECK_THROWS_WITH((Truncated{Beta{2, 2}, {.lower = 2}}), StartsWith("Truncated: expected some probability"));
    CHECK_THROWS_AS((Truncated{Poisson{2}, {.lower = 0.2, .upper = 0.8}}), InvalidParameter);
    CHECK_THROWS_WITH((Truncated{Normal{zeros({2}), 1}, {.lower = zeros({3})}}), StartsWith("Truncated"));
}

TEST_CASE("Mixture") {
    const Tensor weights = tensor({0.3, 0.7}, f64);
    const Normal components{tensor({-1, 2}, f64), tensor({0.5, 1.5}, f64)};
    const Mixture mixture{weights, components};
    check_close(mixture.logpdf(0.25), from_scipy("mixture.logpdf"));
    check_close(Mixture{{.logits = log(weights) + 5}, components}.logpdf(tensor({0.25, 0.25})),
                2 * from_scipy("mixture.logpdf"));
    check_close(mixture.log_cdf(-90), from_scipy("mixture.log_cdf"));
    check_close(log(-mixture.log_cdf(30)), from_scipy("mixture.log_ccdf"));
    check_close(Mixture{tensor({0, 1}), components}.logpdf(0.25), value(Normal{2, 1.5}.logpdf(0.25)));
    check_draws(mixture, {-1.5, -1, 0, 2, 4});
    check_draws(Mixture{weights, Poisson{tensor({0, 4})}}, {0, 2, 4});
    check_draws(Truncated{mixture, {.lower = -1}}, {0, 2, 4});

    const auto each = [](const Tensor& x, const Tensor& logits, const Tensor& mean) {
        const Mixture batch{softmax(logits), Normal{mean, 1}};
        return batch.pointwise_logpdf(x) + batch.log_ccdf(x) + batch.logpdf(x);
    };
    check_op(each, {{4, 2}, {2, 3}, {3}});

    const Mixture boxes{weights, Uniform{tensor({0, 2}), tensor({1, 5})}};
    CHECK((value(boxes.support().lower.tensor()) == 0 && value(boxes.support().upper.tensor()) == 5));
    CHECK((boxes.logpdf(1.5) == -inf && isnan(boxes.logpdf(not_a_number))));
    CHECK_THROWS_WITH((Mixture{tensor({0.5, 0.25}), components}),
                      "Mixture: expected probabilities that sum to 1, got 0.75");
    CHECK_THROWS_WITH((Mixture{weights, Normal{zeros({3}), 1}}),
                      ContainsSubstring("[..., 2], one for each weight, got [3]"));
}

TEST_CASE("MvNormal with a batch of matrices") {
    const Tensor covariances = two_covariances(randn({2, 3, 3}, f64)), means = randn({2, 3}, f64),
                 x = randn({4, 1, 3}, f64);
    const Tensor expected = [&] {
        std::vector<Real> each;
        for (Index i = 0; i < 8; ++i) {
            each.push_back(MvNormal{row(means, i % 2), {.covariance = row(covariances, i % 2)}}.logpdf(row(x, i / 2)));
        }
        return reshape(stack(std::span(each)), {4, 2});
    }();
    const Tensor unread = triu(full({3, 3}, not_a_number, f64), 1);
    for (const MvNormal& batch :
         {MvNormal{means, {.covariance = covariances}}, MvNormal{means, {.precision = inverse(covariances)}},
          MvNormal{means, {.cholesky = cholesky(covariances) + unread}}}) {
        check_close(batch.pointwise_logpdf(x), expected);
        check_close(batch.logpdf(x), value(sum(expected)));
        CHECK(batch.logpdf(tensor({inf, 0.0, -inf})) == -inf);
        const Tensor deviations = batch.sample({20000, 2, 3}) - means;
        check_close(einsum("nbi,nbj->bij", deviations, deviations) / 20000, covariances, 0.05);
    }
    check_close(MvNormal{0, {.scale = 2 * ones({2, 3})}}.pointwise_logpdf(x),
                MvNormal{zeros({2, 3}), {.covariance = 4 * eye(3)}}.pointwise_logpdf(x));
    const auto density = [](const Tensor& y, const Tensor& m, const Tensor& a) {
        return MvNormal{m, {.covariance = two_covariances(a)}}.logpdf(y) +
               MvNormal{m, {.precision = two_covariances(a)}}.pointwise_logpdf(y);
    };
    check_op(density, {{3, 1, 2}, {2}, {2, 2, 2}});

    const Mixture clusters{tensor({0.25, 0.75}), MvNormal{means, {.covariance = covariances}}};
    check_close(clusters.pointwise_logpdf(squeeze(x, 1)), log(matmul(exp(expected), tensor({0.25, 0.75}, f64))));
    CHECK(max(abs(mean(clusters.sample({20000, 3}), 0) - matmul(tensor({0.25, 0.75}, f64), means))) < 0.1);
    CHECK(clusters.sample().shape() == Shape{3});

    CHECK_THROWS_AS(MvNormal(0, {.covariance = stack({eye(2), -eye(2)})}), InvalidParameter);
    CHECK_THROWS_WITH(MvNormal(0, {.covariance = stack({eye(2), tril(ones({2, 2}))})}), ContainsSubstring("symmetric"));
    CHECK_THROWS_WITH(MvNormal(zeros({3, 3}), {.covariance = covariances}), StartsWith("MvNormal"));
}

TEST_CASE("Multinomial") {
    const Tensor chances = tensor({0.2, 0.0, 0.3, 0.5}, f64), counts = tensor({1, 0, 2, 4}, i64);
    const Multinomial seven{7, chances};
    check_close(seven.logpdf(counts), from_scipy("multinomial.logpdf"));
    check_close(seven.logpdf(stack({counts, counts})), 2 * from_scipy("multinomial.logpdf"));
    const Numbers each = Multinomial{tensor({7, 8, 0}), {.logits = log(chances)}}.pointwise_logpdf(counts).to_vector();
    check_close(each[0], from_scipy("multinomial.logpdf"));
    CHECK((each[1] == -inf && each[2] == -inf && Multinomial{0, chances}.logpdf(zeros({4})) == 0));
    CHECK((seven.logpdf(tensor({1, 1, 1, 4})) == -inf && seven.logpdf(tensor({-1, 0, 4, 4})) == -inf));
    check_close(Multinomial{1e12, tensor({0.5, 0.5})}.logpdf(full({2}, 5e11, f64)),
                value(Binomial{1e12, 0.5}.logpdf(5e11)), 1e-10);
    const auto density = [](const Tensor& logits) {
        const Multinomial batch{tensor({3, 5}), {.logits = logits}};
        const Tensor x = tensor({1, 0, 2, 2, 2, 1}, {2, 3}, i64);
        return batch.pointwise_logpdf(x) + batch.logpdf(x);
    };
    check_op(density, {{2, 3}});

    const Tensor draws = seven.sample({20000, 4});
    CHECK((draws.dtype() == i64 && isfinite(seven.logpdf(draws))));
    const Numbers edges{0, 1, 2, 3};
    check_fit(slice(draws, 1, 2, 3), edges, exp(Binomial{7, 0.3}.pointwise_logpdf(tensor(edges, f64))).to_vector());
    CHECK_THROWS_WITH(Multinomial(2.5, chances), StartsWith("Multinomial: expected trials to be a whole number"));
    CHECK_THROWS_WITH(seven.logpdf(zeros({3})), "Multinomial: expected counts as [..., 4], got [3]");
}

TEST_CASE("OrderedLogistic") {
    const Tensor cutpoints = tensor({-1.0, 0.5, 2.0}, f64);
    const OrderedLogistic grades{0.3, cutpoints};
    const Tensor expected = tensor(fixture_lines("composed.txt", "ordered.logpdf")[0][0], f64);
    check_close(grades.pointwise_logpdf(arange(4)), expected);
    for (Index label = 0; label < 4; ++label)
        check_close(grades.logpdf(static_cast<double>(label)), value(expected[label]));
    check_close(OrderedLogistic{-900, cutpoints}.logpdf(tensor({1})), -899 + std::log1p(-std::exp(-1.5)));
    check_draws(grades, {0, 1, 2});

    const auto density = [](const Tensor& location, const Tensor& gaps) {
        const Tensor cuts = cumsum(exp(gaps), -1) - 2, labels = tensor({0, 1, 2, 3, 3, 1}, {3, 2}, i64);
        const OrderedLogistic batch{location, cuts}, one{location(0, 0), row(cuts, 0)};
        return batch.pointwise_logpdf(labels) + batch.log_cdf(labels) + one.logpdf(1) + one.logpdf(3);
    };
    check_op(density, {{3, 1}, {2, 3}}, {.low = -1, .high = 1});
    CHECK_THROWS_WITH(grades.logpdf(4), "OrderedLogistic: expected a class from 0 to 3, got 4");
    CHECK_THROWS_WITH(OrderedLogistic(0, tensor({1, 1})), StartsWith("OrderedLogistic: expected increasing cutpoints"));
}

TEST_CASE("entropy and kl_divergence keep the parameters' dtype") {
    check_close(value(entropy(Normal{1, 2})), from_scipy("normal.entropy"));
    check_close(value(kl_divergence(Normal{1, 2}, Normal{-0.5, 3})), from_scipy("normal.kl_divergence"));
    const Categorical p{tensor({0.25, 0.0, 0.75}, f64)}, q{tensor({0.5, 0.25, 0.25})};
    check_close(value(p.entropy()), from_scipy("categorical.entropy"));
    check_close(value(kl_divergence(p, q)), from_scipy("categorical.kl_divergence"));
    CHECK(value(kl_divergence(q, p)) == inf);

    const Normal policy{zeros({4, 2}), ones({2})};
    CHECK((entropy(policy).shape() == Shape{4, 2} && entropy(policy).dtype() == f32));
    CHECK((kl_divergence(policy, Normal{0, 1}).dtype() == f32 &&
           kl_divergence(policy, Normal{zeros({}, f64), 1}).dtype() == f64));
    CHECK((entropy(q).dtype() == f32 && kl_divergence(q, q).dtype() == f32 && kl_divergence(p, q).dtype() == f64));

    const auto of_normals = [](const Tensor& m, const Tensor& s, const Tensor& t) {
        return entropy(Normal{m, exp(s)}) + kl_divergence(Normal{m, exp(s)}, Normal{t, exp(t)});
    };
    check_op(of_normals, {{2, 3}, {3}, {2, 1}}, {.low = -1, .high = 1});
    const auto of_masked_classes = [](const Tensor& a, const Tensor& b) {
        const Tensor mask = tensor({0.0, -inf, 0.0}, a.dtype());
        const Categorical first{{.logits = a + mask}};
        return entropy(first) + kl_divergence(first, Categorical{{.logits = b + mask}});
    };
    check_op(of_masked_classes, {{2, 3}, {3}});
    CHECK_THROWS_WITH(kl_divergence(p, Categorical{tensor({0.5, 0.5})}), ContainsSubstring("as many classes"));
}

TEST_CASE("the composed distributions are priors and likelihoods") {
    const Tensor data = Mixture{tensor({0.3, 0.7}), Normal{tensor({-2, 2}), 0.5}}.sample({100});
    const auto model = [&](Trace& m) {
        const Real low = m.sample("low", Truncated{Normal{0, 2}, {.upper = 0}});
        const Real high = m.sample("high", Truncated{Normal{0, 2}, {.lower = low}});
        const Real s = m.sample("s", Truncated{Normal{1, 2}, {.lower = 0}});
        const Real share = m.sample("share", Beta{5, 5});
        m.observe(Mixture{stack({share, 1 - share}), Normal{stack({low, high}), s}}, data);

        m.sample("tails", Truncated{Normal{0, 1}, {.lower = tensor({0, 3})}}, {2});
        m.sample("blend", Mixture{tensor({0.5, 0.5}), Exponential{{.rate = tensor({1.0, 0.5})}}});
        m.observe(Multinomial{9, m.sample("chances", Dirichlet{ones({3})}, {3})}, tensor({1, 3, 5}, i64));
        m.observe(NegativeBinomial{{.mean = m.sample("mean", LogNormal{0, 1}), .concentration = 2}},
                  tensor({1, 4}, i64));
        m.observe(OrderedLogistic{m.sample("skill", Normal{0, 1}), tensor({-1, 1})}, 1);
    };
    const SiteValues start{{"low", -1}, {"high", 1}};
    const Summary summary =
        sample(model, Nuts{}, {.draws = 400, .warmup = 200, .chains = 1, .seed = 0, .start = start, .progress = false})
            .summary();
    const std::map<std::string, double> truth{{"low", -2}, {"high", 2}, {"s", 0.5}, {"share", 0.3}};
    for (const auto& [name, expected] : truth)
        CHECK(std::abs(summary[name].mean - expected) < 4 * summary[name].deviation);
    CHECK(summary["s"].deviation < 0.06);
    const std::map<std::string, double> exact{
        {"tails[1]", from_scipy("tail.mean")}, {"blend", 1.5}, {"chances[2]", 0.5}, {"skill", 0}};
    for (const auto& [name, expected] : exact) CHECK(std::abs(summary[name].mean - expected) < 4 * summary[name].mcse);
}
