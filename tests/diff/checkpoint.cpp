#include "checks.hpp"
#include "ebb/nn.hpp"
#include "support/thresholds.hpp"

using namespace ebb;

namespace {

/// A layer that draws noise, and whose result depends on the running mean that it updates.
struct Noisy {
    Tensor operator()(const Tensor& x) const {
        const Tensor h = dropout(dense(x));
        State running = running_mean;
        running = 0.5 * running + 0.5 * stop_gradient(mean(h, 0));
        return sin(h * (1 + running));
    }

    Dense dense{3, 3, tanh, {.dtype = f64}};
    Dropout dropout{0.4};
    State running_mean{zeros({3}, f64)};
    Param spare{ones({1}, f64)};
    EBB_FIELDS(dense, dropout, running_mean, spare)
};

using Block = std::function<Tensor(const Tensor&)>;

}  // namespace

TEST_CASE("a checkpoint changes no gradient, no draw and no running statistic") {
    seed(1);
    const Noisy original;
    const Tensor x = randn({4, 3}, f64);
    // The loss, both gradients, the running mean and the next draw.
    const auto outcome = [&](const std::function<Block(const Noisy&)>& wrap) {
        const Noisy layer = clone(original);
        const Block block = wrap(layer);
        seed(5);
        const auto [loss, both] =
            value_and_gradient([&](const Noisy& m, const Tensor& in) { return sum(block(m(block(in)))); }, layer, x);
        const auto& [dlayer, dx] = both;
        CHECK(dlayer.spare.unused());
        return concat({tensor({loss}, f64), flatten(dlayer), reshape(dx, {-1}), layer.running_mean, randn({1}, f64)});
    };
    const Tensor expected = outcome([](const Noisy& m) { return [=](const Tensor& h) { return m(m(h)); }; });
    CHECK_CLOSE(outcome([](const Noisy& m) { return checkpoint([&m](const Tensor& h) { return m(m(h)); }); }),
                expected);
    CHECK_CLOSE(
        outcome([](const Noisy& m) { return checkpoint([=](const Tensor& h) { return m(checkpoint(m)(h)); }); }),
        expected);
    const auto twice = checkpoint([](const Noisy& m, const Tensor& h, int times) { return times == 2 ? m(m(h)) : h; });
    CHECK_CLOSE(outcome([&](const Noisy& m) { return [&](const Tensor& h) { return twice(m, h, 2); }; }), expected);
}

TEST_CASE("a checkpoint under pullback replays the values and the mode of its call") {
    seed(1);
    Noisy plain;
    Noisy saving = clone(plain);
    const Tensor x = randn({4, 3}, f64), dy = randn({4, 3}, f64);
    seed(1);
    const Tensor expected = flatten(pullback([&](const Noisy& m) { return m(x); }, plain).second(dy));
    seed(1);
    const auto back = pullback([&](const Noisy& m) { return checkpoint(m)(x); }, saving).second;

    saving.dense.weight = zeros({3, 3}, f64);
    eval_mode(saving);
    CHECK_CLOSE(flatten(back(dy)), expected);
    CHECK_CLOSE(saving.running_mean, plain.running_mean);
}

TEST_CASE("a checkpoint takes Reals, mutation, inner gradients and tracked cells, in every mode") {
    seed(1);
    const Dense like{2, 2, {.dtype = f64}};
    const auto f = [&](const Tensor& x, const Tensor& flat) {
        const Dense layer = unflatten(like, flat);
        const auto step = checkpoint([layer](Tensor h, Real s) {
            h[0] = h[1] * s;
            return sum(sin(gradient([&](const Dense& m) { return sum(square(m(h))); }, layer).weight));
        });
        return step(x, x[0]) * step(x, 0.5);
    };
    check_op(f, {{2}, {6}}, {.low = -1, .high = 1});

    const Tensor x = randn({2}, f64), flat = randn({6}, f64);
    const auto of_flat = [&](const Tensor& at) { return f(x, at); };
    CHECK(value(jvp(of_flat, flat, flat).second) == Approx(value(dot(gradient(of_flat, flat), flat))).epsilon(1e-6));
}

