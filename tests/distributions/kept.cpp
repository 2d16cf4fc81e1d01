// Distributions that are made from a `Param` and kept beyond that moment.

#include "ebb/core.hpp"
#include "ebb/prob.hpp"
#include "support/catch.hpp"

using namespace ebb;

TEST_CASE("a distribution from before a gradient call cannot silently drop its Param") {
    const Param p{tensor({0.25, 0.75}, f64)};
    // The penalty reaches the parameter too, so its gradient would be wrong without being zero.
    const auto check = [&](const auto& make, const Tensor& x) {
        const auto slope = [&](const auto& log_density) {
            return gradient([&] { return log_density() + sum(square(p)); }, params(p))[p].to_vector();
        };
        const auto kept = make();
        CHECK_THROWS_WITH(slope([&] { return kept.logpdf(x); }), ContainsSubstring("Make it inside the loss"));
        CHECK(slope([&] { return make().logpdf(x); }) != std::vector{0.5, 1.5});
        CHECK(kept.logpdf(x) == make().logpdf(x));
        const Param other{ones({1}, f64)};
        CHECK(gradient([&] { return other[0] * kept.logpdf(x); }, params(other))[other][0] == kept.logpdf(x));
    };
    const Tensor x = tensor({0.4, 0.6}, f64), counts = tensor({1, 0}, i64);
    check([&] { return Normal{p, 1}; }, x);
    check([&] { return Normal{0, exp(p)}; }, x);
    check([&] { return Bernoulli{{.logits = p}}; }, counts);
    check([&] { return Truncated{Normal{p, 1}, {.lower = 0}}; }, x);
    check([&] { return Categorical{{.logits = p}}; }, counts);
    check([&] { return Multinomial{1, {.logits = p}}; }, counts);
    check([&] { return OrderedLogistic{0, p}; }, counts);
    check([&] { return MvNormal{p, {.scale = ones({2}, f64)}}; }, x);
    check([&] { return MvNormal{0, {.scale = p}}; }, x);
    check([&] { return Dirichlet{p}; }, x);
    check([&] { return Mixture{{.logits = p}, Normal{tensor({0, 3}, f64), 1}}; }, x);

    std::optional<Normal> cached;
    const auto loss = [&] { return (cached ? *cached : cached.emplace(p, 1)).logpdf(x) + sum(square(p)); };
    gradient(loss, params(p));
    CHECK_THROWS_WITH(gradient(loss, params(p)), ContainsSubstring("Make it inside the loss"));

    const Tensor old_mean = p + 1;
    const auto distance = [&] { return sum(kl_divergence(Normal{old_mean, 1}, Normal{p, 1})); };
    CHECK(gradient(distance, params(p))[p].to_vector() == std::vector{-1.0, -1.0});
}
