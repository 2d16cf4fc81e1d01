// Losses that would silently lose a gradient or change the model, and the ordinary programs that look like them.

#include <ebb/core.hpp>
#include <ebb/nn.hpp>

#include "support/catch.hpp"
#include "support/warnings.hpp"

using namespace ebb;

namespace {

struct TwoParts {
    Dense body{3, 2, tanh}, head{2, 1};
    EBB_FIELDS(body, head)
    Tensor operator()(const Tensor& x) const { return head(body(x)); }
};

}  // namespace

TEST_CASE("a loss that reaches no parameter is refused") {
    const TwoParts model;
    const Tensor x = ones({4, 3});
    Tensor early = stop_gradient(model(x));
    const auto advice = ContainsSubstring("reaches no parameter");
    CHECK_THROWS_WITH(gradient([&](const TwoParts&) { return sum(early); }, model), advice);
    CHECK_THROWS_WITH(gradient([&] { return value(sum(model(x))); }, params(model)), advice);
    CHECK_THROWS_WITH(pullback([&](const TwoParts&) { return early; }, model), advice);
    CHECK_THROWS_WITH(jacobian([&](const TwoParts&) { return early; }, model), advice);

    const Param w{ones({2})};
    CHECK(hvp([](const Param& p) { return sum(p); }, w, w).to_vector() == std::vector<double>{0, 0});

    freeze(model);
    CHECK_THROWS_WITH(gradient([&](const TwoParts& m) { return sum(m(x)); }, model), ContainsSubstring("frozen"));
    const auto [g, dx] = gradient([](const TwoParts& m, const Tensor& in) { return sum(m(in)); }, model, x);
    CHECK((g.head.weight.unused() && dx.shape() == x.shape()));
}

TEST_CASE("a parameter that the loss has only through a value from before the call is refused") {
    const Param w{full({300, 300}, 0.5)}, other{ones({1})};
    const auto gradient_with = [&](const auto& early) {
        return gradient([&] { return sum(other * early); }, params(w, other));
    };
    const auto advice = Catch::Matchers::Matches(".*\"0\" before the call.*stop_gradient.*");
    CHECK_THROWS_WITH(gradient_with(w.tensor()), advice);
    CHECK_THROWS_WITH(gradient_with(exp(w) + 1), advice);
    CHECK_THROWS_WITH(gradient_with(matmul(ones({1, 300}), transpose(w))), advice);
    CHECK_THROWS_WITH(gradient_with(concat({ones({300}), row(w, 0)})), advice);
    CHECK_THROWS_WITH(gradient_with(2 * exp(w(0, 0)) + 1), advice);
    CHECK_THROWS_WITH(gradient_with(mean(w)), advice);
    const Tensor early = exp(w);
    CHECK_THROWS_WITH(gradient([&] { return other[0] * early(0, 0); }, params(w, other)), advice);
    CHECK_THROWS_WITH(gradient(checkpoint([&] { return sum(other * early); }), params(w, other)), advice);
    const Dense merged{early};
    CHECK_THROWS_WITH(gradient([&] { return sum(other * merged(ones({300}))); }, params(w, other)), advice);

    CHECK(gradient_with(stop_gradient(early)).at(w).unused());
    CHECK(gradient_with(early > 0).at(w).unused());

    const TwoParts model;
    const Tensor features = model.body(ones({4, 3}));
    const auto of_head = [&](const TwoParts& m) { return sum(m.head(features)); };
    CHECK_THROWS_WITH(gradient(of_head, model), ContainsSubstring("\"body."));
    freeze(model.body);
    CHECK(gradient(of_head, model).head.bias[0] == 4);
}

TEST_CASE("targets, old outputs and carried states are constants, and raise no alarm") {
    const testing::Warnings warnings;
    const auto model = std::tuple{TwoParts{}, Dense{1, 1}};  // the second part is never used
    const TwoParts& online = std::get<0>(model);
    const Tensor x = randn({4, 3});
    const auto slopes = [&](const Tensor& target) {
        return flatten(gradient([&](const auto&) { return mse(online(x), target); }, model)).to_vector();
    };
    const Tensor own = 1 + online(x);
    CHECK(slopes(own) == slopes(stop_gradient(own)));

    const auto target = clone(model);
    blend_params(target, model, 0.1);
    slopes(std::get<1>(target)(std::get<0>(target)(x)));
    gradient([&](const auto&) { return mse(online(x), std::get<1>(target)(own)); }, model);

    Tensor carried = zeros({4, 1});
    for (int window = 0; window < 2; ++window) {
        gradient([&](const auto&) { return sum(carried = online(x) + carried); }, model);
    }
    CHECK(warnings.all.empty());
}

TEST_CASE("a loss cannot overwrite a parameter that outlasts it") {
    const Dense base{ones({1, 1})};
    const Param delta{full({1, 1}, 0.5)};
    freeze(base);
    const auto run = [&](const std::function<void(Dense&)>& change) {
        const auto loss = [&] {
            Dense d = base;
            change(d);
            return sum(d(ones({1, 1})));
        };
        CHECK_THROWS_WITH(gradient(loss, params(delta)), ContainsSubstring("Param{...}"));
        CHECK_THROWS_WITH(gradient(checkpoint(loss), params(delta)), ContainsSubstring("Param{...}"));
        CHECK(base.weight(0, 0) == 1);
    };
    run([&](Dense& d) { d.weight = base.weight + delta; });
    run([&](Dense& d) { d.weight *= 2; });
    run([&](Dense& d) { d.weight.scatter_add(tensor({0}, i64), delta); });

    const auto adapted = [&] {
        Dense d = base, fresh = clone(base);
        d.weight = Param{base.weight + delta};
        fresh.weight += delta;
        return sum(d(ones({1, 1})) + fresh(ones({1, 1})));
    };
    for (int call = 0; call < 2; ++call) {
        const auto [y, g] = value_and_gradient(adapted, params(delta));
        CHECK((y == 3 && g[delta](0, 0) == 2));
    }
}
