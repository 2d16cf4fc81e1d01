#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "ebb/core.hpp"
#include "ebb/io/batches.hpp"
#include "support/catch.hpp"
#include "support/warnings.hpp"

using namespace ebb;

namespace {

using Numbers = std::vector<double>;
using Rows = std::vector<Index>;

/// Ten rows, whose batches are whatever `make` gives.
struct Scripted {
    static Index size() { return 10; }
    Numbers batch(const Rows& rows) const { return make(rows); }

    std::function<Numbers(const Rows&)> make;
};

Numbers with_noise(const Rows& rows, Rng& rng) {
    Numbers batch;
    for (const Index i : rows) batch.push_back(static_cast<double>(i) + rng.uniform());
    return batch;
}

struct WithOwnDraws {
    static Index size() { return 10; }
    static Numbers batch(const Rows& rows, Rng& rng) { return with_noise(rows, rng); }
};

const Scripted with_shared_draws{[](const Rows& rows) { return with_noise(rows, default_rng()); }};

/// All that a program sees in three passes, of which the second is broken off.
Numbers transcript(const auto& data, const BatchOptions& options, bool loop_draws) {
    seed(5);
    Numbers seen;
    auto loader = batches(data, 3, options);
    for (int pass = 0; pass < 3; ++pass) {
        for (const Numbers& batch : loader) {
            seen.insert(seen.end(), batch.begin(), batch.end());
            if (loop_draws) seen.push_back(default_rng().uniform());
            if (pass == 1) break;
        }
        seen.push_back(default_rng().uniform());
    }
    return seen;
}

}  // namespace

TEST_CASE("prefetch changes no order and no draw") {
    const Scripted without_draws{[](const Rows& rows) { return Numbers(rows.begin(), rows.end()); }};
    for (const bool loop_draws : {false, true}) {
        for (const bool shuffle : {false, true}) {
            const testing::Warnings warnings;
            const auto agree = [&](const auto& data) {
                return transcript(data, {.shuffle = shuffle, .prefetch = true}, loop_draws) ==
                       transcript(data, {.shuffle = shuffle}, loop_draws);
            };
            CHECK(agree(without_draws));
            CHECK(agree(WithOwnDraws{}));
            CHECK(warnings.all.empty());
            CHECK(agree(with_shared_draws));
            CHECK(warnings.all.size() == (loop_draws ? 1 : 0));
        }
    }
}

TEST_CASE("a data set's generator depends on the seed, the pass and the batch alone") {
    auto loader = batches(WithOwnDraws{}, arange(10), 5, {.shuffle = false, .seed = 1});
    std::vector<Numbers> seen;
    std::set<double> noises;
    for (int pass = 0; pass < 2; ++pass) {
        for (auto [batch, rows] : loader) {
            seen.push_back(batch);
            noises.insert(batch[0] - value(rows[0]));
        }
    }
    CHECK(noises.size() == 4);
    loader.seek(3);
    CHECK(std::get<0>(*loader.begin()) == seen[3]);

    const auto unseeded = [] {
        return std::get<0>(*batches(WithOwnDraws{}, arange(10), 5, {.shuffle = false}).begin());
    };
    CHECK(unseeded() != unseeded());
}

TEST_CASE("prefetch makes the next batch during the loop's body, and a break waits for it") {
    std::promise<int> started;
    std::atomic<int> finished = 0;
    const Scripted data{[&](const Rows& rows) {
        if (rows[0] == 1) started.set_value(thread_count());
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        ++finished;
        return Numbers{};
    }};
    for ([[maybe_unused]] const Numbers& batch : batches(data, 1, {.shuffle = false, .prefetch = true})) {
        CHECK(started.get_future().get() == 1);
        break;
    }
    CHECK(finished == 2);
}

TEST_CASE("a prefetched error arrives at its own batch, or not at all") {
    const Scripted data{[](const Rows& rows) {
        return rows[0] == 2 ? throw std::range_error("two") : Numbers(rows.begin(), rows.end());
    }};
    auto loader = batches(data, 1, {.shuffle = false, .prefetch = true});
    auto batch = loader.begin();
    CHECK(*batch == Numbers{0});
    CHECK(*batch == Numbers{0});
    CHECK(*++batch == Numbers{1});
    CHECK_THROWS_AS(*++batch, std::range_error);
    CHECK(*++batch == Numbers{3});
    CHECK(*++ ++batch == Numbers{5});

    batch = loader.begin();
    CHECK(*++batch == Numbers{1});
    CHECK(*++ ++batch == Numbers{3});
}

TEST_CASE("batches of a tracked tensor keep their gradient under prefetch") {
    const auto total = [](const Tensor& x) {
        Real all = 0;
        for (const Tensor& batch : batches(x, 2, {.prefetch = true})) all += sum(batch);
        return all;
    };
    CHECK(gradient(total, zeros({7})).to_vector() == Numbers(7, 1));
}
