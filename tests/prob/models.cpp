#include "fixture.hpp"

using namespace ebb;

namespace {

void every_kind_of_site(Trace& m) {
    const Real scale = m.sample("scale", HalfCauchy{2});
    const Tensor w = m.sample("w", Normal{0, scale}, {2});
    const Tensor shares = m.sample("shares", Dirichlet{tensor({1, 2, 3})}, {3});
    const Tensor factor = m.sample("factor", LkjCholesky{2, 2}, {2, 2});
    const Tensor cuts = m.sample("cuts", Flat{Support::ordered()}, {2});
    for (int i = 0; i < 2; ++i) m.observe(Poisson{{.log_rate = m.sample({"x", i}, Normal{cuts[i], 1})}}, 3);
    m.observe("y", MvNormal{w, {.cholesky = factor}}, tensor({0.3, -0.2}));
    m.observe(Categorical{shares}, tensor({0, 2}, i64));
    m.add(-square(scale));
    m.record("total", sum(w));
}

/// The error of a model that does `first` when its sites are found, and `later` from then on.
std::string error_of_change(const Model& first, const Model& later) {
    bool found = false;
    const LogDensity density = log_density([&](Trace& m) { (found ? later : first)(m); });
    found = true;
    try {
        density.value_and_gradient(zeros({density.size()}, f64));
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

Model numbers_named(const std::vector<std::string>& names) {
    return [=](Trace& m) {
        for (const std::string& name : names) m.sample(name, Normal{0, 1});
    };
}

}  // namespace

TEST_CASE("bounds may depend on other sites") {
    const LogDensity density = log_density([](Trace& m) { m.sample("b", Uniform{0, m.sample("a", Uniform{0, 1})}); });
    const auto [at_origin, slope] = density.value_and_gradient(zeros({2}, f64));
    check_close(at_origin, -std::log(16.0));
    check_close(slope, zeros({2}, f64));
    check_close(density.values(zeros({2}, f64)).at("b"), full({}, 0.25, f64));
}

TEST_CASE("linking adds the log-Jacobian") {
    const auto model = [](Trace& m) { m.sample("x", LogNormal{0, 1}); };
    check_close(log_density(model, {.linked = false})(tensor({std::exp(1.0)}, f64)), -2.4189385332046727);
    check_close(log_density(model)(ones({1}, f64)), -1.4189385332046727);

    const auto flat = [](Trace& m) { m.sample("x", Flat{Support::above(8)}); };
    CHECK(log_density(flat)(tensor({-40}, f64)) == -40);
    CHECK(log_density(flat, {.linked = false})(tensor({9}, f64)) == 0);
    CHECK(log_density(flat, {.linked = false})(tensor({7}, f64)) == -inf);
}

TEST_CASE("a model's density is the sum of its terms, with gradients of every order and mode") {
    const LogDensity linked = log_density(every_kind_of_site);
    const LogDensity unlinked = log_density(every_kind_of_site, {.linked = false});
    REQUIRE((linked.size() == 10 && unlinked.size() == 14));
    check_op([&](const Tensor& u) { return linked(cast(u, f64)); }, {{10}}, {.low = -1, .high = 1});

    Rng rng(1);
    const Tensor position = unlinked.start(rng);
    const auto v = unlinked.values(position);
    const Real scale = value(v.at("scale"));
    Real expected = HalfCauchy{2}.logpdf(scale) + Normal{0, scale}.logpdf(v.at("w")) - scale * scale +
                    Dirichlet{tensor({1, 2, 3})}.logpdf(v.at("shares")) + LkjCholesky{2, 2}.logpdf(v.at("factor")) +
                    MvNormal{v.at("w"), {.cholesky = v.at("factor")}}.logpdf(tensor({0.3, -0.2})) +
                    log(v.at("shares")[0] * v.at("shares")[2]);
    for (int i = 0; i < 2; ++i) {
        const Tensor& x = v.at(fmt::format("x[{}]", i));
        expected += Normal{v.at("cuts")[i], 1}.logpdf(x) + Poisson{exp(x)}.logpdf(3);
    }
    check_close(unlinked(position), value(expected));
    check_close(value(v.at("total")), value(sum(v.at("w"))));

    const Tensor free = linked.start(rng);
    const auto reverse = linked.value_and_gradient(free);
    const auto forward = log_density(every_kind_of_site, {.forward = true}).value_and_gradient(free);
    check_close(forward.value, reverse.value);
    check_close(forward.gradient, reverse.gradient);
    Numbers buffer(10);
    CHECK(linked.value_and_gradient(free.to_vector(), buffer) == reverse.value);
    CHECK(buffer == reverse.gradient.to_vector());
    CHECK_THROWS_WITH(linked(position), ContainsSubstring("[10]") && ContainsSubstring("[14]"));
    CHECK_THROWS_AS(linked.value_and_gradient(Numbers(3), buffer), Error);
}

TEST_CASE("an invalid parameter at a position is a rejection") {
    const auto model = [](Trace& m) {
        const Real s = m.sample("s", Normal{0, 1});
        m.observe(Normal{0, s}, 1);
        m.add(logdet(cholesky(full({1, 1}, 3 - s, f64))));
    };
    for (const bool forward : {false, true}) {
        const LogDensity density = log_density(model, {.forward = forward});
        for (const double s : {-1.0, 4.0}) {
            const auto [there, slope] = density.value_and_gradient(tensor({s}, f64));
            CHECK((there == -inf && value(slope) == 0));
        }
        CHECK(std::isfinite(density.value_and_gradient(ones({1}, f64)).value));
    }
}

TEST_CASE("observe never enlarges the data") {
    const auto observing = [](const Shape& predicted, const Shape& data) {
        return log_density([=](Trace& m) {
            m.observe(Normal{m.sample("w", Normal{0, 1}, predicted), 1}, zeros(data));
        });
    };
    CHECK_THROWS_WITH(observing({10, 1}, {10}), ContainsSubstring("[10, 1]") && ContainsSubstring("[10]"));
    CHECK_THROWS_WITH(observing({10}, {10, 1}), ContainsSubstring("[10, 1]") && ContainsSubstring("[10]"));
    CHECK(observing({10, 1}, {10, 3}).size() == 10);
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.observe(Normal{zeros({2}), 1}, 0.5); }), ContainsSubstring("[2]"));
}

