// Derivatives at the ends of a parameter's range, against the probabilities written as polynomials.

#include "prob/fixture.hpp"

using namespace ebb;

namespace {

using Scalar = std::function<Real(Real)>;

void check_same(const Scalar& got, const Scalar& expected, double at) {
    check_close(got(at), value(expected(at)));
    if (expected(at) == -inf) return;
    check_close(gradient(got, at), gradient(expected, at), 1e-11);
    check_close(hessian(got, at), hessian(expected, at), 1e-10);
}

/// `make(p)` is a distribution on 0 ... last, or beyond, and `chance(p, k)` its probabilities in plain arithmetic.
void check_edge(double at, int last, const auto& make, const auto& chance) {
    for (int k = 0; k <= last; ++k) {
        INFO(fmt::format("at {}, the count {}", at, k));
        const Tensor counts = full({1}, k, f64);
        const Scalar mass = [&](Real p) { return log(chance(p, k)); };
        const Scalar cdf = [&](Real p) {
            Real total = 0;
            for (int j = 0; j <= k; ++j) total += chance(p, j);
            return total;
        };
        const Scalar log_cdf = [&](Real p) { return log(cdf(p)); }, log_ccdf = [&](Real p) { return log(1 - cdf(p)); };
        check_same([&](Real p) { return make(p).logpdf(k); }, mass, at);
        check_same([&](Real p) { return make(p).logpdf(counts); }, mass, at);
        check_same([&](Real p) { return make(p).cdf(k); }, cdf, at);
        check_same([&](Real p) { return sum(make(p).cdf(counts)); }, cdf, at);
        check_same([&](Real p) { return make(p).log_cdf(k); }, log_cdf, at);
        check_same([&](Real p) { return sum(make(p).log_ccdf(counts)); }, log_ccdf, at);
    }
}

Real power(const Real& x, int n) { return n == 0 ? 1 : x * power(x, n - 1); }
Real poisson_chance(const Real& rate, int k) { return power(rate, k) * exp(-rate) / std::tgamma(k + 1); }
Real binomial_chance(const Real& p, int k) { return (k % 3 == 0 ? 1 : 3) * power(p, k) * power(1 - p, 3 - k); }

}  // namespace

TEST_CASE("counts keep their derivatives at the ends of a parameter's range") {
    check_close(gradient([](Real rate) { return Poisson{rate}.log_cdf(0); }, 0.0), -1);
    check_close(gradient([](Real rate) { return Poisson{rate}.log_cdf(0); }, 1e-310), -1);
    const auto poisson = [](Real rate) { return Poisson{rate}; };
    check_edge(0, 3, poisson, poisson_chance);

    const auto bernoulli = [](Real p) { return Bernoulli{p}; };
    const auto binomial = [](Real p) { return Binomial{3, p}; };
    const auto categorical = [](Real p) { return Categorical{stack({p / 2, 1 - p, p / 2})}; };
    for (const double end : {0.0, 1.0}) {
        check_edge(end, 1, bernoulli, [](Real p, int k) { return k == 1 ? p : 1 - p; });
        check_edge(end, 3, binomial, binomial_chance);
        check_edge(end, 2, categorical, [](Real p, int k) { return k == 1 ? 1 - p : p / 2; });
    }
    const auto multinomial = [](Real p) {
        return Multinomial{3, stack({p, 0.25 - p, Real(0.75)})}.logpdf(tensor({0, 1, 2}));
    };
    check_same(
        multinomial, [](Real p) { return log(3 * (0.25 - p) * 0.5625); }, 0);
}

