#include <atomic>

#include "fixture.hpp"
#include "support/files.hpp"

using namespace ebb;

namespace {

/// Collects the log while it lives.
struct CapturedLog {
    CapturedLog() {
        set_log_sink([this](LogLevel, std::string_view message) { text += message; });
    }
    CapturedLog(const CapturedLog&) = delete;
    CapturedLog& operator=(const CapturedLog&) = delete;
    ~CapturedLog() { set_log_sink({}); }

    std::string text;
};

void check_posterior(const Estimate& got, double mean, double deviation) {
    INFO(got.name);
    CHECK_THAT(got.mean, WithinAbs(mean, 4 * got.mcse));
    CHECK_THAT(got.deviation, WithinRel(deviation, 0.1));
    CHECK(got.mcse < 0.05 * deviation);
}

void standard_normal(Trace& m) { m.sample("x", Normal{0, 1}); }

const SampleOptions brief{.draws = 20, .warmup = 30, .chains = 2, .seed = 0};

}  // namespace

TEST_CASE("both samplers recover conjugate posteriors") {
    const auto model = [](Trace& m) {
        m.observe(Normal{m.sample("mean", Normal{0, 2}), 1}, tensor({1, 2, 3}));
        m.observe(Binomial{10, m.sample("chance", Beta{2, 3})}, 7);
        m.observe(Poisson{m.sample("rate", Gamma{{.shape = 2, .rate = 1}})}, tensor({3, 5}, i64));
        m.observe(Categorical{m.sample("shares", Dirichlet{ones({3})}, {3})}, tensor({0, 0, 2}, i64));
    };
    const SampleOptions options{.draws = 4000, .seed = 1};
    for (const Draws& draws : {sample(model, Nuts{}, options), sample(model, Hmc{0.2, 4}, options)}) {
        const Summary summary = draws.summary();
        check_posterior(summary["mean"], 6 / 3.25, 1 / std::sqrt(3.25));
        check_posterior(summary["chance"], 0.6, std::sqrt(0.24 / 16));
        check_posterior(summary["rate"], 10.0 / 3, std::sqrt(10.0) / 3);
        check_posterior(summary["shares[0]"], 0.5, std::sqrt(0.25 / 7));
        INFO(summary);
        CHECK(summary.warnings.empty());
    }
}

TEST_CASE("Nuts follows bounds that depend on other sites") {
    const auto model = [](Trace& m) { m.sample("b", Uniform{0, m.sample("a", Uniform{0, 1})}); };
    check_posterior(sample(model, Nuts{}, {.seed = 2}).summary()["b"], 0.25, std::sqrt(7.0) / 12);
}

TEST_CASE("Nuts draws a Wishart matrix through its link") {
    const Wishart wishart{{.df = 6, .scale = tensor({2, 1, 1, 3}, {2, 2})}};
    const Summary summary = sample([&](Trace& m) { m.sample("w", wishart, {2, 2}); }, Nuts{0.9}, {.seed = 3}).summary();
    check_posterior(summary["w[0,0]"], 12, std::sqrt(48.0));
    check_posterior(summary["w[1,0]"], 6, std::sqrt(42.0));
}

TEST_CASE("Nuts leaves its target unchanged in the tails too") {
    const auto model = [](Trace& m) { m.sample("x", Gamma{{.shape = 2.5, .rate = 1.5}}); };
    const Tensor x = sample(model, Nuts{}, {.draws = 40000, .chains = 2, .seed = 4})["x"];
    check_fit(slice(x, 1, 0, 40000, 8), "Gamma", {2.5, 1.5});
}

TEST_CASE("adaptation finds scales that are eight orders apart") {
    const Tensor scales = tensor({1e-4, 1.0, 1e4}, f64);
    const Draws draws = sample([&](Trace& m) { m.sample("x", Normal{0, scales}, {3}); }, Nuts{}, {.seed = 5});
    const Summary summary = draws.summary();
    for (Index i = 0; i < 3; ++i) check_posterior(summary.rows[i], 0, value(scales[i]));
    CHECK(mean(draws.statistics().steps) < 8);
    CHECK(mean(draws.statistics().acceptance) > 0.75);
}