TEST_CASE("a site that cannot be sampled is named") {
    const auto named = ContainsSubstring("'x'");
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.sample("x", Normal{zeros({3}), 1}); }), named);
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.sample("x", Dirichlet{ones({3})}); }), named);
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.sample("x", Flat{Support::simplex()}); }), named);
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.sample("x", Normal{zeros({3}), 1}, {2}); }), named);
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.sample("x", Poisson{1}); }), named);
    CHECK_THROWS_WITH(log_density([](Trace& m) { m.sample({"x", -1}, Flat{}); }), ContainsSubstring("'x[-1]'"));
}

TEST_CASE("a repeated name is an error") {
    CHECK_THROWS_WITH(log_density(numbers_named({"a", "b", "a"})), "model: the site name 'a' is used twice");
    const auto spelled_twice = [](Trace& m) { m.record("x[1]", m.sample({"x", 1}, Flat{})); };
    CHECK_THROWS_WITH(log_density(spelled_twice), ContainsSubstring("'x[1]' is used twice"));
}

TEST_CASE("sites that change between calls are named") {
    const Model ab = numbers_named({"a", "b"});
    CHECK(error_of_change(ab, ab).empty());
    CHECK_THAT(error_of_change(ab, numbers_named({"a", "c"})), ContainsSubstring("expected site 'b', got 'c'"));
    CHECK_THAT(error_of_change(ab, numbers_named({"a"})), ContainsSubstring("expected site 'b', but the model ended"));
    CHECK_THAT(error_of_change(ab, numbers_named({"a", "b", "c"})), ContainsSubstring("no more sites, got 'c'"));
    CHECK_THAT(error_of_change(ab, numbers_named({"a", "a"})), ContainsSubstring("'a' is used twice"));
    const Model a = numbers_named({"a"});
    CHECK_THAT(error_of_change(a, [](Trace& m) { m.sample("a", Flat{}, {2}); }),
               ContainsSubstring("'a' to have shape"));
    CHECK_THAT(error_of_change(a, [](Trace& m) { m.sample("a", HalfNormal{1}); }),
               ContainsSubstring("'a' has changed"));
    CHECK_THAT(error_of_change(a, [](Trace& m) { m.record("a", 1); }), ContainsSubstring("'a' has changed"));
    CHECK_THAT(error_of_change(a, [](Trace& m) { m.sample({"a", 0}, Flat{}); }), ContainsSubstring("got 'a[0]'"));
}

