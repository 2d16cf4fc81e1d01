#include "fixture.hpp"

using namespace ebb;

namespace {

/// One of each kind of support, with a shape for it.
std::vector<std::pair<Support, Shape>> supports() {
    return {{Support{}, {3}},
            {Support::positive(), {2, 2}},
            {Support::below(-1), {2}},
            {Support::interval(tensor({-1, 2}, f64), 5), {3, 2}},
            {Support::ordered(), {2, 3}},
            {Support::ordered(), {1}},
            {Support::positive_ordered(), {4}},
            {Support::simplex(), {4}},
            {Support::simplex(), {2, 3}},
            {Support::cholesky_factor(), {3, 3}},
            {Support::cholesky_correlation(), {4, 4}},
            {Support::covariance(), {3, 3}},
            {Support::correlation(), {4, 4}}};
}

/// The elements of `x` that determine the rest.
Tensor coordinates(const Support& support, const Tensor& x) {
    using Kind = Support::Kind;
    if (support.kind == Kind::simplex) return reshape(slice(x, -1, 0, x.shape(-1) - 1), {-1});
    if (support.kind < Kind::cholesky_factor) return reshape(x, {-1});
    const bool diagonal = support.kind == Kind::cholesky_factor || support.kind == Kind::covariance;
    std::vector<Real> kept;
    for (Index i = 0; i < x.shape(0); ++i) {
        for (Index j = 0; j < (diagonal ? i + 1 : i); ++j) kept.push_back(x(i, j));
    }
    return stack(kept);
}

Tensor repeated(int count, const std::function<Tensor()>& draw) {
    std::vector<Tensor> draws;
    while (std::ssize(draws) < count) draws.push_back(draw());
    return stack(draws);
}

Tensor element(const Tensor& matrices, Index i, Index j) { return slice(slice(matrices, 1, i, i + 1), 2, j, j + 1); }

}  // namespace

TEST_CASE("each link lands in its support, inverts, and has the log-Jacobian of finite differences") {
    Rng rng(1);
    for (const auto& entry : supports()) {
        const Support& support = entry.first;
        const Shape& shape = entry.second;
        INFO(fmt::format("kind {}, shape {}", static_cast<int>(support.kind), shape));
        const Index n = support.free_size(shape);
        const Tensor free = randn({n}, f64, rng);
        const Constrained<Tensor> x = constrain(support, free, shape);
        REQUIRE(x.value.shape() == shape);
        CHECK(support.contains(x.value));
        check_close(unconstrain(support, x.value), free, 1e-10);

        std::vector<Tensor> slopes;
        const auto at = [&](const Tensor& u) { return coordinates(support, constrain(support, u, shape).value); };
        for (Index i = 0; i < n; ++i) {
            const Tensor step = 1e-5 * row(eye(n, f64), i);
            slopes.push_back((at(free + step) - at(free - step)) / 2e-5);
        }
        check_close(x.log_jacobian, value(slogdet(stack(slopes)).log_abs), 1e-7);
        check_op(
            [&](const Tensor& u) {
                const Constrained<Tensor> y = constrain(support, u, shape);
                return cast(y.value + y.log_jacobian, u.dtype());
            },
            {{n}}, {.low = -1, .high = 1});
    }
}

TEST_CASE("a link stays exact where its value rounds onto a bound") {
    const Constrained<Real> above = constrain(Support::above(8), -40);
    CHECK((above.value == 8 && above.log_jacobian == -40));
    for (const double u : {-800.0, -40.0, 40.0, 800.0}) {
        const Constrained<Real> x = constrain(Support::interval(0.1, 0.3), u);
        CHECK((x.value >= 0.1 && x.value <= 0.3));
        check_close(x.log_jacobian, std::log(0.2) - std::abs(u));
    }
    check_close(constrain(Support::simplex(), tensor({-900}, f64), {2}).log_jacobian, -900);
    check_close(constrain(Support::correlation(), tensor({900}, f64), {2, 2}).log_jacobian, std::log(4.0) - 1800);
    check_close(constrain(Support::simplex(), zeros({3}, f64), {4}).value, full({4}, 0.25, f64));
    check_close(constrain(Support::simplex(), zeros({0}, f64), {1}).value, ones({1}, f64));
    check_close(constrain(Support::correlation(), zeros({0}, f64), {1, 1}).value, eye(1, f64));
}

TEST_CASE("an interval is differentiable in its bounds") {
    check_op(
        [](const Tensor& v) {
            const Constrained<Real> x = constrain(Support::interval(v[0] - 5, v[1]), v[2]);
            return x.value * x.log_jacobian;
        },
        {{3}});
}

