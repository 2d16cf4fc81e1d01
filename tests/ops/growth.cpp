// Memory and work follow the job. These count bytes and requests, and time nothing.

#include <optional>

#include "ebb/core/detail/base/cpu_quota.hpp"
#include "ebb/core/detail/tape/rows.hpp"
#include "ebb/optim.hpp"
#include "ops/common.hpp"
#include "support/files.hpp"

TEST_CASE("batches of changing sizes are served from what the pool holds") {
    // The shapes of a step with three hidden layers. Blocks of the second width are small, and have lists of their own.
    for (const auto& [width, layers] : {std::pair{512, 3}, std::pair{0, 3000}}) {
        release_memory();
        reset_peak_memory();
        Rng rng(1);
        std::size_t most_held = 0, halfway = 0;
        for (int step = 0; step < 200; ++step) {
            const Index rows = 1000 + rng.below(29'000);
            std::vector<Tensor> kept(layers);
            for (Tensor& layer : kept) layer = detail::uninitialised({rows, std::max(width, 1)}, width != 0 ? f32 : u8);
            most_held = std::max(most_held, memory_stats().in_use + memory_stats().cached);
            if (step == 100) halfway = memory_stats().allocations;
        }
        CHECK(most_held < 2 * memory_stats().peak);
        if (width != 0) CHECK(memory_stats().allocations - halfway < 10);
    }
}

TEST_CASE("large blocks that are split and merged never overlap, and all go back to the system") {
    release_memory();
    const MemoryStats before = memory_stats();
    Rng rng(2);
    std::vector<std::optional<Tensor>> live(24);
    for (int turn = 0; turn < 600; ++turn) {
        const Index i = rng.below(std::ssize(live));
        if (live[i]) REQUIRE((min(*live[i]) == i && max(*live[i]) == i));
        live[i] = full({9000 + rng.below(60'000)}, i);
        if (turn % 97 == 0) release_memory();
    }
    live.clear();
    release_memory();
    CHECK(memory_stats().in_use == before.in_use);
    CHECK(memory_stats().cached <= before.cached);
}

TEST_CASE("a sparse gradient costs an Accumulator its own rows, not those that it has") {
    const Embedding table{100'000, 16, {.dtype = f64, .sparse = true}};
    const auto bytes_for = [&](Index batches) {
        Accumulator<Embedding> total;
        std::size_t bytes = 0;
        for (Index i = 0; i < batches; ++i) {
            const Embedding g = gradient([&](const Embedding& m) { return sum(m(arange(8) + 8 * i)); }, table);
            bytes += peak_of([&] { total.add(g, 2); });
        }
        const auto rows = detail::rows_of(total.take().weight);
        REQUIRE(rows);
        CHECK(relative_error(rows->values, full({8 * batches, 16}, 1.0 / static_cast<double>(batches), f64)) < 1e-14);
        return bytes;
    };
    CHECK(bytes_for(3000) < 25 * bytes_for(300));
}

TEST_CASE("an Accumulator is a mean at any weights, and leaves what it was given as it was") {
    const Param huge{full({700}, 3e38)}, one{ones({700})};
    Accumulator<Param> total;
    for (const double weight : {1e-300, 1.0, 5.0, 1.0, 1e200, 1e200}) total.add(huge, weight);
    CHECK(relative_error(total.take(), huge) < 1e-6);
    for (int i = 0; i < 9; ++i) total.add(Param{i * Tensor(one)}, i + 1);
    CHECK(relative_error(total.take(), full({700}, 240.0 / 45)) < 1e-6);
    CHECK(same(huge, full({700}, 3e38)));

    const Tensor shared = tensor({-3.0, 0.5, not_a_number});
    const Param first{shared}, second{shared * 1};
    clip_by_value(std::vector{first, second}, 1);
    CHECK((same(first, tensor({-1.0, 0.5, not_a_number})) && same(second, first) && shared[0] == -3));
}

TEST_CASE("bytes and masks are reduced without a wider copy") {
    const Tensor wide = randint({3, 700, 130}, 0, 256);
    for (const Tensor& x : {cast(wide, u8), wide > 254}) {
        const Tensor exact = cast(x, f64);
        REQUIRE(exact.data<double>().size() == 3 * 700 * 130);
        CHECK(peak_of([&] { CHECK((sum(x) == sum(exact) && max(x) == max(exact) && argmax(x) == argmax(exact))); }) <
              30'000);
        for (const Axes& axes : {Axes{0}, Axes{1}, Axes{2}, Axes{1, 2}, Axes{0, 2}}) {
            CHECK(same(sum(x, axes), cast(sum(exact, axes), i64)));
            CHECK(same(mean(x, axes), mean(exact, axes)));
            CHECK(same(max(x, axes), cast(max(exact, axes), x.dtype())));
            CHECK(same(min(x, axes), cast(min(exact, axes), x.dtype())));
        }
        CHECK(peak_of([&] { return sum(x, 1), max(x, 1), argmin(x, 1); }) < 30'000);
        CHECK(same(argmin(x, 1), argmin(exact, 1)));
    }
}

TEST_CASE("a matrix is not copied for each matrix of a batch") {
    const Tensor a = randn({96, 96}), b = randn({40, 96, 3});
    CHECK(peak_of([&] { return sum(matmul(a, b)); }) < 40 * sizeof(float) * a.size() / 4);
    CHECK(relative_error(matmul(a, b), matmul(broadcast_to(a, {40, 96, 96}), b)) < 1e-5);
    check_op([](T left, T right) { return matmul(left, right); }, {{5, 6}, {2, 3, 6, 2}});
}

TEST_CASE("a container's limit on processor time is read from its control groups") {
    const auto quota = [](const std::string& groups, const std::vector<std::array<std::string, 2>>& files) {
        const TemporaryFolder root;
        root.write("proc/self/cgroup", groups);
        for (const auto& file : files) root.write("sys/fs/cgroup/" + file[0], file[1]);
        return detail::cpu_quota(root.path().string()).value_or(0);
    };
    CHECK(quota("0::/\n", {{"cpu.max", "200000 100000\n"}}) == 2);
    CHECK(quota("0::/\n", {{"cpu.max", "max 100000\n"}}) == 0);
    CHECK(quota("0::/a/b\n", {{"a/b/cpu.max", "800000 100000\n"}, {"a/cpu.max", "250000 100000\n"}}) == 3);
    const std::string old = "4:cpuset:/\n3:cpu,cpuacct:/docker/1f\n0::/\n";
    CHECK(quota(old, {{"cpu/cpu.cfs_quota_us", "50000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}) == 1);
    CHECK(quota(old, {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}) == 0);
    CHECK(quota("", {}) == 0);
}
