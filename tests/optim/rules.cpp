#include <nlohmann/json.hpp>

#include "ebb/core.hpp"
#include "ebb/optim.hpp"
#include "reference.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace ebb;

std::vector<double> pytorch(const std::string& name) {
    static const auto fixture = nlohmann::json::parse(file_bytes(EBB_FIXTURES "/optim.json"));
    return fixture.at(name);
}

namespace {

std::vector<std::pair<std::string, Optimiser>> all_optimisers() {
    return {
        {"sgd", Sgd{}},
        {"sgd decay", Sgd{0.05, {.weight_decay = 0.1}}},
        {"sgd momentum", Sgd{0.05, {.momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1}}},
        {"sgd nesterov", Sgd{0.05, {.momentum = 0.8, .nesterov = true}}},
        {"adam", Adam{}},
        {"adam options", Adam{0.05, {0.8, 0.95, 1e-3, 0.1}}},
        {"adamw", AdamW{}},
        {"adamw options", AdamW{0.05, {0.8, 0.95, 1e-3, 0.1}}},
        {"amsgrad", AmsGrad{}},
        {"amsgrad options", AmsGrad{0.05, {0.8, 0.6, 1e-3, 0.1}}},
        {"adamax", AdaMax{}},
        {"adamax options", AdaMax{0.05, {0.8, 0.95, 1e-3, 0.1}}},
        {"nadam", NAdam{}},
        {"nadam options", NAdam{0.05, {0.8, 0.95, 1e-3, 0.1, 0.5}}},
        {"radam", RAdam{}},
        {"radam options", RAdam{0.05, {0.8, 0.95, 1e-3, 0.1}}},
        {"rmsprop", RmsProp{}},
        {"rmsprop momentum", RmsProp{0.02, {0.9, 1e-3, 0.1, 0.5}}},
        {"rmsprop centered", RmsProp{0.02, {.alpha = 0.9, .centered = true}}},
        {"rmsprop both", RmsProp{0.02, {0.9, 1e-3, 0.1, 0.5, true}}},
        {"adagrad", AdaGrad{}},
        {"adagrad options", AdaGrad{0.05, {0.1, 0.2, 0.3, 1e-3}}},
        {"adadelta", AdaDelta{}},
        {"adadelta options", AdaDelta{0.5, {0.8, 1e-3, 0.1}}},
    };
}

/// The descent of fixtures/optim.py.
std::vector<double> descend(Optimiser opt, DType dtype) {
    const Tensor index = arange(19, f64);
    const Param weights{cast(sin(index + 1), dtype)};
    for (int step = 0; step < 20; ++step)
        opt.step(weights, Param{weights * 0.5 + cast(cos(index * 1.3 + step * 0.7), dtype)});
    return weights.to_vector();
}

struct HeavyBall {
    double beta = 0.8;
    EBB_FIELDS(beta)
    static constexpr const char* name = "HeavyBall";
    static std::vector<RuleState> state() { return {{"velocity"}}; }

    template <class T>
    void update(const RuleStep<T>& step) const {
        step.for_each(
            [lr = T(step.lr), b = T(beta)](T& w, T g, T& velocity) { w -= lr * (velocity = b * velocity + g); });
    }
};

struct Forgetful : HeavyBall {
    static std::vector<RuleState> state() { return {}; }
};

}  // namespace

TEST_CASE("each optimiser matches PyTorch after 20 steps") {
    for (const auto& named : all_optimisers()) {
        INFO(named.first);
        require_close(descend(named.second, f64), pytorch(named.first));
        require_close(descend(named.second, f32), pytorch(named.first), 2e-6);
    }
}

