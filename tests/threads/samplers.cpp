#include <ebb/prob.hpp>

#include "core/common.hpp"

TEST_CASE("chains on threads draw what they do one after another") {
    const Tensor data = randn({20}, f64);
    const auto model = [&](Trace& m) {
        const Real mean = m.sample("mean", Normal{0, 1}), scale = m.sample("scale", HalfNormal{1});
        m.observe(Normal{mean, scale}, data);
        m.generate("next", [&] { return Normal{mean, scale}.sample(); });
    };
    const auto run = [&](int count) {
        const ThreadScope threads(count);
        return sample(model, Nuts{}, {.draws = 30, .warmup = 30, .chains = 4, .seed = 7})["next"];
    };
    CHECK(all_true(run(3) == run(1)));
}