TEST_CASE("a Mixture keeps its derivatives where a weight or a component's probability is zero") {
    const auto normals = [](Real w) { return Mixture{stack({w, 1 - w}), Normal{tensor({0, 3}), 1}}; };
    check_close(gradient([&](Real w) { return normals(w).logpdf(1); }, 0.0), std::exp(1.5) - 1);
    for (const double end : {0.0, 1.0}) {
        check_same([&](Real w) { return normals(w).logpdf(tensor({1})); },
                   [](Real w) {
                       return log(w * exp(Normal{0, 1}.logpdf(1)) + (1 - w) * exp(Normal{3, 1}.logpdf(1)));
                   },
                   end);
        const Scalar log_cdf = [](Real w) { return log(w * Normal{0, 1}.cdf(1) + (1 - w) * Normal{3, 1}.cdf(1)); };
        check_same([&](Real w) { return normals(w).log_cdf(1); }, log_cdf, end);
    }

    const auto by_rate = [](Real rate) { return Mixture{tensor({0.25, 0.75}), Poisson{stack({rate, Real(2)})}}; };
    check_edge(0, 2, by_rate, [](Real r, int k) { return 0.25 * poisson_chance(r, k) + 0.75 * poisson_chance(2, k); });
    const auto by_both = [](Real p) { return Mixture{stack({1 - p, p}), Binomial{3, stack({p, Real(0.5)})}}; };
    for (const double end : {0.0, 1.0}) {
        check_edge(end, 2, by_both,
                   [](Real p, int k) { return (1 - p) * binomial_chance(p, k) + p * binomial_chance(0.5, k); });
    }
    const auto many = [&](Real rate) { return by_rate(rate).logpdf(tensor({1, 0, 2, 1})); };
    const auto each = [&](Real rate) { return 2 * by_rate(rate).logpdf(1) + by_rate(rate).logpdf(tensor({0, 2})); };
    check_same(many, each, 0);
    const Mixture unbounded{tensor({0, 1}), Gamma{{.shape = tensor({0.5, 1.0}), .rate = 1}}};
    check_close(unbounded.logpdf(0), 0);
}

TEST_CASE("Truncated counts keep their derivatives at the ends of a parameter's range") {
    const auto most = [](Real p) { return Truncated{Binomial{3, p}, {.lower = 2, .upper = 3}}; };
    check_edge(1, 2, most, [](Real p, int k) {
        return k < 2 ? 0 : binomial_chance(p, k) / (binomial_chance(p, 2) + binomial_chance(p, 3));
    });
    const auto few = [](Real rate) { return Truncated{Poisson{rate}, {.lower = 0, .upper = 1}}; };
    check_edge(0, 0, few, [](Real rate, int) { return 1 / (1 + rate); });
}

TEST_CASE("entropy rises infinitely steeply from a probability of zero, unless the class is masked") {
    const Tensor edge = tensor({0.0, 0.5, 0.5}, f64), even = full({3}, 1.0 / 3, f64);
    CHECK(gradient([](const Tensor& p) { return entropy(Categorical{p}); }, edge)[0] == inf);
    CHECK(gradient([&](const Tensor& p) { return kl_divergence(Categorical{p}, Categorical{even}); }, edge)[0] == -inf);
    const Tensor masked = tensor({-inf, 0.0, 1.0}, f64);
    check_close(gradient([](const Tensor& l) { return entropy(Categorical{softmax(l)}); }, masked),
                gradient([](const Tensor& l) { return entropy(Categorical{{.logits = l}}); }, masked));
}

TEST_CASE("slopes in a probability stay finite where it is subnormal") {
    const double tiny = GENERATE(5e-324, 1e-310, 3e-308, 1e-300);
    const auto chances = [](Real p) { return stack({p, 1 - p}); };
    const auto mixture = [&](Real w) { return Mixture{chances(w), Normal{tensor({0, 3}), 1}}.logpdf(1); };
    check_close(gradient(mixture, tiny), std::exp(1.5) - 1);
    check_close(gradient([&](Real p) { return entropy(Categorical{chances(p)}); }, tiny), -std::log(tiny));
    const Categorical other{tensor({0.2, 0.8}, f64)};
    check_close(gradient([&](Real p) { return kl_divergence(Categorical{chances(p)}, other); }, tiny),
                std::log(tiny) + std::log(4.0));
}