TEST_CASE("a seed fixes the draws, whatever the number of threads") {
    const auto model = [](Trace& m) { m.record("y", Normal{m.sample("x", Normal{0, 1}), 1}.sample()); };
    const auto run = [&](int threads, std::uint64_t seed) {
        const int before = thread_count();
        set_threads(threads);
        Tensor y = sample(model, Nuts{}, {.draws = 30, .warmup = 30, .chains = 3, .seed = seed})["y"];
        set_threads(before);
        return y;
    };
    const Tensor y = run(1, 7);
    CHECK(all_true(y == run(3, 7)));
    CHECK_FALSE(any_true(y == run(3, 8)));
    CHECK_FALSE(any_true(row(y, 0) == row(y, 1)));
}

TEST_CASE("without a seed of their own, the draws follow the default generator") {
    const auto run = [] { return sample(standard_normal, Nuts{}, {.draws = 5, .warmup = 30, .chains = 1})["x"]; };
    seed(1);
    const Tensor first = run(), second = run();
    seed(2);
    CHECK_FALSE(any_true((first == run()) | (first == second)));
    seed(1);
    CHECK(all_true(first == run()));
}

TEST_CASE("a NaN energy, or an invalid parameter, is a rejection and a counted divergence") {
    const Model with_nan = [](Trace& m) { m.add(0 * sqrt(m.sample("x", Normal{0, 1}))); };
    const Model with_invalid = [](Trace& m) { static_cast<void>(HalfNormal{m.sample("x", Normal{0, 1})}); };
    for (const Model& model : {with_nan, with_invalid}) {
        const CapturedLog log;
        for (const Draws& draws : {sample(model, Nuts{}, {.draws = 4000, .seed = 0}),
                                   sample(model, Hmc{0.3, 3}, {.draws = 4000, .seed = 0})}) {
            CHECK(min(draws["x"]) > 0);
            CHECK(draws.divergences() > 0);
            CHECK(max(draws.statistics().step_size) < 2);
            check_posterior(draws.summary()["x"], std::sqrt(2 / std::numbers::pi), std::sqrt(1 - 2 / std::numbers::pi));
            CHECK_THAT(to_string(draws.summary()), ContainsSubstring("were divergent"));
        }
        CHECK_THAT(log.text, ContainsSubstring("divergent"));
    }
}

TEST_CASE("the step size shrinks while trajectories meet NaNs") {
    const auto step_size = [](double wall) {
        const auto model = [=](Trace& m) { m.add(0 * sqrt(wall - abs(m.sample("x", Normal{0, 1})))); };
        return value(
            sample(model, Nuts{}, {.draws = 1, .chains = 1, .seed = 0, .start = {{"x", 0}}}).statistics().step_size);
    };
    const CapturedLog log;
    CHECK(step_size(0.5) < step_size(100));
}

TEST_CASE("an error in a chain reaches the caller") {
    std::atomic<int> calls = 0;
    const auto failing = [&](Trace& m) {
        standard_normal(m);
        if (++calls == 500) throw std::out_of_range("the user's own");
    };
    CHECK_THROWS_AS(sample(failing, Nuts{}, {.draws = 100000}), std::out_of_range);
    const auto branching = [](Trace& m) {
        if (m.sample("x", Normal{0, 1}) > 2.5) m.sample("extra", Normal{0, 1});
    };
    CHECK_THROWS_WITH(sample(branching, Nuts{}, {.seed = 0}), ContainsSubstring("'extra'"));
    CHECK_THROWS_WITH(sample([](Trace& m) { m.sample("x", Flat{}); }, Nuts{}, {.seed = 0}),
                      ContainsSubstring("improper"));
    CHECK_THROWS_WITH(sample([](Trace&) {}, Nuts{}), ContainsSubstring("no latent"));
}

TEST_CASE("bad settings are refused, and any short warm-up works") {
    CHECK_THROWS_WITH(sample(standard_normal, Nuts{}, {.draws = 0}), ContainsSubstring("draws"));
    CHECK_THROWS_WITH(sample(standard_normal, Nuts{}, {.warmup = -1}), ContainsSubstring("warmup"));
    CHECK_THROWS_WITH(sample(standard_normal, Nuts{}, {.chains = 0}), ContainsSubstring("chains"));
    CHECK_THROWS_WITH(sample(standard_normal, Nuts{1.0}), ContainsSubstring("target_acceptance"));
    CHECK_THROWS_WITH(sample(standard_normal, Nuts{.max_depth = 0}), ContainsSubstring("max_depth"));
    CHECK_THROWS_WITH(sample(standard_normal, Hmc{-1, 5}), ContainsSubstring("step_size"));
    CHECK_THROWS_WITH(sample(standard_normal, Hmc{0.1, 0}), ContainsSubstring("steps"));
    const CapturedLog log;
    for (const Index warmup : {0, 1, 5, 19, 20, 21, 149, 150, 151}) {
        const Draws draws = sample(standard_normal, Nuts{}, {.draws = 2000, .warmup = warmup, .seed = 0});
        INFO(warmup);
        CHECK_THAT(value(sqrt(variance(draws["x"]))), WithinRel(1.0, 0.15));
    }
}

