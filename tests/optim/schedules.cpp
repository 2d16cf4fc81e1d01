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

Real rosenbrock(const Tensor& x) {
    Real total = 0;
    for (Index i = 0; i + 1 < x.size(); ++i) total += 100 * square(x[i + 1] - x[i] * x[i]) + square(1 - x[i]);
    return total;
}

struct Line {
    Param slope, offset;
    EBB_FIELDS(slope, offset)
};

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

TEST_CASE("L-BFGS solves Rosenbrock's valley in few evaluations") {
    Tensor x = tensor({-1.2, 1}, f64);
    const MinimizeResult result = minimize(rosenbrock, x);
    REQUIRE(result.converged);
    REQUIRE(result.evaluations < 70);
    require_close(x.to_vector(), {1, 1}, 1e-6);

    Tensor wide = zeros({50}, f64);
    REQUIRE(minimize(rosenbrock, wide, {.history_size = 5}).converged);
    require_close(wide.to_vector(), std::vector(50, 1.0), 1e-6);

    Tensor cut_short = tensor({-1.2, 1}, f64);
    const MinimizeResult early = minimize(rosenbrock, cut_short, {.max_iterations = 3});
    REQUIRE_FALSE(early.converged);
    REQUIRE(early.iterations == 3);
    REQUIRE(early.value == value(rosenbrock(cut_short)));
}

TEST_CASE("L-BFGS fits a tree in either style and dtype, and leaves frozen cells") {
    const DType dtype = GENERATE(f32, f64);
    const Tensor x = tensor({0, 1, 2, 3}, dtype), y = tensor({1, 2, 2, 4}, dtype);
    const Line line{Param{zeros({1}, dtype)}, Param{zeros({1}, dtype)}};
    const auto loss = [&](const Line& m) { return sum(square(m.slope * x + m.offset - y)); };
    freeze(line.offset);
    REQUIRE(minimize([&] { return loss(line); }, params(line)).converged);
    require_close(flatten(line).to_vector(), {18.0 / 14, 0}, 1e-4);
    unfreeze(line);
    REQUIRE(minimize(loss, line).converged);
    require_close(flatten(line).to_vector(), {0.9, 0.9}, 1e-4);
}

TEST_CASE("L-BFGS backs away from NaNs, and keeps the best point when the function throws") {
    const auto barrier = [](const Tensor& x) { return sum(100 * x - log(x)); };
    Tensor x = tensor({0.5}, f64);
    REQUIRE(minimize(barrier, x).converged);
    require_close(x.to_vector(), {0.01}, 1e-6);

    Tensor outside = tensor({-1}, f64);
    REQUIRE_THROWS_WITH(minimize(barrier, outside), ContainsSubstring("at the start"));

    Tensor unbounded = tensor({0}, f64);
    REQUIRE_FALSE(minimize([](const Tensor& t) { return sum(t); }, unbounded, {.max_iterations = 5}).converged);

    const Param w{tensor({3}, f64)};
    const auto fragile = [](const Param& p) { return p[0] == 3 ? square(p[0]) : throw Error("moved"); };
    REQUIRE_THROWS_WITH(minimize(fragile, w), "moved");
    REQUIRE(value(w[0]) == 3);
}