TEST_CASE("draws hold at subnormal and at vast shapes") {
    Rng rng(1);
    const auto check_share = [](const Tensor& draws, double chance) {
        CHECK(all_true(isfinite(draws)));
        check_fit(draws, Numbers{0.5}, {1 - chance});
    };
    for (const double tiny : {5e-324, 1e-309, 3e-308, 1e-250}) {
        check_share(Beta{tiny, 3 * tiny}.sample({2000}, rng), 0.25);
        check_share(slice(Dirichlet{tiny * tensor({1, 2, 1}, f64)}.sample({2000, 3}, rng), 1, 0, 1), 0.25);
        check_share(StudentT{tiny, 0, 1}.sample({2000}, rng), 0.5);
        CHECK(max(Gamma{{.shape = tiny, .rate = tiny}}.sample({100}, rng)) < 1e-300);
        CHECK(isfinite(Lkj{3, tiny}.logpdf(Lkj{3, tiny}.sample(rng))));
        CHECK(all_true(NegativeBinomial{{.mean = 1, .concentration = tiny}}.sample({100}, rng) == 0));
    }
    const auto check_spread = [](const Tensor& draws, double centre, double deviation) {
        check_fit((draws - centre) / deviation, Numbers{-1, 0, 1}, {0.158655, 0.341345, 0.341345});
    };
    check_spread(Gamma{{.shape = 1e28, .rate = 1e28}}.sample({2000}, rng), 1, 1e-14);
    check_spread(InverseGamma{{.shape = 1e28, .scale = 1e28}}.sample({2000}, rng), 1, 1e-14);
    check_spread(Beta{5e27, 5e27}.sample({2000}, rng), 0.5, 0.5e-14);
    check_spread(slice(Dirichlet{full({2}, 5e27, f64)}.sample({2000, 2}, rng), 1, 0, 1), 0.5, 0.5e-14);
}

TEST_CASE("parameters that would give a wrong number are refused") {
    CHECK_THROWS_WITH(Normal(0, 1e-310), "Normal: expected scale to be at least 2.3e-308, got 1e-310");
    const auto waiting = [](const auto& scale) { return Exponential{{.scale = scale}}.logpdf(1); };
    check_close(waiting(1e200), -std::log(1e200));
    CHECK_THROWS_WITH(gradient(waiting, 1e200), ContainsSubstring("give .rate instead"));
    CHECK_THROWS_WITH(gradient(waiting, full({2}, 1e-200, f64)), ContainsSubstring("give .rate instead"));
    CHECK_THROWS_WITH(MvNormal(0, {.cholesky = triu(ones({3, 3}))}), ContainsSubstring("transpose it"));
}

TEST_CASE("tails keep their derivatives as a shape vanishes") {
    // The upper tails tend to the shape times E1(x), and times -log(x) - (1 - x).
    const double exponential_integral = 0.5597735947761608, beta_integral = -std::log(0.1) - 0.9;
    const auto gamma = [](Real a, Real x) { return Gamma{{.shape = a, .rate = 1}}.log_ccdf(x); };
    const auto beta = [](Real a, Real x) { return Beta{a, 2}.log_ccdf(x); };
    const auto mirrored = [](Real b, Real x) { return Beta{2, b}.log_cdf(1 - x); };
    const auto check_limit = [](const auto& tail, double shape, double x, double integral, double height) {
        const auto [in_shape, in_x] = gradient(tail, shape, x);
        check_close(tail(shape, x), std::log(shape * integral));
        check_close(shape * in_shape, 1);
        check_close(in_x, -height / integral);
    };
    for (const double shape : {1e-14, 1e-100}) {
        check_limit(gamma, shape, 0.5, exponential_integral, 2 * std::exp(-0.5));
        check_limit(beta, shape, 0.1, beta_integral, 9);
        check_limit(mirrored, shape, 0.1, beta_integral, 9);
    }
    // The series meet the continued fractions at 0.001.
    const auto all = [](const Tensor& v) {
        return Gamma{{.shape = v[0], .rate = v[1]}}.log_ccdf(v[2]) + Beta{v[0], v[1]}.log_ccdf(v[2]);
    };
    const Tensor above = tensor({1e-3, 0.3, 0.4}, f64), below = tensor({std::nextafter(1e-3, 0.0), 0.3, 0.4}, f64);
    check_close(all(below), value(all(above)));
    check_close(gradient(all, below) / gradient(all, above), ones({3}, f64), 1e-10);
}
