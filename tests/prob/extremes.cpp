// Distributions at very large and very small parameters, against mpmath.

#include <fmt/ranges.h>

#include <set>

#include "subjects.hpp"

namespace {

using Reals = std::vector<Real>;
using Line = std::vector<Numbers>;

/// A partial passes through zero, so its error counts against 1 / operand too: the slope in the operand's logarithm.
void check_partials(const Numbers& got, const Line& line) {
    for (std::size_t k = 0; k < got.size(); ++k) {
        const double expected = line[2][k], operand = line[0][k];
        INFO(fmt::format("partial {}: got {}, expected {}", k, got[k], expected));
        const double unit = std::max(std::abs(expected), 1 / std::abs(operand != 0 ? operand : line[0].back()));
        CHECK((got[k] == expected || std::abs(got[k] - expected) <= 1e-10 * unit));
    }
}

/// The value and the partials, and the value under a nested gradient.
void check_line(const std::function<Real(const Reals&)>& f, const Line& line) {
    const auto [density, partials] = value_and_gradient(f, line[0]);
    check_close(density, line[1][0], 1e-10);
    check_partials(partials, line);
    gradient([&](Real) { return check_close(pullback(f, line[0]).first, line[1][0], 1e-10), 0; }, 0.0);
}

Tensor matrix(const Reals& elements, Index n) { return reshape(stack(std::span(elements), f64), {n, n}); }

/// Against the normal limit, whose skew 20,000 draws cannot see.
void check_bell(const Tensor& draws, double mean, double deviation) {
    check_fit((cast(draws, f64) - mean) / deviation, Numbers{-1, 0, 1}, {0.158655, 0.341345, 0.341345});
}

}  // namespace

TEST_CASE("extreme log-densities and their partials match mpmath on every path") {
    for (const Subject& one : everything()) {
        for (const Line& line : fixture_lines("extremes.txt", one.name)) {
            INFO(fmt::format("{} at {}", one.name, fmt::join(line[0], " ")));
            check_line([&](const Reals& at) { return one.scalar({at.begin() + 1, at.end()}, at[0]); }, line);
            for (const bool batch : {false, true}) {
                const auto on_tensors = [&](const Reals& at) {
                    Arguments parameters;
                    for (std::size_t k = 1; k < at.size(); ++k) {
                        parameters.push_back(batch ? Argument(full({2}, at[k], f64)) : at[k]);
                    }
                    return mean(one.pointwise(parameters, full({2}, at[0], f64)));
                };
                check_line(on_tensors, line);
            }
        }
    }
}

TEST_CASE("extreme log-densities of vectors and matrices match mpmath") {
    const std::map<std::string, std::function<Real(const Reals&)>> joint{
        {"Dirichlet",
         [](const Reals& at) {
             return Dirichlet{stack(std::span(at).last(3), f64)}.logpdf(stack(std::span(at).first(3), f64));
         }},
        {"Wishart",
         [](const Reals& at) {
             return Wishart{{.df = at[3], .scale = at[4] * eye(2, f64)}}.logpdf(
                 matrix({at[0], at[1], at[1], at[2]}, 2));
         }},
        {"Lkj",
         [](const Reals& at) {
             return Lkj{3, at[1]}.logpdf(eye(3, f64) + at[0] * (1 - eye(3, f64)));
         }},
        {"MvNormal",
         [](const Reals& at) {
             return MvNormal{0, {.covariance = at[2] * (eye(2, f64) + 1)}}.logpdf(stack(std::span(at).first(2), f64));
         }},
    };
    for (const auto& [name, f] : joint) {
        for (const Line& line : fixture_lines("extremes.txt", name)) {
            INFO(fmt::format("{} at {}", name, fmt::join(line[0], " ")));
            check_line(f, line);
        }
    }
    check_close(LkjCholesky{2, 1e15}.logpdf(eye(2, f64)), 0.5 * std::log(1e15 / std::numbers::pi));
}

