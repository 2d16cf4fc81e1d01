#include <numeric>

#include "ops/common.hpp"

namespace {

Values slopes_of_sum(const std::function<Tensor(T)>& f, T x) {
    return gradient([&](T v) { return sum(f(v)); }, x).to_vector();
}

}  // namespace

TEST_CASE("take_along and put_along") {
    const Tensor at = tensor({2, 0, 2, 1, 1, 1}, {2, 3}, i64);
    check_op([&](T x) { return take_along(x, at, 0); }, {{3, 4}});
    check_op([&](T x, T v) { return put_along(x * x, at, v, 1); }, {{3, 3}, {3}});
    CHECK(same(put_along(zeros({2, 3}, i64), at, tensor({5, 6, 7}, i64), -1), tensor({6, 0, 7, 0, 7, 0}, {2, 3}, i64)));
    CHECK(put_along(zeros({2, 3}), at, 1, 1).to_vector() == Values{1, 0, 1, 0, 1, 0});
    CHECK_ERROR(put_along(zeros({2, 2}), at, 1, 1), "put_along", "index 2", "[2, 2]");
    CHECK_ERROR(put_along(zeros({2, 3}), at, ones({2}), 1), "put_along", "[2, 3]", "[2]");
    CHECK_ERROR(take_along(zeros({2, 3}), cast(at, f32), 1), "take_along", "i64", "f32");

    const Tensor logits = tensor({-inf, 2, -inf}, {1, 3}), action = ones({1, 1}, i64);
    const auto chosen = [&](T v) { return take_along(log_softmax(v), action, 1); };
    CHECK(value(chosen(logits)) == 0);
    CHECK(slopes_of_sum(chosen, logits) == Values{0, 0, 0});
}

TEST_CASE("masked_select") {
    const Tensor mask = tensor({1, 0, 1}, boolean), x = reshape(arange(6), {2, 3});
    CHECK(same(masked_select(x, mask), tensor({0, 2, 3, 5}, i64)));
    CHECK(same(masked_select(x, mask, 1), tensor({0, 2, 3, 5}, {2, 2}, i64)));
    CHECK(masked_select(x, x < 0).shape() == Shape{0});
    check_op([&](T v) { return masked_select(v, mask); }, {{2, 1}});
    CHECK_ERROR(masked_select(x, x), "masked_select", "boolean", "i64");
    CHECK_ERROR(masked_select(x, mask, 0), "masked_select", "[2]", "got [3]");
    CHECK_ERROR(masked_select(transpose(x), mask), "masked_select", "[3, 2]", "[3]");
}

TEST_CASE("sort and topk order as a stable sort does, in every dtype") {
    Rng rng(3);
    Tensor x = cast(randint({2, 150, 2}, -40, 40, rng), f64) / 4;
    for (const double special : {not_a_number, -not_a_number, inf, -inf, -0.0}) x(0, rng.below(150), 1) = special;
    const Tensor whole = randint({2, 150, 2}, -300, 300, rng);
    for (const Tensor& given : {x, cast(x, f32), whole, cast(abs(whole) * (abs(whole) < 256), u8), whole > 0}) {
        const Values line = slice(row(given, 0), 1, 1, 2).to_vector();
        const auto below = [&](Index i, Index j) {
            return line[i] < line[j] || std::isnan(line[i]) < std::isnan(line[j]);
        };
        for (const bool down : {false, true}) {
            std::vector<Index> order(line.size());
            std::iota(order.begin(), order.end(), 0);
            std::stable_sort(order.begin(), order.end(),
                             [&](Index i, Index j) { return down ? below(j, i) : below(i, j); });
            const auto matches = [&](T indices, Index count) {
                return slice(row(indices, 0), 1, 1, 2).to_vector<Index>() ==
                       std::vector(order.begin(), order.begin() + count);
            };
            for (const detail::Thresholds& forced : {as_if_small, as_if_large}) {
                INFO(fmt::format("{}, descending: {}", given.dtype(), down));
                CHECK(matches(under(forced, [&] { return argsort(given, {1, down}); }), 150));
                for (const Index k : {0, 1, 7, 100, 150}) {
                    CHECK(matches(under(forced, [&] { return topk(given, k, {1, down}).indices; }), k));
                }
            }
        }
    }
}

