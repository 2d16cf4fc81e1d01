// Which shapes of values and parameters go together.

#include "prob/fixture.hpp"

using namespace ebb;

TEST_CASE("a column is never crossed with a vector of its length") {
    const Tensor column = full({3, 1}, 0.5), vector = ones({3});
    const auto refused = [](const std::string& owner) {
        return StartsWith(owner + ": expected shapes that match element by element");
    };
    const auto check_refuses = [&](const std::string& owner, const auto& distribution, const Tensor& x) {
        CHECK_THROWS_WITH(distribution.logpdf(x), refused(owner));
        CHECK_THROWS_WITH(distribution.pointwise_logpdf(x), refused(owner));
        if constexpr (requires { distribution.cdf(x); }) {
            CHECK_THROWS_WITH(distribution.cdf(x), refused(owner));
            CHECK_THROWS_WITH(distribution.log_ccdf(x), refused(owner));
        }
    };
    check_refuses("Normal", Normal{column, 1}, vector);
    check_refuses("Normal", Normal{vector, 1}, column);
    check_refuses("Normal", Normal{column, vector}, vector);
    check_refuses("Normal", Normal{zeros({5, 3, 1}), 1}, vector);
    check_refuses("Bernoulli", Bernoulli{{.logits = column}}, vector);
    check_refuses("Categorical", Categorical{{.logits = zeros({3, 4})}}, ones({3, 1}));
    check_refuses("OrderedLogistic", OrderedLogistic{column, tensor({0, 1})}, vector);
    check_refuses("Truncated", Truncated{Normal{column, 1}, {.lower = 0}}, vector);
    check_refuses("Mixture", Mixture{tensor({0.5, 0.5}), Normal{zeros({3, 2}), 1}}, column);
    check_refuses("Multinomial", Multinomial{2, {.logits = zeros({3, 1, 2})}}, ones({3, 2}));
    check_refuses("MvNormal", MvNormal{zeros({3, 1, 2}), {.covariance = eye(2)}}, ones({3, 2}));
    CHECK_THROWS_WITH(Dirichlet{ones({3, 1, 2})}.logpdf(full({3, 2}, 0.5)), refused("Dirichlet"));
    CHECK_THROWS_WITH(kl_divergence(Normal{column, 1}, Normal{vector, 1}), refused("kl_divergence"));
}

TEST_CASE("broadcasting that has one reading goes through") {
    const auto shape_of = [](const Shape& mean, const Shape& scale, const Shape& x) {
        return Normal{zeros(mean), ones(scale)}.pointwise_logpdf(zeros(x)).shape();
    };
    CHECK(shape_of({3, 1}, {3}, {3, 3}) == Shape{3, 3});
    CHECK(shape_of({3, 3}, {}, {3}) == Shape{3, 3});
    CHECK(shape_of({1, 3}, {}, {3}) == Shape{1, 3});
    CHECK(shape_of({2}, {}, {3, 1}) == Shape{3, 2});
    CHECK(shape_of({1, 3}, {}, {3, 1}) == Shape{3, 3});

    const Mixture pair{tensor({0.5, 0.5}), Normal{tensor({0, 3}), 1}};
    check_close(pair.logpdf(tensor({1, 2})), value(pair.logpdf(1) + pair.logpdf(2)));
}