TEST_CASE("supports refuse what is not theirs") {
    CHECK_FALSE(Support::ordered().contains(tensor({1, 0})));
    CHECK_FALSE(Support::simplex().contains(tensor({0.5, 0.6})));
    CHECK_FALSE(Support::cholesky_factor().contains(ones({2, 2})));
    CHECK_FALSE(Support::cholesky_correlation().contains(2 * eye(2)));
    CHECK_FALSE(Support::covariance().contains(tensor({1, 2, 2, 1}, {2, 2})));
    CHECK_FALSE(Support::correlation().contains(2 * eye(2)));
    CHECK_THROWS_AS(unconstrain(Support::positive(), zeros({1})), InvalidParameter);
    CHECK_THROWS_WITH(Support::interval(1, 1), ContainsSubstring("lower < upper"));
    CHECK_THROWS_WITH(Support::covariance().free_size({2, 3}), ContainsSubstring("[2, 3]"));
    CHECK_THROWS_WITH(constrain(Support::simplex(), zeros({3}), {3}), ContainsSubstring("expected 2 numbers"));
}

TEST_CASE("multivariate log-densities match SciPy and PyTorch") {
    for (const auto& line : fixture_lines("densities.txt", "MvNormal")) {
        const Tensor x = tensor(line[0], {3, 4}, f64), mean = tensor(line[1], f64), s = tensor(line[2], {4, 4}, f64);
        for (const MvNormal& one : {MvNormal{mean, {.covariance = s}}, MvNormal{mean, {.precision = inverse(s)}},
                                    MvNormal{mean, {.cholesky = cholesky(s)}}}) {
            check_close(one.logpdf(x), line[3][0]);
            check_close(one.logpdf(row(x, 0)) + one.logpdf(row(x, 1)) + one.logpdf(row(x, 2)), line[3][0]);
            CHECK(one.logpdf(tensor({inf, 0.0, inf, 0.0})) == -inf);
            CHECK(one.logpdf(zeros({0, 4})) == 0);
        }
        check_close(MvNormal{mean, {.scale = sqrt(diag(s))}}.logpdf(x),
                    value(MvNormal{mean, {.covariance = diag(diag(s))}}.logpdf(x)));
    }
    for (const auto& line : fixture_lines("densities.txt", "Dirichlet")) {
        check_close(Dirichlet{tensor(line[1], f64)}.logpdf(tensor(line[0], f64)), line[2][0]);
    }
    for (const auto& line : fixture_lines("densities.txt", "Wishart")) {
        const Wishart wishart{{.df = line[1][0], .scale = tensor(line[2], {4, 4}, f64)}};
        check_close(wishart.logpdf(tensor(line[0], {4, 4}, f64)), line[3][0]);
    }
    for (const auto& line : fixture_lines("densities.txt", "LkjCholesky")) {
        const Tensor factor = tensor(line[0], {4, 4}, f64);
        check_close(LkjCholesky{4, line[1][0]}.logpdf(factor), line[2][0]);
        // Both are one distribution of the unconstrained numbers.
        const Tensor free = unconstrain(LkjCholesky::support(), factor);
        const Constrained<Tensor> matrix = constrain(Lkj::support(), free, {4, 4});
        check_close(Lkj{4, line[1][0]}.logpdf(matrix.value) + matrix.log_jacobian,
                    line[2][0] + value(constrain(LkjCholesky::support(), free, {4, 4}).log_jacobian));
    }
}

TEST_CASE("multivariate gradients pass the check") {
    using T = const Tensor&;
    const testing::CheckOptions positive{.low = 0.5, .high = 2};
    for (const Shape& values : {Shape{3}, Shape{2, 2, 3}}) {
        check_op(
            [](T x, T m, T a) {
                return MvNormal{m, {.covariance = covariance_from(a)}}.logpdf(x);
            },
            {values, {3}, {3, 3}});
        check_op(
            [](T x, T m, T a) {
                return MvNormal{m[0], {.precision = covariance_from(a)}}.logpdf(x);
            },
            {values, {1}, {3, 3}});
        check_op(
            [](T x, T m, T l) {
                return MvNormal{m, {.cholesky = l}}.logpdf(x);
            },
            {values, {2, 3}, {3, 3}}, positive);
        check_op([](T x, T s) { return MvNormal{0, {.scale = s}}.logpdf(x); }, {values, {3}}, positive);
        check_op([](T x, T a) { return Dirichlet{a}.logpdf(softmax(x)); }, {values, {2, 3}}, positive);
    }
    check_op([](T x, T df,
                T s) { return Wishart{{.df = 5 + df[0], .scale = covariance_from(s)}}.logpdf(covariance_from(x)); },
             {{3, 3}, {1}, {3, 3}});
    check_op(
        [](T u, T eta) {
            return Lkj{3, eta[0]}.logpdf(constrain(Lkj::support(), u, {3, 3}).value);
        },
        {{3}, {1}}, positive);
    check_op(
        [](T u, T eta) {
            return LkjCholesky{3, eta[0]}.logpdf(constrain(LkjCholesky::support(), u, {3, 3}).value);
        },
        {{3}, {1}}, positive);
}