TEST_CASE("estimates match ArviZ") {
    for (const auto& line : fixture_lines("diagnostics.txt", "Chains")) {
        const Estimate e = estimate(reshape(tensor(line[1], f64), {static_cast<Index>(line[0][0]), -1}));
        const Numbers got{e.mean, e.deviation, e.q5, e.median, e.q95, e.mcse, e.ess_bulk, e.ess_tail, e.r_hat};
        for (std::size_t k = 0; k < got.size(); ++k) check_close(got[k], line[2][k], 1e-9);
    }
    const Estimate constant = estimate(full({2, 50}, 0.1, f64));
    CHECK((constant.mean == 0.1 && constant.deviation == 0 && std::isnan(constant.r_hat)));
    CHECK(std::isnan(estimate(tensor({1.0, not_a_number}, {1, 2})).mean));
}

TEST_CASE("the summary warns of bad chains") {
    const CapturedLog log;
    const std::string slow =
        to_string(sample(standard_normal, Hmc{1e-3, 1}, {.draws = 200, .warmup = 0, .seed = 0}).summary());
    CHECK_THAT(slow, ContainsSubstring("R-hat is above 1.01 for x") && ContainsSubstring("effective sample size"));
    CHECK_THAT(to_string(sample(standard_normal, Hmc{50, 2}, brief).summary()),
               ContainsSubstring("almost no proposal"));
    CHECK_THAT(to_string(sample(standard_normal, Nuts{.max_depth = 1}, brief).summary()),
               ContainsSubstring("depth limit"));
}

TEST_CASE("draws are found by name, and indexed sites together") {
    const auto model = [](Trace& m) {
        for (int j = 2; j >= 0; --j) {
            for (int i = 0; i < 2; ++i) m.record({"grid", i, j}, 10 * i + j);
        }
        for (int i = 0; i < 2; ++i) m.sample(fmt::format("v[{}]", i), Normal{0, 1}, {4});
        m.record({"gap", 1}, 1);
    };
    const Draws draws = sample(model, Nuts{}, brief);
    check_close(mean(draws["grid"], {0, 1}), tensor({0, 1, 2, 10, 11, 12}, {2, 3}, f64));
    REQUIRE(draws["v"].shape() == Shape{2, 20, 2, 4});
    CHECK(all_true(squeeze(slice(draws["v"], 2, 1, 2), 2) == draws["v[1]"]));
    CHECK(draws["gap[1]"].shape() == Shape{2, 20});
    CHECK(draws.names().front() == "grid[0,2]");
    CHECK_THROWS_WITH(draws["gap"], ContainsSubstring("gaps"));
    CHECK_THROWS_WITH(draws["w"], "draws: no site is named 'w'; there are gap, grid, v");
}

TEST_CASE("draws save as CmdStan's CSV, with every digit") {
    const auto model = [](Trace& m) {
        m.sample("w", Normal{0, 1}, {1, 2});
        m.record({"x", 0}, 1);
        for (const char* name : {"=a,b", "-a.b", "lp__"}) m.record(name, 2);
    };
    const Draws draws = sample(model, Nuts{}, brief);
    const TemporaryFolder folder;
    const std::vector<std::string> paths = draws.save_csv(folder / "draws");
    REQUIRE(paths == std::vector<std::string>{folder / "draws_1.csv", folder / "draws_2.csv"});
    const std::string text = file_bytes(paths[1]);
    CHECK_THAT(text, ContainsSubstring(",energy__,w.1.1,w.1.2,x.1,_a_b,_a_b_2,lp___2\n"));
    CHECK_THAT(text, ContainsSubstring(fmt::format(",{},1,2,2,2\n#", draws["w"](1, 19, 0, 1))));
    CHECK(std::count(text.begin(), text.end(), '\n') - std::count(text.begin(), text.end(), '#') == 1 + 20);
    CHECK_THROWS_WITH(draws.save_csv(folder / "missing" / "draws"), ContainsSubstring("missing/draws_1.csv"));
}