TEST_CASE("a checkpoint refuses what it could not replay") {
    seed(1);
    const Tensor x = tensor({1, 2}, f64);
    const auto fault = [&](const std::function<Real(const Tensor&)>& loss) { return gradient(loss, x); };
    const auto not_given = ContainsSubstring("tracked value that it was not given");
    CHECK_THROWS_WITH(fault([](const Tensor& w) { return checkpoint([w] { return sum(w); })(); }), not_given);
    CHECK_THROWS_WITH(fault([](const Tensor& w) { return checkpoint([s = w[0]] { return 2 * s; })(); }), not_given);
    CHECK_THROWS_WITH(fault([](const Tensor& w) { return sum(checkpoint([w] { return w; })()); }), not_given);

    Rng own(1);
    const auto noisy = checkpoint([&](const Tensor& w) { return w * randn({2}, f64, own); });
    const Rng draws = default_rng();
    CHECK_THROWS_WITH(fault([&](const Tensor& w) { return sum(noisy(w)); }), ContainsSubstring("another result"));

    CHECK(default_rng() == draws);
    CHECK_CLOSE(fault(checkpoint([](const Tensor& w) { return sum(w * w); })), 2 * x);
}

TEST_CASE("what a checkpoint hands out on the side cannot be differentiated unseen") {
    const Param w{full({1}, 3, f64)};
    Real side;
    State slot{zeros({1}, f64)};
    const auto slope = [&](const std::function<void(const Tensor&)>& hand_out, const std::function<Real()>& take) {
        const auto block = checkpoint([&](const Tensor& h) {
            hand_out(h);
            return 2 * h;
        });
        const auto loss = [&] {
            const Real total = sum(block(w));
            return total + take();
        };
        return gradient(loss, params(w))[w][0];
    };
    const auto advice = ContainsSubstring("Only the result is differentiated");
    const auto take_side = [&] { return side; };
    CHECK_THROWS_WITH(slope([&](const Tensor& h) { side = sum(h * h); }, take_side), advice);
    CHECK_THROWS_WITH(slope([&](const Tensor& h) { side = h[0] * h[0]; }, take_side), advice);
    CHECK_THROWS_WITH(slope([&](const Tensor&) { side = sum(square(w)); }, take_side), advice);
    CHECK_THROWS_WITH(slope([&](const Tensor& h) { slot = h * h; }, [&] { return sum(slot); }), advice);
    CHECK_THROWS_WITH(slope([&](const Tensor& h) { side = sum(h); }, checkpoint([&] { return 2 * side; })), advice);

    CHECK(slope([&](const Tensor& h) { side = stop_gradient(sum(h * h)); }, take_side) == 2);
    CHECK(slope([&](const Tensor& h) { side = sum(h * h); }, [&] { return Real(value(side)); }) == 2);
    CHECK(slope([](const Tensor&) {}, take_side) == 2);  // it is from an earlier call
}

TEST_CASE("checkpoints lower the peak of memory") {
    seed(1);
    Tensor x = randn({1 << 15});
    const auto block = [](Tensor h) {
        for (int i = 0; i < 16; ++i) h = sin(h);
        return h;
    };
    const auto peak_of = [&](const Block& step) {
        const auto loss = [&](Tensor h) {
            for (int i = 0; i < 16; ++i) h = step(h);
            return sum(h);
        };
        gradient(loss, x);  // makes the plans of fused groups, which are kept
        const std::size_t before = memory_stats().in_use;
        reset_peak_memory();

        gradient(loss, x);
        CHECK(memory_stats().in_use == before);
        return memory_stats().peak - before;
    };
    const std::size_t stored = peak_of(block), recomputed = peak_of(checkpoint(block));
    CHECK(recomputed < stored / 5);

    // At this size the sines are fused, in the second run too, and that must take no more room.
    x = randn({1 << 17});
    const std::size_t unfused = testing::under(testing::as_if_small, [&] { return peak_of(checkpoint(block)); });
    CHECK(peak_of(checkpoint(block)) <= unfused + sizeof(float) * x.size());
}

TEST_CASE("a checkpoint takes and gives several values") {
    const auto step = [](const std::vector<Real>& state, const std::pair<Tensor, int>& more) {
        const std::vector<Real> next{state[0] * state[1], sin(state[0]) + sum(more.first)};
        return std::tuple{next, tanh(more.first * state[1]), more.first > 0, more.second + 1};
    };
    const auto unrolled = [](const auto& f) {
        return [=](const Tensor& x) {
            std::vector<Real> state{x[0], x[1]};
            std::pair more{x, 0};
            Tensor positive;
            while (more.second < 3) std::tie(state, more.first, positive, more.second) = f(state, more);
            return state[0] * state[1] + sum(more.first * positive);
        };
    };
    const Tensor x = tensor({0.3, 1.2, -0.7}, GENERATE(f32, f64));
    CHECK(testing::relative_error(gradient(unrolled(checkpoint(step)), x), gradient(unrolled(step), x)) < 1e-6);
}
