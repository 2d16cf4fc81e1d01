#include "ebb/core.hpp"
#include "ebb/optim.hpp"
#include "reference.hpp"
#include "support/catch.hpp"

using namespace ebb;

namespace {

template <class Schedule>
std::vector<double> rates(const Schedule& schedule) {
    std::vector<double> seen(20);
    for (Index step = 0; step < 20; ++step) seen[step] = schedule(step);
    return seen;
}

std::vector<double> plateau_rates(const PlateauOptions& options) {
    PlateauSchedule plateau{0.5, options};
    std::vector<double> seen{plateau.lr()};
    for (const double metric : pytorch("metrics")) seen.push_back(plateau(metric));
    seen.pop_back();
    return seen;
}

}  // namespace

TEST_CASE("each schedule matches PyTorch") {
    require_close(rates(StepSchedule{.lr = 0.5, .every = 6}), pytorch("step"));
    require_close(rates(ExponentialSchedule{.lr = 0.5, .gamma = 0.9}), pytorch("exponential"));
    require_close(rates(CosineSchedule{.lr = 0.5, .steps = 19, .min_lr = 0.01}), pytorch("cosine"));
    require_close(rates(WarmUpSchedule{.lr = 0.5}), pytorch("warm-up"));
    const OneCycleSchedule cycle{.lr = 0.5, .steps = 20};
    require_close(rates(cycle), pytorch("one-cycle"));
    require_close(rates([&](Index step) { return cycle.momentum(step); }), pytorch("one-cycle momentum"));
    require_close(plateau_rates({.factor = 0.5, .patience = 1, .threshold = 1e-3, .cooldown = 2, .min_lr = 0.05}),
                  pytorch("plateau"));
    require_close(plateau_rates({.maximise = true}), pytorch("plateau up"));
}

TEST_CASE("schedules hold their last rate, and refuse what makes no sense") {
    REQUIRE(CosineSchedule{.steps = 10, .min_lr = 0.25}(1000) == 0.25);
    REQUIRE(OneCycleSchedule{.steps = 10}(1000) == OneCycleSchedule{.steps = 10}(9));
    REQUIRE(WarmUpSchedule{.steps = 0}(0) == 1);
    for (const double share : {0.0, 0.5, 1.0}) {
        for (const double rate : rates(OneCycleSchedule{.steps = 2, .pct_start = share}))
            REQUIRE((rate > 0 && rate <= 1));
    }
    REQUIRE_THROWS_WITH(CosineSchedule{}(0), "CosineSchedule: expected steps of 1 or more, got 0");
    REQUIRE_THROWS_AS(StepSchedule{.every = 0}(1), Error);
    REQUIRE_THROWS_AS(StepSchedule{}(-1), Error);
    REQUIRE_THROWS_AS(PlateauSchedule(1, {.factor = 1}), Error);
}

TEST_CASE("a flat negative metric is a plateau") {
    PlateauSchedule plateau{1, {.patience = 0}};
    REQUIRE(plateau(-5) == 1);
    REQUIRE(plateau(-5) == 0.1);
}

TEST_CASE("early stopping restores the best weights and running state") {
    std::pair model{Param{zeros({1})}, State{zeros({1})}};
    EarlyStopping stopping{model, {.patience = 3, .min_delta = 0.1}};
    Sgd opt{1};
    int epochs = 0;
    for (const double metric : {double{NAN}, 5.0, 6.0, 4.0, 3.95, double{NAN}, 7.0, 0.0}) {
        opt.step(model.first, Param{-ones({1})});
        model.second = full({1}, ++epochs);
        if (stopping.update(metric)) break;
    }
    REQUIRE(epochs == 7);
    REQUIRE(stopping.best() == 4);
    REQUIRE(stopping.best_epoch() == 3);
    stopping.restore();
    REQUIRE(value(model.first[0]) == 4);
    REQUIRE(value(model.second[0]) == 4);
}