TEST_CASE("sort, topk and unique") {
    const Tensor x = tensor({1, not_a_number, 4});
    CHECK(topk(x, 2).indices.to_vector() == Values{1, 2});
    CHECK(topk(x, 2, {.largest = false}).indices.to_vector() == Values{0, 2});
    CHECK(argsort(tensor({(Index{1} << 60) + 1, Index{1} << 60}, i64)).to_vector() == Values{1, 0});
    CHECK(sort(zeros({3, 0})).values.shape() == Shape{3, 0});
    check_op([](T v) { return sort(v, {.axis = 0}).values; }, {{4, 3}});
    check_op([](T v) { return topk(v, 2).values; }, {{2, 5}});
    CHECK_ERROR(topk(x, 4), "topk", "0 to 3", "got 4");
    CHECK_ERROR(sort(x, {.axis = 1}), "sort", "[3]");

    const auto [values, inverse, counts] = unique_all(tensor({7, -1, 7, 3, 7, -1}, {2, 3}, i64));
    CHECK(same(values, tensor({-1, 3, 7}, i64)));
    CHECK(same(inverse, tensor({2, 0, 2, 1, 2, 0}, {2, 3}, i64)));
    CHECK(same(counts, tensor({2, 1, 3}, i64)));
    CHECK(same(unique(tensor({not_a_number, 0.0, -0.0, not_a_number})), tensor({0, not_a_number, not_a_number})));
    CHECK(unique(Tensor{}).shape() == Shape{0});
    CHECK(slopes_of_sum([](T v) { return unique(v); }, tensor({2, 1, 2})) == Values{1, 1, 0});

    // The standard algorithms of these names are still found without their namespace.
    std::vector<Tensor> tensors{ones({2}), ones({1}), ones({2})};
    sort(tensors.begin(), tensors.end(), [](T a, T b) { return a.size() < b.size(); });
    CHECK(unique(tensors.begin(), tensors.end(), [](T a, T b) { return a.size() == b.size(); }) == tensors.begin() + 2);
}

TEST_CASE("split") {
    const Tensor x = reshape(arange(12), {2, 6});
    CHECK(same(concat(split(x, 3, -1), 1), x));
    CHECK(split(x, {2}).size() == 1);
    CHECK(split(x, std::vector<Index>{0, 6}, 1)[0].shape() == Shape{2, 0});
    check_op([](T v) { return split(v, 3, 1)[0] * split(v, {4, 2}, 1)[1]; }, {{2, 6}});
    CHECK_ERROR(split(x, 4, 1), "split", "[2, 6]", "got 4");
    CHECK_ERROR(split(x, {7, -1}, 1), "split", "[2, 6]", "[7, -1]");
}

