#include <cfenv>

#include "ebb/core.hpp"
#include "ebb/optim.hpp"
#include "reference.hpp"
#include "support/catch.hpp"

using namespace ebb;

namespace {

struct Pair {
    Param p, r;
    EBB_FIELDS(p, r)
};

Param one() { return Param{ones({1}, f64)}; }
Pair pair_of(double p, double r) { return {Param{full({1}, p, f64)}, Param{full({1}, r, f64)}}; }
Real both(const Pair& m) { return sum(2 * m.p + 3 * m.r); }
Real first_only(const Pair& m) { return sum(m.p); }

void require_pair(const Pair& m, double p, double r) { require_close(flatten(m).to_vector(), {p, r}); }

}  // namespace

TEST_CASE("a tied weight is stepped once, in either style") {
    const Param w = one();
    const Pair model{w, w};
    Sgd opt{0.1};
    SECTION("explicit") { opt.step(model, gradient(both, model)); }
    SECTION("implicit") {
        const Params ps = params(model, w);
        opt.step(ps, gradient([&] { return both(model); }, ps));
    }
    SECTION("a tree with a Grads") {
        opt.step(model, gradient([&] { return both(model); }, params(model)));
    }
    require_close(w.to_vector(), {0.5});
}

TEST_CASE("state follows the cell through styles, orders and subsets") {
    const Pair plain = pair_of(1, 2), mixed = pair_of(1, 2);
    const auto loss = [](const Pair& m) { return sum(m.p * m.p * m.r); };
    Adam one_way{0.1}, every_way{0.1};
    for (int round = 0; round < 3; ++round) {
        for (int step = 0; step < 3; ++step) one_way.step(plain, gradient(loss, plain));
        every_way.step(mixed, gradient(loss, mixed));
        every_way.step(params(mixed.r, mixed.p), gradient([&] { return loss(mixed); }, params(mixed)));
        const Grads gs = gradient([&] { return loss(mixed); }, params(mixed));
        every_way.step(mixed.r, gs);
        every_way.step(mixed.p, gs);
    }
    REQUIRE(flatten(mixed).to_vector() == flatten(plain).to_vector());
}

TEST_CASE("unused and frozen parameters are not stepped, and do not age") {
    const Pair model = pair_of(1, 1);
    AdamW opt{0.1, {.eps = 0, .weight_decay = 0.5}};
    opt.step(model, gradient(first_only, model));
    require_pair(model, 0.85, 1);

    const Pair g = gradient(both, model);
    freeze(model.p);
    opt.step(model, g);
    require_pair(model, 0.85, 0.85);
}

TEST_CASE("a step leaves snapshots alone, and sees what was assigned") {
    Pair model = pair_of(1, 1);
    const Params ps = params(model);
    const Tensor assigned = full({1}, 5, f64);
    model.p = assigned;
    const Pair snapshot = clone(model);
    Sgd opt{1, {.momentum = 0.5}};
    opt.step(ps, gradient([&] { return both(model); }, ps));
    require_pair(model, 3, -2);
    require_pair(snapshot, 5, 1);
    REQUIRE(value(assigned) == 5);

    Sgd copy = opt;
    copy.step(model, pair_of(0, 0));
    opt.step(model, pair_of(0, 0));
    require_pair(model, 1, -5);
}

TEST_CASE("a refused step writes nothing") {
    const Pair model = pair_of(1, 1);
    Sgd opt{1};
    REQUIRE_THROWS_WITH(opt.step(model, Pair{one(), Param{ones({2}, f64)}}),
                        StartsWith("Sgd") && ContainsSubstring("[2]"));
    REQUIRE_THROWS_AS(opt.step(model, Pair{one(), Param{ones({1}, f32)}}), Error);
    REQUIRE_THROWS_AS(opt.step(model, one()), Error);
    REQUIRE_THROWS_WITH(opt.step(model, Pair{one(), model.r}), ContainsSubstring("'r' was given as its own gradient"));
    REQUIRE_THROWS_WITH(opt.step(model, gradient([&] { return sum(model.p); }, params(model.p))),
                        ContainsSubstring("no gradient for parameter 'r'"));
    REQUIRE_THROWS_WITH(opt.step(model, cast(gradient([&] { return both(model); }, params(model)), f32)),
                        ContainsSubstring("f32"));

    const auto steps_inside = [&](const Param& r) {
        opt.step(model, pair_of(1, 1));
        return sum(r);
    };
    REQUIRE_THROWS_WITH(gradient(steps_inside, model.r), ContainsSubstring("being differentiated"));
    const auto steps_by_tracked = [&](const Tensor& x) {
        opt.step(model, Pair{one(), Param{x}});
        return sum(x);
    };
    REQUIRE_THROWS_WITH(gradient(steps_by_tracked, ones({1}, f64)), ContainsSubstring("not differentiable"));
    require_pair(model, 1, 1);
    REQUIRE(opt.steps() == 0);
}

