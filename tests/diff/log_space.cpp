#include "checks.hpp"

using namespace ebb;
using namespace std;

namespace {

using Numbers = vector<double>;
using Reals = const vector<Real>&;

constexpr double endless = HUGE_VAL;

/// Holds the value of `f` at `x`, and then its gradient, to `expected`.
template <class F>
void check_value_and_slopes(F f, const Numbers& x, const Numbers& expected) {
    auto [y, got] = value_and_gradient(f, x);
    got.insert(got.begin(), y);
    for (size_t k = 0; k < expected.size(); ++k) {
        INFO("entry " << k << " at " << tensor(x, f64) << " is " << got[k]);
        CHECK((got[k] == expected[k] || abs(got[k] / expected[k] - 1) < 1e-14));
    }
}

}  // namespace

TEST_CASE("sums of logs are right far out and at infinities") {
    const auto check = [](const Numbers& x, const Numbers& expected) {
        check_value_and_slopes([](Reals p) { return logaddexp(p[0], p[1]); }, x, expected);
        check_value_and_slopes([](Reals p) { return logsumexp({p[0], p[1]}); }, x, expected);
        check_value_and_slopes([](Reals p) { return logsumexp(p); }, x, expected);
    };
    check({0, log(3.0)}, {log(4.0), 0.25, 0.75});
    check({1000, 1000}, {1000 + log(2.0), 0.5, 0.5});
    check({-1000, -1100}, {-1000, 1, exp(-100.0)});
    check({-endless, 2}, {2, 0, 1});
    check({-endless, -endless}, {-endless, 0, 0});
    check({endless, 2}, {endless, 1, 0});
    check({endless, -endless}, {endless, 1, 0});
    check({endless, endless}, {endless, 0.5, 0.5});
    check_value_and_slopes([](Reals p) { return logaddexp(-50, p[0]); }, {0}, {exp(-50.0), 1});

    CHECK((isnan(logsumexp({endless, NAN})) && isnan(logsumexp({NAN, -endless})) && isnan(logaddexp(Real(NAN), 1))));
    CHECK(logsumexp(vector<Real>{}) == -endless);
    const Tensor x = tensor({0.3, -1.2, 2.0}, f64);
    CHECK_CLOSE(hessian(
                    [](const Tensor& v) {
                        return logsumexp({v[0], v[1], v[2]});
                    },
                    x),
                hessian(
                    [](const Tensor& v) {
                        return logsumexp(stack({v[0], v[1], v[2]}));
                    },
                    x));
}

TEST_CASE("log_mix is right at its limits, on Reals, duals and tensors") {
    const auto check = [](const Numbers& x, const Numbers& expected) {
        check_value_and_slopes([](Reals p) { return log_mix(p[0], p[1], p[2]); }, x, expected);
        check_value_and_slopes([](Reals p) { return log_mix(p[0], stack({p[1]}), p[2]); }, x, expected);
        const auto generic = [](const auto& p) { return log_mix(p[0], p[1], p[2]); };
        check_value_and_slopes([&](Reals) { return generic(x); }, x, {expected[0]});
        for (size_t k = 0; k < 3; ++k) {
            check_value_and_slopes([&](Reals) { return forward_gradient(generic, x)[k]; }, x, {expected[k + 1]});
        }
    };
    check({0.25, log(2.0), log(6.0)}, {log(5.0), -0.8, 0.1, 0.9});
    check({0.25, -2000, -1000}, {log(0.75) - 1000, -1 / 0.75, 0, 1});
    check({0, log(3.0), 0}, {0, 2, 0, 1});
    check({1, 0, log(3.0)}, {0, -2, 1, 0});
    check({0, 1000, -1000}, {-1000, endless, 0, 1});
    check({1, 2, endless}, {2, -endless, 1, 0});
    check({0.25, 2, -endless}, {2 + log(0.25), 4, 1, 0});
    check({0.25, -endless, -endless}, {-endless, 0, 0, 0});
    check({0.25, endless, 2}, {endless, 4, 1, 0});
    CHECK((isnan(log_mix(NAN, 1, 2)) && isnan(log_mix(0.5, Real(NAN), 2))));
}

TEST_CASE("log_mix broadcasts, has derivatives of every kind, and names what is wrong") {
    using T = const Tensor&;
    testing::check_op([](T w, T a, T b) { return log_mix(sigmoid(w), a, b); }, {{3}, {2, 3}, {2, 1}});
    testing::check_op([](T p) { return log_mix(sigmoid(p[0]), p[1], p[2]); }, {{3}});
    CHECK(log_mix(tensor({1, 0}, boolean), 3, Param{tensor({5, 7})}).to_vector() == Numbers{3, 7});

    CHECK_THROWS_WITH(log_mix(1.5, 0, 0), "log_mix: expected a weight from 0 to 1, got 1.5");
    CHECK_THROWS_WITH(log_mix(tensor({0.5, -2.0}), 0, 0), "log_mix: expected a weight from 0 to 1, got -2");
    CHECK_THROWS_WITH(log_mix(0.5, ones({2}), ones({3})), StartsWith("log_mix:") && ContainsSubstring("[3]"));
    CHECK_THROWS_WITH(log_mix(0.5, ones({2}), ones({2}, f64)), StartsWith("log_mix: expected one dtype"));
    CHECK_THROWS_WITH(log_mix(0.5, ones({2}, i64), 1), StartsWith("log_mix: expected f32 or f64"));
}