TEST_CASE("pad") {
    const Tensor x = tensor({1, 2, 3});
    const auto reflected = [](T v) { return pad(v, {{2, 2}}, {.mode = PadMode::reflect}); };
    CHECK(reflected(x).to_vector() == Values{3, 2, 1, 2, 3, 2, 1});
    CHECK(slopes_of_sum(reflected, x) == Values{2, 3, 2});
    CHECK(same(pad(cast(x, i64), {{1, 0}}, {.value = -100}), tensor({-100, 1, 2, 3}, i64)));
    CHECK(same(pad(x > 1, {{0, 1}}, {.value = 1}), tensor({0, 1, 1, 1}, boolean)));
    CHECK(same(pad(zeros({2, 0}), {{0, 1}, {1, 1}}, {.value = 1}), ones({3, 2})));
    for (const PadMode mode : {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
        check_op([=](T v) { return pad(v, {{1, 0}, {0, 0}, {2, 1}}, {.mode = mode}); }, {{2, 2, 2, 3}});
        check_op([=](T v) { return pad(v, {{1, 2}, {0, 0}}, {.mode = mode}); }, {{3, 2}});
    }
    check_op([](T v) { return pad(v, {{1, 1}}, {.value = 2}); }, {{2}});
    CHECK_ERROR(pad(x, {{3, 0}}, {.mode = PadMode::reflect}), "pad", "0 to 2", "[3]", "got 3 and 0");
    CHECK_ERROR(pad(x, {{0, 4}}, {.mode = PadMode::circular}), "pad", "0 to 3");
    CHECK_ERROR(pad(Tensor{}, {{0, 1}}, {.mode = PadMode::replicate}), "pad", "[0]");
    CHECK_ERROR(pad(x, {{-1, 0}}), "pad", "-1");
    CHECK_ERROR(pad(x, {{1, 1}, {1, 1}}), "pad", "[3]", "got 2");
    CHECK_ERROR(pad(x, {{1, 1}}, {.mode = PadMode::reflect, .value = 1}), "pad", "constant");
    CHECK_ERROR(pad(cast(x, i64), {{1, 1}}, {.value = 0.5}), "pad", "whole number");
}

TEST_CASE("flip, roll and tile") {
    const Tensor x = reshape(arange(6), {2, 3});
    CHECK(same(flip(x, 0), tensor({3, 4, 5, 0, 1, 2}, {2, 3}, i64)));
    CHECK(same(flip(arange(100, u8), -1), cast(99 - arange(100), u8)));
    CHECK(roll(x, 7, -1).to_vector() == Values{2, 0, 1, 5, 3, 4});
    CHECK(same(roll(x, -3, 1), x));
    CHECK(same(tile(x, {2}), concat({x, x}, 1)));
    CHECK(tile(x, {0, 1}).shape() == Shape{0, 3});
    CHECK(roll(flip(zeros({2, 0}), {0, 1}), 1, 1).shape() == Shape{2, 0});
    check_op([](T v) { return flip(v, {0, 1}); }, {{2, 3, 2}});
    check_op([](T v) { return roll(v, 1, 1); }, {{2, 3, 2}});
    check_op([](T v) { return tile(v, {2, 3}); }, {{2, 1, 2}});
    CHECK_ERROR(flip(x, {1, -1}), "flip", "twice");
    CHECK_ERROR(roll(x, 1, 2), "roll", "[2, 3]");
    CHECK_ERROR(tile(x, {-1}), "tile", "[-1]");
}

TEST_CASE("cumprod is right at zeros, to second order") {
    check_op([](T v) { return cumprod(v, 1); }, {{2, 4, 2}});
    check_op([](T v) { return cumprod(v, -1); }, {{2, 5}});
    const auto last = [](T v) { return cumprod(v)[2]; };
    CHECK(hessian(last, tensor({0, 5, 0})).to_vector() == Values{0, 0, 5, 0, 0, 0, 5, 0, 0});
    CHECK(gradient(last, tensor({2, 0, 3, inf})).to_vector() == Values{0, 6, 0, 0});
    CHECK(same(cumprod(tensor({2, 3, -4}, i64)), tensor({2, 6, -24}, i64)));
    CHECK(slopes_of_sum([](T v) { return cumprod(v); }, Tensor{}).empty());
}

TEST_CASE("logaddexp") {
    check_op([](T a, T b) { return logaddexp(a, b); }, {{2, 3}, {3}});
    check_op([](T a) { return logaddexp(a[0], a[1]); }, {{2}});
    check_op([](T a, T b) { return elementwise([](auto s, auto t) { return logaddexp(s, t); }, a, b); }, {{3}, {3}});
    CHECK(logaddexp(1000, 1000) == 1000 + std::numbers::ln2);
    CHECK_THAT(logaddexp(0, -50.0), WithinRel(std::exp(-50.0), 1e-14));
    CHECK(std::isnan(logaddexp(not_a_number, -inf)));

    using Form = Real (*)(T);
    for (const Form f : {Form([](T v) { return logaddexp(v[0], v[1]); }),
                         Form([](T v) { return sum(logaddexp(row(v, 0), row(v, 1))); })}) {
        const auto check = [&](double a, double b, double y, const Values& slopes, double curvature) {
            INFO(a << " and " << b);
            const Tensor x = tensor({a, b}, f64);
            CHECK(f(x) == y);
            CHECK(gradient(f, x).to_vector() == slopes);
            CHECK(hessian(f, x).to_vector() == Values{curvature, -curvature, -curvature, curvature});
        };
        check(0, 0, std::numbers::ln2, {0.5, 0.5}, 0.25);
        check(-inf, 2, 2, {0, 1}, 0);
        check(-inf, -inf, -inf, {0, 0}, 0);
        check(inf, -inf, inf, {1, 0}, 0);
        check(inf, inf, inf, {0.5, 0.5}, 0);
    }
}

TEST_CASE("normalize and cosine_similarity") {
    check_op([](T v) { return normalize(v, {.axis = 0}); }, {{3, 2}});
    check_op([](T a, T b) { return cosine_similarity(a, b); }, {{2, 1, 3}, {2, 3}});
    CHECK(relative_error(normalize(tensor({3e30, 4e30})), tensor({0.6, 0.8})) < 1e-6);
    CHECK(value(cosine_similarity(zeros({3}), ones({3}))) == 0);
    const auto squares = [](T v) { return sum(square(normalize(v, {.eps = 0.5}))); };
    CHECK(hessian(squares, zeros({2})).to_vector() == Values{8, 0, 0, 8});
    CHECK_ERROR(normalize(arange(3)), "normalize", "i64");
    CHECK_ERROR(normalize(ones({3}), {.eps = -1}), "normalize", "eps");
    CHECK_ERROR(cosine_similarity(ones({3}), ones({2})), "cosine_similarity", "[3]", "[2]");
}

TEST_CASE("randint and sample_classes draw with the right frequencies") {
    Rng rng(7);
    const auto check = [](T draws, const Values& expected, T shares) {
        const Unique seen = unique_all(draws);
        REQUIRE(seen.values.to_vector() == expected);
        CHECK(max(abs(cast(seen.counts, f32) / static_cast<double>(draws.size()) - shares)) < 0.012);  // 4 deviations
    };
    check(randint({30'000}, -1, 2, rng), {-1, 0, 1}, full({3}, 1.0 / 3));
    const Tensor logits = 1000 + log(tensor({0, 0.1, 0, 0.6, 0.3, 0}, f64));
    check(sample_classes(tile(logits, {30'000, 1}), rng), {1, 3, 4}, tensor({0.1, 0.6, 0.3}));
    CHECK(sample_classes(logits).rank() == 0);
    constexpr Index most = std::numeric_limits<Index>::max();
    CHECK(unique(randint({50}, -most, most, rng) > 0).size() == 2);
    CHECK_ERROR(randint({1}, 3, 3), "randint", "3 and 3");
    CHECK_ERROR(sample_classes(tensor({0, 0, -inf, -inf}, {2, 2})), "sample_classes", "-inf in row 1");
    CHECK_ERROR(sample_classes(tensor({0, not_a_number})), "sample_classes", "nan");
}

TEST_CASE("ignored labels") {
    const Tensor labels = tensor({2, -100, 0}, i64);
    check_op([&](T v) { return cross_entropy(v, labels, {.ignore_label = -100}); }, {{3, 4}});
    for (const double smoothing : {0.0, 0.1}) {
        Tensor logits = randn({3, 4}, f64);
        logits(1, 2) = not_a_number;
        const Tensor each = cross_entropy(
            logits, labels, {.reduction = Reduction::none, .label_smoothing = smoothing, .ignore_label = -100});
        const auto loss = [&](T v, T target) {
            return cross_entropy(v, target, {.label_smoothing = smoothing, .ignore_label = -100});
        };
        const auto [mean_loss, g] = value_and_gradient([&](T v) { return loss(v, labels); }, logits);
        CHECK(each[1] == 0);
        CHECK_THAT(mean_loss, WithinRel(value(sum(each)) / 2, 1e-14));
        CHECK(same(row(g, 1), zeros({4}, f64)));

        const auto [none, flat] = value_and_gradient([&](T v) { return loss(v, full({3}, -100, i64)); }, logits);
        CHECK(none == 0);
        CHECK(same(flat, zeros_like(logits)));
    }
    CHECK(cross_entropy(tensor({0, -1000, 0, 0}, {2, 2}), tensor({0, 255}, u8),
                        {.reduction = Reduction::sum, .ignore_label = 255}) == 0);
    CHECK_ERROR(cross_entropy(zeros({3, 4}), labels, {.ignore_label = -1}), "cross_entropy", "-100 at position 1");
    CHECK_ERROR(cross_entropy(zeros({3, 4}), ones({3, 4}), {.ignore_label = 0}), "cross_entropy", "integer labels");
}