TEST_CASE("extreme and ordinary elements mix, and edges keep their limits") {
    const Tensor counts = tensor({3.0, 1e15, 0.0, 1e15 + 0.5, inf}, f64);
    const Numbers each = Poisson{tensor({2.0, 1e15, 1e15, 1e15, 1e15}, f64)}.pointwise_logpdf(counts).to_vector();
    check_close(each[0], value(Poisson{2}.logpdf(3)));
    check_close(each[1], -18.188326730660015);
    CHECK((each[2] == -1e15 && each[3] == -inf && each[4] == -inf));
    check_close(Beta{1, 1e15}.logpdf(zeros({1})), std::log(1e15));
    check_close(Dirichlet{tensor({1.0, 1e15}, f64)}.logpdf(tensor({0, 1})), std::log(1e15));
    CHECK(Gamma{{.shape = 1e15, .rate = 1}}.logpdf(0) == -inf);
    CHECK(Binomial{1e15, 0.0}.logpdf(0) == 0);
    CHECK(Binomial{1e15, 1.0}.logpdf(5) == -inf);
    CHECK(Binomial{1e15, {.logits = inf}}.logpdf(5) == -inf);
    CHECK(Poisson{0}.logpdf(1e15) == -inf);
    CHECK(Poisson{{.log_rate = 800}}.logpdf(1e15) == -inf);
    CHECK(isnan(StudentT{1e15, 0, 1}.logpdf(not_a_number)));
}

TEST_CASE("second derivatives hold at extreme parameters") {
    static constexpr double n = 1e15;
    check_close(n * hessian([](Real rate) { return Poisson{rate}.logpdf(n); }, n), -1);
    check_close(hessian([](Real x) { return Gamma{{.shape = n, .rate = n}}.logpdf(x); }, 1.0), 1 - n);
    check_close(hessian([](Real p) { return Binomial{n, p}.logpdf(n / 2); }, 0.5), -4 * n);
    check_close(hessian([](Real x) { return StudentT{n, 0, 2}.logpdf(x); }, 0.0), -0.25);
}

TEST_CASE("diffuse draws fit mpmath's chances, and all have a density") {
    Rng rng(1);
    for (const Subject& one : continuous()) {
        const std::set<std::string> diffuse{"Gamma",  "ChiSquared", "InverseGamma", "Beta",  "Weibull",
                                            "Pareto", "LogNormal",  "StudentT",     "Cauchy"};
        if (!diffuse.contains(one.name)) continue;
        for (const Line& line : fixture_lines("extremes.txt", one.name + ".bins")) {
            INFO(one.name);
            const Arguments parameters(line[0].begin(), line[0].end());
            const Tensor draws = one.draws(parameters, {20000}, rng);
            check_fit(draws, line[1], line[2]);
            CHECK(isfinite(one.summed(parameters, draws)));
        }
    }
    const auto has_density = [&](const auto& distribution) {
        Real total = 0;
        for (int draw = 0; draw < 200; ++draw) total += distribution.logpdf(distribution.sample(rng));
        return isfinite(total);
    };
    for (const double small : {1e-3, 1e-300}) {
        CHECK(has_density(Gamma{{.shape = small, .rate = small}}));
        CHECK(has_density(Beta{small, small}));
        CHECK(has_density(StudentT{small, 0, 1}));
        CHECK(has_density(Dirichlet{full({3}, small, f64)}));
        CHECK(has_density(Wishart{{.df = small, .scale = 1e-20 * eye(1, f64)}}));
        CHECK(has_density(LkjCholesky{4, small}));
        CHECK(has_density(Lkj{4, small}));
    }
    CHECK(has_density(Wishart{{.df = 2.001, .scale = eye(3, f64) + 1}}));
}

TEST_CASE("concentrated draws have their means and deviations") {
    Rng rng(2);
    constexpr double n = 1e15;
    const double root = std::sqrt(n);
    const Shape many{20000};
    check_bell(Poisson{n}.sample(many, rng), n, root);
    check_bell(Binomial{n, 0.8}.sample(many, rng), 0.8 * n, 0.4 * root);
    check_bell(Gamma{{.shape = n, .rate = n}}.sample(many, rng), 1, 1 / root);
    check_bell(Gamma{{.shape = 1e20, .rate = 1}}.sample(many, rng), 1e20, 1e10);
    check_bell(InverseGamma{{.shape = n, .scale = n}}.sample(many, rng), 1, 1 / root);
    check_bell(Beta{n, n}.sample(many, rng), 0.5, 1 / std::sqrt(8 * n));
    check_bell(StudentT{1e300, 0, 1}.sample(many, rng), 0, 1);
    check_bell(slice(Dirichlet{full({2}, n, f64)}.sample({20000, 2}, rng), 1, 0, 1), 0.5, 1 / std::sqrt(8 * n));

    // Rare failures among many trials are Poisson, here with the mean 1.
    const Numbers few{0, 1, 2}, rare{std::exp(-1), std::exp(-1), std::exp(-1) / 2};
    check_fit(0x1p50 - cast(Binomial{0x1p50, 1 - 0x1p-50}.sample(many, rng), f64), few, rare);
    check_fit(7e15 - cast(Binomial{7e15, {.logits = std::log(7e15)}}.sample(many, rng), f64), few, rare);
}