TEST_CASE("multivariate draws have the marginals that theory gives") {
    Rng rng(4);
    constexpr int count = 6000;
    const Tensor s = covariance_from(randn({5, 5}, f64, rng)), mean = randn({5}, f64, rng), v = randn({5}, f64, rng);
    const double spread = value(dot(v, matmul(s, v)));
    for (const MvNormal& one : {MvNormal{mean, {.covariance = s}}, MvNormal{mean, {.precision = inverse(s)}},
                                MvNormal{mean, {.cholesky = cholesky(s) + triu(s, 1)}}}) {
        const Tensor deviations = one.sample({count, 5}, rng) - mean;
        check_fit(matmul(deviations, v) / std::sqrt(spread), "Normal", {0, 1});
        check_fit(sum(matmul(deviations, inverse(s)) * deviations, 1), "ChiSquared", {5});
    }
    check_fit(MvNormal{0.5, {.scale = tensor({2, 2})}}.sample({count, 2}, rng), "Normal", {0.5, 2});
    check_fit(slice(Dirichlet{tensor({0.5, 2.5, 1.0})}.sample({count, 3}, rng), 1, 1, 2), "Beta", {2.5, 1.5});

    const Wishart wishart{{.df = 5, .scale = s}};
    const Tensor matrices = repeated(count, [&] { return wishart.sample(rng); });
    check_fit(matmul(matmul(matrices, v), v) / spread, "ChiSquared", {5});

    // Any correlation r has r sqrt(df / (1 - r^2)) ~ StudentT(df), for df = 2 concentration + n - 2.
    const Tensor correlations = repeated(count, [&] { return Lkj{4, 0.5}.sample(rng); });
    for (const Tensor& r : {element(correlations, 1, 0), element(correlations, 3, 2)}) {
        check_fit(0.5 + 2 * r * sqrt(3 / (1 - r * r)), "StudentT", {3, 0.5, 2});
    }
}

TEST_CASE("multivariate distributions refuse bad parameters, and give -inf off their supports") {
    const Tensor indefinite = tensor({1, 2, 2, 1}, {2, 2}), lopsided = tensor({1.0, 0.0, 0.5, 1.0}, {2, 2});
    CHECK_THROWS_WITH(MvNormal(0, {.covariance = indefinite}),
                      StartsWith("MvNormal: expected covariance to be positive"));
    CHECK_THROWS_WITH(MvNormal(0, {.precision = lopsided}), StartsWith("MvNormal: expected precision to be symmetric"));
    CHECK_THROWS_AS(MvNormal(0, {.cholesky = -eye(2)}), InvalidParameter);
    CHECK_THROWS_WITH(MvNormal(0, {}), ContainsSubstring("exactly one"));
    CHECK_THROWS_WITH(MvNormal(zeros({3}), {.cholesky = eye(2)}), ContainsSubstring("[..., 2], got [3]"));
    CHECK_THROWS_WITH(MvNormal(0, {.cholesky = eye(2)}).logpdf(zeros({2, 1})), ContainsSubstring("[2, 1]"));
    CHECK_THROWS_WITH(Dirichlet(tensor({1, -3})), ContainsSubstring("Dirichlet") && ContainsSubstring("-3"));
    CHECK_THROWS_WITH(Wishart({.df = 1, .scale = eye(2)}), "Wishart: expected df to be finite and above 1, got 1");
    CHECK_THROWS_AS(Lkj(3, 0), InvalidParameter);

    CHECK(Dirichlet{ones({2})}.logpdf(tensor({0.5, 0.6})) == -inf);
    CHECK(Wishart{{.df = 3, .scale = eye(2)}}.logpdf(indefinite) == -inf);
    CHECK(Lkj{2, 1}.logpdf(2 * eye(2)) == -inf);
    CHECK(LkjCholesky{2, 1}.logpdf(lopsided) == -inf);
}