TEST_CASE("groups have their own rate and decay, and follow a schedule in proportion") {
    const Pair model = pair_of(1, 1);
    Sgd opt{0.1, {.weight_decay = 1}};
    opt.add_group(model.r, {.lr = 0.01, .weight_decay = 0});
    opt.step(model, pair_of(1, 1));
    require_pair(model, 0.8, 0.99);
    opt.set_lr(0);
    opt.set_lr(0.2);
    REQUIRE(opt.lr(model.r) == 0.02);
    REQUIRE(opt.lr(model.p) == 0.2);
    opt.add_group(model.r, {.weight_decay = 0});
    REQUIRE(opt.lr(model.r) == 0.2);
    REQUIRE_THROWS_AS(Sgd{0}.add_group(model, {.lr = 1}), Error);
}

TEST_CASE("a group is never lost to a copy or a replacement of its parameters") {
    Pair model = pair_of(1, 1);
    Sgd opt{0.1};
    opt.add_group(model.r, {.lr = 0.01});
    SECTION("a copy") { model = cast(model, f64); }
    SECTION("a copy of a copy, after another group was added") {
        model = clone(clone(model));
        opt.add_group(model.p, {});
    }
    SECTION("a replacement") { model.r = one(); }
    for (int attempt = 0; attempt < 2; ++attempt) {
        REQUIRE_THROWS_WITH(opt.step(model, pair_of(1, 1)), ContainsSubstring("call add_group"));
    }
    require_pair(model, 1, 1);
    opt.add_group(model.r, {.lr = 0.01});
    opt.step(model, pair_of(1, 1));
    require_pair(model, 0.9, 0.99);
}

TEST_CASE("a copy is refused while its grouped original lives, unless they are stepped together") {
    const Param original = one();
    Sgd opt{0.1};
    opt.add_group(original, {.lr = 0.01});
    const Pair both{clone(original), original};
    REQUIRE_THROWS_WITH(opt.step(both.p, one()), ContainsSubstring("is a copy of one that was in a group"));
    opt.step(both, pair_of(1, 1));
    require_pair(both, 0.9, 0.99);
    const Pair unrelated = pair_of(1, 1);
    opt.step(unrelated, pair_of(1, 1));
    require_pair(unrelated, 0.9, 0.9);
}

TEST_CASE("the one-cycle recipe leaves the other options alone") {
    AdamW opt{1e-3, {.beta2 = 0.95, .weight_decay = 0.1}};
    const OneCycleSchedule cycle{.lr = 1e-2, .steps = 100};
    auto options = opt.options();
    options.beta1 = cycle.momentum(opt.steps());
    opt.set_options(options);
    REQUIRE(opt.options().beta1 == cycle.momentum(0));
    REQUIRE((opt.options().beta2 == 0.95 && opt.options().weight_decay == 0.1));
}

TEST_CASE("options can change in mid-run, and reset forgets the state") {
    const Param w = one();
    Sgd opt{1};
    opt.step(w, one());
    opt.set_options({.momentum = 0.5});
    opt.step(w, one());
    opt.set_options({.momentum = 0.25});
    opt.step(w, one());
    require_close(w.to_vector(), {1 - 1 - 1 - 1.25});
    opt.reset();
    opt.step(w, one());
    require_close(w.to_vector(), {-3.25});
    REQUIRE(opt.steps() == 1);
}

TEST_CASE("the result does not depend on threads, sizes or the mix of dtypes") {
    seed(1);
    std::vector<Param> start, gradients;
    for (const Index size : {0, 1, 63, 64, 65, 70001, 7, 30000}) {
        const DType dtype = size % 7 == 0 ? f64 : f32;
        start.emplace_back(randn({size}, dtype));
        gradients.emplace_back(randn({size}, dtype));
    }
    const int threads = thread_count();
    const auto together = clone(start), apart = clone(start);
    Adam all{0.1}, each{0.1};
    for (int step = 0; step < 3; ++step) {
        set_threads(3);
        all.step(together, gradients);
        set_threads(1);
        for (std::size_t i = 0; i < start.size(); ++i) each.step(apart[i], gradients[i]);
    }
    set_threads(threads);
    for (std::size_t i = 0; i < start.size(); ++i) {
        REQUIRE(together[i].to_vector() == apart[i].to_vector());
        REQUIRE(all_true(abs(abs(together[i] - start[i]) - 0.3) < 1e-2));
    }
}