TEST_CASE("Lion steps by the sign of the blend, and keeps the slower average") {
    const Param w{tensor({1, 1, 1}, f64)};
    Lion opt{0.1, {.beta1 = 0.5, .beta2 = 0.75, .weight_decay = 1}};
    opt.step(w, Param{tensor({4, 4, 0}, f64)});
    require_close(w.to_vector(), {0.8, 0.8, 0.9});
    // The average is now (1, 1, 0), so only a gradient below -1 turns the step round.
    opt.step(w, Param{tensor({-0.9, -1.1, 0}, f64)});
    require_close(w.to_vector(), {0.62, 0.82, 0.81});
}

TEST_CASE("a NaN gradient shows in the weight, and only there") {
    auto optimisers = all_optimisers();
    optimisers.emplace_back("lion", Lion{});
    for (auto& named : optimisers) {
        INFO(named.first);
        const Param w{ones({40})};
        Tensor g = ones({40});
        g[3] = NAN;
        g[39] = NAN;
        named.second.step(w, Param{g});
        for (Index i = 0; i < 40; ++i) REQUIRE(std::isnan(value(w[i])) == (i == 3 || i == 39));
    }
}

TEST_CASE("centred RmsProp survives a steady gradient") {
    const Param w{zeros({64})};
    const Param g{linspace(0.1, 3, 64)};
    RmsProp opt{1e-9, {.alpha = 0.5, .centered = true}};
    for (int step = 0; step < 100; ++step) opt.step(w, g);
    REQUIRE(std::isfinite(value(sum(w))));
}

TEST_CASE("a user's rule is an optimiser like any other") {
    require_close(descend(OptimiserWith<HeavyBall>{0.05}, f64), descend(Sgd{0.05, {.momentum = 0.8}}, f64));
    REQUIRE_THROWS_WITH(descend(OptimiserWith<Forgetful>{0.05}, f64), ContainsSubstring("declares 0"));
    OptimiserWith<HeavyBall> opt{0.05};
    REQUIRE_THROWS_WITH(opt.add_group(Param{ones({1})}, {.weight_decay = 0.1}),
                        ContainsSubstring("has no weight_decay"));
}

TEST_CASE("hyperparameters out of range are named") {
    REQUIRE_THROWS_WITH(Adam(-1), "Adam: expected a finite lr of 0 or more, got -1");
    REQUIRE_THROWS_WITH(Adam(1, {.beta2 = 1}), "Adam: expected beta2 in [0, 1), got 1");
    REQUIRE_THROWS_WITH(AdamW(1, {.eps = NAN}), ContainsSubstring("eps"));
    REQUIRE_THROWS_WITH(Sgd(1, {.nesterov = true}), ContainsSubstring("nesterov needs momentum"));
    Sgd opt{0.5};
    REQUIRE_THROWS_AS(opt.set_lr(INFINITY), Error);
    REQUIRE_THROWS_AS(opt.set_options({.momentum = -1}), Error);
    REQUIRE(opt.lr() == 0.5);
    REQUIRE(opt.options().momentum == 0);
}

TEST_CASE("a zero or tiny gradient moves no weight far, however small eps is") {
    const double eps = GENERATE(0.0, 1e-40), slope = GENERATE(0.0, 1e-25);
    const auto after_steps = [&](auto opt) {
        const Param weight{ones({3})};
        for (int i = 0; i < 8; ++i) opt.step(weight, Param{full({3}, slope)});
        return value(weight[0]);
    };
    for (const double weight :
         {after_steps(Adam{1e-3, {.eps = eps}}), after_steps(AdamW{1e-3, {.eps = eps, .weight_decay = 0}}),
          after_steps(AmsGrad{1e-3, {.eps = eps}}), after_steps(AdaMax{1e-3, {.eps = eps}}),
          after_steps(NAdam{1e-3, {.eps = eps}}), after_steps(RAdam{1e-3, {.eps = eps}}),
          after_steps(RmsProp{1e-3, {.eps = eps}}), after_steps(AdaGrad{1e-3, {.eps = eps}}),
          after_steps(AdaDelta{1e-3, {.eps = eps}})}) {
        CHECK_THAT(weight, WithinAbs(1, 1e-6));
    }
}
