#include "ebb/io/batches.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "ebb/core/math.hpp"
#include "ebb/core/random.hpp"
#include "ebb/io/mnist.hpp"
#include "support/catch.hpp"

using namespace ebb;

namespace {

using Numbers = std::vector<double>;

template <class Loader>
std::vector<Numbers> one_pass(Loader&& loader) {
    std::vector<Numbers> pass;
    for (const Tensor& batch : loader) pass.push_back(batch.to_vector());
    return pass;
}

/// Sample i is ((i, i), i % 2). It cannot be copied, and counts its reads.
struct Generated {
    explicit Generated(std::size_t count) : length(count) {}
    Generated(Generated&&) = default;

    std::size_t size() const { return length; }
    std::pair<Tensor, int> operator[](std::size_t i) {
        ++reads;
        return {tensor({i, i}), static_cast<int>(i % 2)};
    }

    std::size_t length;
    int reads = 0;
};

}  // namespace

TEST_CASE("batches: in order, with a short last batch or without") {
    CHECK(one_pass(batches(arange(5), 2, {.shuffle = false})) == std::vector<Numbers>{{0, 1}, {2, 3}, {4}});
    CHECK(one_pass(batches(arange(5), 2, {.shuffle = false, .drop_last = true})) ==
          std::vector<Numbers>{{0, 1}, {2, 3}});
    CHECK(batches(arange(4), 2).size() == 2);
    CHECK(one_pass(batches(arange(2), PTRDIFF_MAX, {.shuffle = false})) == std::vector<Numbers>{{0, 1}});
    CHECK(one_pass(batches(zeros({0, 3}), 2)).empty());
}

TEST_CASE("batches: each pass has every sample once, in a new order") {
    auto loader = batches(arange(50), 8);
    const auto first = one_pass(loader), second = one_pass(loader);
    CHECK(first != second);
    for (const auto& pass : {first, second}) {
        Numbers seen;
        for (const Numbers& batch : pass) seen.insert(seen.end(), batch.begin(), batch.end());
        std::sort(seen.begin(), seen.end());
        CHECK(seen == arange(50).to_vector());
    }
}

TEST_CASE("batches: every order is equally likely") {
    auto loader = batches(arange(3), 3, {.seed = 1});
    std::map<Numbers, int> counts;
    for (int pass = 0; pass < 6000; ++pass) ++counts[one_pass(loader).front()];
    REQUIRE(counts.size() == 6);
    for (const auto& [order, count] : counts) CHECK(std::abs(count - 1000) < 120);  // Four standard deviations.
}

TEST_CASE("batches: a seed fixes the order and leaves the default generator alone") {
    const Rng before = default_rng();
    const auto pass = one_pass(batches(arange(50), 8, {.seed = 3}));
    CHECK(pass == one_pass(batches(arange(50), 8, {.seed = 3})));
    CHECK(pass != one_pass(batches(arange(50), 8, {.seed = 4})));
    CHECK(default_rng() == before);

    seed(5);
    const auto drawn = one_pass(batches(arange(50), 8));
    CHECK(drawn != one_pass(batches(arange(50), 8)));
    seed(5);
    CHECK(drawn == one_pass(batches(arange(50), 8)));
}

TEST_CASE("batches: seeking to any step continues the unbroken sequence") {
    const auto up_to_step_12 = [](Index step) {
        auto loader = batches(arange(10), 3, {.seed = 1});
        loader.seek(step);
        std::vector<Numbers> all;
        for (Index pass = step / 4; pass < 3; ++pass) {
            for (const Numbers& batch : one_pass(loader)) all.push_back(batch);
        }
        return all;
    };
    const auto unbroken = up_to_step_12(0);
    REQUIRE(unbroken.size() == 12);
    for (Index step = 1; step < 12; ++step)
        CHECK(up_to_step_12(step) == std::vector(unbroken.begin() + step, unbroken.end()));
}

TEST_CASE("batches: inputs stay with their targets") {
    const Tensor ids = arange(9), inputs = reshape(arange(18, f32), {9, 2});
    for (const auto& [x, id] : batches(inputs, ids, 4)) {
        REQUIRE(x.shape() == Shape{id.size(), 2});
        for (Index i = 0; i < id.size(); ++i) CHECK(value(x(i, 0)) == 2 * value(id[i]));
    }
    for (const auto& [a, b, c] : batches(std::tuple{ids, ids, ids}, 4)) CHECK(a.to_vector() == c.to_vector());
    for (const auto& [images, labels] : batches(LabelledImages{ids, ids}, 4))
        CHECK(images.to_vector() == labels.to_vector());
}

TEST_CASE("batches: a tensor is a snapshot") {
    Tensor data = arange(2, f32);
    auto loader = batches(data, 2, {.shuffle = false});
    data[0] = 9;
    CHECK(one_pass(loader) == std::vector<Numbers>{{0, 1}});
}

TEST_CASE("batches: a user's type is read one batch at a time, and not copied") {
    Generated data(5);
    auto loader = batches(data, 3, {.shuffle = false});
    loader.seek(1);
    for (const auto& [x, y] : loader) {
        CHECK(x.to_vector() == Numbers{3, 3, 4, 4});
        CHECK(y.dtype() == i64);
        CHECK(y.to_vector() == Numbers{1, 0});
    }
    CHECK(data.reads == 2);

    auto owner = batches(Generated(4), 4);
    CHECK(std::get<0>(*owner.begin()).shape() == Shape{4, 2});
}

TEST_CASE("batches: samples are joined by their type") {
    const std::vector<std::tuple<float, double, bool, std::string>> records{{1.5F, 0.1, true, "a"},
                                                                            {2.5F, 0.2, false, "b"}};
    const auto [single, twice, flags, names] = *batches(records, 2, {.shuffle = false}).begin();
    CHECK(single.dtype() == f32);
    CHECK(twice.to_vector() == Numbers{0.1, 0.2});
    CHECK(flags.dtype() == boolean);
    CHECK(names == std::vector<std::string>{"a", "b"});
    CHECK(std::get<3>(records[0]) == "a");

    std::vector<bool> bits{true, false};
    const auto [mask, position] = *batches(bits, arange(2), 2, {.shuffle = false}).begin();
    CHECK(mask.to_vector() == Numbers{1, 0});
}

TEST_CASE("batches: bad arguments") {
    CHECK_THROWS_WITH(batches(arange(3), 0), "batches: expected a positive batch size, got 0");
    CHECK_THROWS_WITH(batches(arange(3), arange(4), 2), EndsWith("one length, got 3 and 4 samples"));
    CHECK_THROWS_WITH(batches(LabelledImages{zeros({4, 2}), arange(3)}, 2), ContainsSubstring("[4, 2] and [3]"));
    CHECK_THROWS_WITH(batches(zeros({}), 2), EndsWith("no axes"));
    CHECK_THROWS_WITH(batches(arange(3), 2).seek(-1), EndsWith("got -1"));
    const std::vector<Tensor> ragged{zeros({2}), zeros({3})};
    CHECK_THROWS_WITH(*batches(ragged, 2, {.shuffle = false}).begin(),
                      EndsWith("f32 [2] as sample 0 and f32 [3] as sample 1"));
}