TEST_CASE("a step is in place, and memory stays flat over many models") {
    Adam opt;
    const Param w{ones({1000})}, g{ones({1000})};
    opt.step(w, g);
    const float* const address = w.tensor().data<float>().data();
    const MemoryStats before = memory_stats();
    for (int step = 0; step < 10; ++step) opt.step(w, g);
    REQUIRE(w.tensor().data<float>().data() == address);
    REQUIRE(memory_stats().allocations == before.allocations);

    for (int model = 0; model < 500; ++model) opt.step(Param{ones({1000})}, g);
    REQUIRE(memory_stats().in_use < before.in_use + 200'000);
}

TEST_CASE("moments never linger as subnormals, and the caller's flags stay as found") {
    // With no eps and a huge rate, any first moment left over would still move the weight.
    Param w{zeros({16})};
    const Param zero{zeros({16})};
    Adam opt{1e-3, {.eps = 0}};
    opt.step(w, Param{ones({16})});
    for (int step = 0; step < 2000; ++step) opt.step(w, zero);
    w = zeros({16});
    opt.set_lr(1e30);

    std::feclearexcept(FE_ALL_EXCEPT);
    std::feraiseexcept(FE_DIVBYZERO);
    opt.step(w, zero);
    const int flags = std::fetestexcept(FE_ALL_EXCEPT);
    REQUIRE(flags == FE_DIVBYZERO);
#if defined(__SSE2__) || defined(__aarch64__)
    REQUIRE(norm(w) == 0);
#endif
    const volatile float tiny = 1e-38F;
    REQUIRE(std::fpclassify(tiny / 4) == FP_SUBNORMAL);
}

TEST_CASE("clipping takes a gradient tree or a Grads, and counts a tie once") {
    const Pair g = pair_of(3, -4);
    REQUIRE(clip_by_norm(g, 10) == 5);
    require_pair(g, 3, -4);
    REQUIRE(clip_by_norm(g, 1) == 5);
    require_pair(g, 0.6, -0.8);
    clip_by_value(g, 0.7);
    require_pair(g, 0.6, -0.7);

    const Param w = one(), idle = one();
    const Grads gs = gradient([&] { return both({w, w}); }, params(w, idle, w));
    REQUIRE(clip_by_norm(gs, 2.5) == 5);
    clip_by_value(gs, 3);
    REQUIRE(value(gs[w]) == 2.5);
    REQUIRE(gs.at(idle).unused());

    REQUIRE_THAT(gradient_norm(pair_of(3e200, 4e200)), WithinRel(5e200));
    REQUIRE(std::isnan(clip_by_norm(pair_of(INFINITY, NAN), 1)));
    REQUIRE_THROWS_AS(clip_by_norm(g, -1), Error);
    REQUIRE_THROWS_AS(clip_by_value(g, NAN), Error);
}

TEST_CASE("accumulated gradients are those of the whole batch") {
    const Pair model = pair_of(2, 1);
    const Tensor x = tensor({1, 2, 3, 4, 5}, f64);
    const auto on = [&](Index begin, Index end) {
        return gradient([&] { return mean(square(model.p * slice(x, 0, begin, end))); }, params(model));
    };
    Accumulator<Grads> batch;
    const Grads first = on(0, 3);
    batch.add(first, 3);
    batch.add(on(3, 5), 2);
    const Grads total = batch.take();
    require_close(total[model.p].to_vector(), on(0, 5)[model.p].to_vector());
    require_close(first[model.p].to_vector(), on(0, 3)[model.p].to_vector());
    REQUIRE(total.at(model.r).unused());
    REQUIRE(batch.empty());
    REQUIRE_THROWS_AS(batch.take(), Error);

    Accumulator<Pair> trees;
    trees.add(gradient(first_only, model));
    trees.add(gradient(both, model));
    REQUIRE_THROWS_AS(trees.add(model, 0), Error);
    const Pair mean_gradient = trees.take();
    require_pair(mean_gradient, 1.5, 1.5);
    REQUIRE_FALSE(mean_gradient.r.unused());
}

TEST_CASE("a loss can return extra terms") {
    const Pair model = pair_of(1, 2);
    const auto with_terms = [](const Pair& m) { return std::tuple{both(m), sum(m.r * m.r), m.p * 7, 3}; };
    const auto result = value_and_gradient(with_terms, model);
    static_assert(std::is_same_v<decltype(result), const std::tuple<double, Pair, double, Tensor, int>>);
    REQUIRE(std::get<0>(result) == 8);
    require_pair(std::get<1>(result), 2, 3);
    REQUIRE(std::get<2>(result) == 4);
    REQUIRE(value(std::get<3>(result)) == 7);

    const auto implicit = value_and_gradient([&] { return std::pair{both(model), model.r[0]}; }, params(model));
    REQUIRE(value(std::get<1>(implicit)[model.r]) == 3);
    REQUIRE(std::get<2>(implicit) == 2);
}