TEST_CASE("a start with no finite density names its cause") {
    const auto starting = [](const std::function<void(Trace&, const Real&)>& rest) {
        return log_density([=](Trace& m) { rest(m, m.sample("a", Normal{0, 1})); }).start();
    };
    CHECK_THROWS_WITH(starting([](Trace& m, const Real&) { m.observe("y", HalfNormal{1}, -1); }),
                      ContainsSubstring("site 'y' has the log-density -inf"));
    CHECK_THROWS_WITH(starting([](Trace& m, const Real& a) {
                          m.observe(Normal{a, 1}, not_a_number);
                      }),
                      ContainsSubstring("observation 1, after site 'a'"));
    CHECK_THROWS_WITH(starting([](Trace& m, const Real&) {
                          m.sample("b", Normal{1e200, 1});
                      }),
                      ContainsSubstring("site 'b' has the log-density -inf"));
    CHECK_THROWS_WITH(starting([](Trace& m, const Real&) {
                          m.sample("b", Normal{0, -3});
                      }),
                      ContainsSubstring("after site 'a', Normal: expected scale to be positive and finite, got -3"));
    CHECK_THROWS_WITH(starting([](Trace& m, const Real& a) { m.add(sqrt(a - value(a))); }),
                      ContainsSubstring("site 'a' has the gradient inf"));
}

TEST_CASE("an observation with no density names its element") {
    const auto observing = [](const auto& distribution, const auto& data) {
        const auto model = [&](Trace& m) {
            m.sample("a", Normal{0, 1});
            m.observe("y", distribution, data);
        };
        return log_density(model).start();
    };
    const Tensor gap = tensor({1.0, 2.0, not_a_number, 0.0}, {2, 2});
    CHECK_THROWS_WITH(observing(Normal{0, 1}, gap), EndsWith("at element 2 of its data [2, 2], which is nan"));
    CHECK_THROWS_WITH(observing(MvNormal{0, {.covariance = eye(2)}}, gap), ContainsSubstring("at element 2 of"));
    CHECK_THROWS_WITH(observing(Poisson{3}, tensor({1.0, 2.5})),
                      EndsWith("site 'y' has the log-density -inf at element 1 of its data [2], which is 2.5"));
    CHECK_THROWS_WITH(observing(Binomial{tensor({9, 3}), 0.5}, tensor({4, 4}, i64)), ContainsSubstring("element 1"));
    CHECK_THROWS_WITH(observing(Poisson{3}, 2.5), EndsWith("at the value 2.5"));
    CHECK_THROWS_WITH(observing(Categorical{tensor({0.5, 0.5})}, gap), EndsWith("got 2 at element 1 of [2, 2]"));
}

TEST_CASE("given values start a model that random ones cannot") {
    const auto model = [](Trace& m) {
        const Real a = m.sample("a", Normal{100, 1});
        m.sample("b", Uniform{50, a}, {2});
    };
    CHECK_THROWS_AS(log_density(model), InvalidParameter);
    const LogDensity density = log_density(model, {.start = {{"a", 100}, {"b", tensor({60, 70})}}});
    check_close(density.values(density.start()).at("b"), tensor({60, 70}, f64));
    CHECK_THROWS_WITH(log_density(model, {.start = {{"a", 100}, {"c", 1}}}), ContainsSubstring("'c'"));
    CHECK_THROWS_WITH(log_density(model, {.start = {{"a", 100}, {"b", 1}}}), ContainsSubstring("site 'b'"));
    CHECK_THROWS_WITH(log_density(model, {.start = {{"a", ones({2})}}}), ContainsSubstring("site 'a'"));
}
