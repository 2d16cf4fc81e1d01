// Truncations that are narrow or far in a tail, against the uniform and exponential distributions that they approach.

#include "prob/fixture.hpp"

using namespace ebb;

TEST_CASE("a narrow truncation is uniform") {
    const auto check_uniform = [](const auto& whole, double low, double high) {
        const Truncated cut{whole, {.lower = low, .upper = high}};
        const auto at = [&](double share) { return std::lerp(low, high, share); };
        check_close(cut.logpdf(at(0.5)), -std::log(high - low), 1e-10);
        check_close(cut.cdf(at(0.25)), 0.25, 1e-10);
        check_close(cut.log_ccdf(tensor({low, at(0.25)}, f64)), tensor({0.0, std::log(0.75)}, f64), 1e-10);
        Rng rng(1);
        check_fit(cut.sample({300}, rng), Numbers{at(0.25), at(0.5)}, {0.25, 0.25});
    };
    check_uniform(Normal{0, 1e14}, 1, 2);
    check_uniform(Normal{0, 1}, -1e-200, 1e-200);
    check_uniform(Normal{0, 1}, 3, 3 + 0x1p-40);
    check_uniform(Cauchy{1e20, 1e20}, -1, 3);
    check_uniform(Laplace{0, 1e30}, -1, 3);
}

TEST_CASE("bounds may hold almost nothing of a density that varies between them") {
    // This one is in proportion to 1 / (x (1 - x)).
    const Truncated flat_logit{Beta{1e-14, 1e-14}, {.lower = 1e-6, .upper = 0.5}};
    check_close(flat_logit.logpdf(0.2), -std::log(0.16 * std::log(1e6 - 1)), 1e-10);

    const Mixture apart{tensor({0.5, 0.5}), Normal{tensor({-20, 20}), 1}};
    check_close(Truncated{apart, {.lower = -5, .upper = 5}}.logpdf(5),
                value(Normal{0, 1}.logpdf(15) - Normal{0, 1}.log_ccdf(15)) - std::log(2.0), 1e-10);

    const auto each = [](const Tensor& x, const Tensor& m, const Tensor& low) {
        const Mixture pair{tensor({0.5, 0.5}), Normal{m + tensor({-10, 10}, m.dtype()), 1}};
        const Truncated cut{pair, {.lower = low - 2, .upper = 2}};
        return cut.pointwise_logpdf(x) + cut.log_cdf(x);
    };
    check_op(each, {{2, 2}, {}, {2}}, {.low = -0.5, .high = 0.5});

    const Truncated counts{NegativeBinomial{{.mean = 1e15, .concentration = 1}}, {.lower = 1e15, .upper = 1e15 + 3}};
    check_close(counts.logpdf(1e15 + 1), -std::log(4.0), 1e-10);
    const Truncated rare{Categorical{tensor({0.5, 1e-20, 3e-20, 0.5}, f64)}, {.lower = 1, .upper = 2}};
    check_close(rare.cdf(tensor({0, 1, 2}, f64)), tensor({0.0, 0.25, 1.0}, f64), 1e-10);

    check_close(Truncated{Normal{0, 1}, {.lower = 0}}.log_cdf(1e-30), std::log(2e-30) - 0.9189385332046728);
}

TEST_CASE("a truncation far in a tail is exponential") {
    // The bound is 0, and `rate` is negative for an upper one.
    const auto check_exponential = [](const auto& cut, double rate) {
        check_close(cut.logpdf(1 / rate), std::log(std::abs(rate)) - 1, 1e-10);
        check_close(rate > 0 ? cut.log_ccdf(2 / rate) : cut.log_cdf(2 / rate), -2, 1e-10);
        check_close(rate > 0 ? cut.cdf(0.1 / rate) : 1 - cut.cdf(0.1 / rate), -std::expm1(-0.1), 1e-10);
        CHECK(cut.cdf(tensor({-inf, inf}, f64)).to_vector() == Numbers{0, 1});
        CHECK((cut.logpdf(-1 / rate) == -inf && isnan(cut.logpdf(not_a_number)) && isnan(cut.cdf(not_a_number))));
        Rng rng(1);
        check_fit(rate * cut.sample({1000}, rng), Numbers{std::log(2.0), std::log(4.0)}, {0.5, 0.25});
    };
    check_exponential(Truncated{Normal{-1e9, 1}, {.lower = 0}}, 1e9);
    check_exponential(Truncated{Normal{1e100, 1}, {.lower = -1, .upper = 0}}, -1e100);
    check_exponential(Truncated{Laplace{-1e20, 2}, {.lower = 0}}, 0.5);
    check_exponential(Truncated{Logistic{1e20, 1}, {.upper = 0}}, -1);
    check_exponential(Truncated{Gumbel{40, 1}, {.upper = 0}}, -std::exp(40.0));

    const Truncated both{Normal{-1e9, 1}, {.lower = 0, .upper = 1e-9}};
    check_close(both.logpdf(0), std::log(1e9 / -std::expm1(-1.0)), 1e-10);
    check_close(Truncated{Gamma{{.shape = 2, .rate = 0.3}}, {.lower = 1e15}}.logpdf(1e15 + 1), std::log(0.3) - 0.3,
                1e-10);
    CHECK_THROWS_WITH((Truncated{Poisson{1e15}, {.upper = 3}}), ContainsSubstring("this far in the tail"));
}

TEST_CASE("a far truncation has its derivatives, and shares a batch with near ones") {
    // The log-density is log(rate) - rate (x - low), where the rate is (low - mean) / scale^2.
    const auto density = [](const Tensor& v) {
        return Truncated{Normal{1e9 * v[0], v[1]}, {.lower = 1e-9 * v[2]}}.logpdf(1e-9 * v[3]);
    };
    const auto limit = [](const Tensor& v) { return log(-v[0] / square(v[1])) + v[0] / square(v[1]) * (v[3] - v[2]); };
    const Tensor at = tensor({-1.0, 1.5, 0.5, 2.0}, f64);
    check_close(gradient(density, at), gradient(limit, at), 1e-9);
    check_close(hessian(density, at), hessian(limit, at), 1e-9);

    const auto batch = [](const Tensor& means) { return Truncated{Normal{means, 1}, {.lower = 0}}; };
    const Tensor means = tensor({-1e9, 1.0}, f64), x = tensor({1e-9, 0.5}, f64);
    const auto near = [](Real mean) { return Truncated{Normal{mean, 1}, {.lower = 0}}.logpdf(0.5); };
    check_close(batch(means).pointwise_logpdf(x), tensor({std::log(1e9) - 1, near(1)}, f64), 1e-10);
    check_close(gradient([&](const Tensor& m) { return batch(m).logpdf(x); }, means),
                tensor({0.0, gradient(near, 1.0)}, f64), 1e-10);
    Rng rng(1);
    const Tensor centres = mean(batch(means).sample({400, 2}, rng), 0);
    CHECK((abs(1e9 * centres[0] - 1) < 0.2 && abs(centres[1] - 1.2876) < 0.2));

    // The two ways of working meet 1,414 deviations out.
    for (const double z : {1400.0, 1430.0}) {
        check_close(Truncated{Normal{-z, 1}, {.lower = 0}}.logpdf(0), std::log(z + 1 / z), 1e-10);
    }
}
