// Where an op has a quicker way for some shapes or numbers, both ways give what the definition does.

#include "ebb/io/augment.hpp"
#include "ebb/io/preprocess.hpp"
#include "ops/common.hpp"

TEST_CASE("small whole and half powers are as accurate as the others, whatever their neighbours") {
    Values bases{0.0, -0.0, inf, -inf, not_a_number, 1e155, -1e103, 1e-310, 1e-42, 3e19, -1};
    for (const double x : randn({50}, f64).to_vector()) bases.push_back(x);
    for (const DType dtype : {f32, f64}) {
        const Tensor x = tensor(bases, dtype);
        for (double b = -3.5; b <= 4.5; b += 0.5) {
            const Values y = pow(x, b).to_vector(), given = x.to_vector();
            for (std::size_t i = 0; i < y.size(); ++i) {
                const double exact = value(full({}, std::pow(given[i], b), dtype));
                const double slack =
                    dtype == f32 ? 1.3e-7 * std::abs(exact) + 2e-45 : 2.3e-16 * std::abs(exact) + 1e-323;
                INFO(fmt::format("pow({}, {}) in {} gave {}", given[i], b, dtype, y[i]));
                REQUIRE((std::isnan(exact)
                             ? std::isnan(y[i])
                             : std::signbit(y[i]) == std::signbit(exact) &&
                                   (y[i] == exact || (std::isfinite(exact) && std::abs(y[i] - exact) <= slack))));
            }
            const Tensor some = slice(x, 0, 11, 61), mixed = pow(unsqueeze(abs(some), 1), tensor({b, 0.3}, dtype));
            CHECK(slice(mixed, 1, 0, 1).to_vector() == pow(abs(some), b).to_vector());
        }
    }
    check_op([](T x) { return pow(x, 3) + pow(x, -1.5); }, {{19}}, {.low = 0.5});
}

TEST_CASE("clamp passes a NaN on, and the gradient of an element on a bound") {
    const Tensor x = tensor({-2.0, -1.0, 0.5, 1.0, inf, not_a_number});
    for (const auto& forced : {as_if_small, only_fused}) {
        under(forced, [&] {
            CHECK(same(clamp(x, -1, 1), tensor({-1.0, -1.0, 0.5, 1.0, 1.0, not_a_number})));
            CHECK(same(gradient([](T v) { return sum(clamp(v, -1, 1)); }, x), tensor({0, 1, 1, 1, 0, 1})));
        });
    }
    check_op([](T v) { return square(clamp(2 * v, -1, 1.5)); }, {{3, 7}});
    CHECK(gradient([&](Real high) { return sum(clamp(slice(x, 0, 0, 5), -1, high)); }, 0.75) == 2);
}

TEST_CASE("sums over both ends of a tensor") {
    const Tensor x = randn({3, 2, 5, 7}, f64);
    CHECK(relative_error(sum(x, {0, -1, 2}), sum(sum(x, {2, 3}), 0)) < 1e-14);
    CHECK(relative_error(mean(x, {0, 3}, {.keep_dims = true}), reshape(mean(mean(x, 3), 0), {1, 2, 5, 1})) < 1e-14);
    CHECK(same(sum(zeros({0, 2, 3}), {0, 2}), zeros({2})));
    CHECK_ERROR(sum(x, {0, 3, 3}), "twice");
    check_op([](T a, T b) { return square(mean(a * b, {0, 2})); }, {{2, 3, 4}, {3, 1}});
}

TEST_CASE("sums down wide and narrow matrices, and of integers") {
    for (const Shape& shape : {Shape{2, 259, 1301}, Shape{2, 255, 301}, Shape{3, 9, 67}, Shape{3, 7, 63},
                               Shape{7, 13, 1}, Shape{5, 65, 1}}) {
        const Tensor x = randint(shape, -99, 99);
        CHECK(same(sum(cast(x, f32), 1), cast(sum(x, 1), f32)));
        CHECK(same(under(as_if_large, [&] { return mean(cast(x, f64), 1); }), cast(sum(x, 1), f64) / shape[1]));
    }
    constexpr Index most = std::numeric_limits<Index>::max();
    CHECK(sum(tensor({most, most, 3, -most, -most}, i64)) == 3);
    CHECK(sum(arange(200'001, i64) - 100'003) == -3 * 200'001);
}

TEST_CASE("linspace meets both ends, and whole steps exactly") {
    CHECK(same(linspace(0, 49, 50, i64), arange(50, i64)));
    CHECK(same(linspace(1200, 0, 1201), 1200 - arange(1201, f32)));
    const Values odd = linspace(0.1, 0.7, 1000, f64).to_vector();
    CHECK((odd.front() == 0.1 && odd.back() == 0.7 && std::is_sorted(odd.begin(), odd.end())));
    CHECK(linspace(-1.5e308, 1.5e308, 3, f64).to_vector() == Values{-1.5e308, 0, 1.5e308});
    for (Index count = 2; count < 100; ++count) {
        for (const Index last : {2, 30, 49}) {
            const auto points = linspace(0, static_cast<double>(last), count, i64).to_vector<Index>();
            for (Index i = 0; i < count; ++i) REQUIRE(points[i] == i * last / (count - 1));
        }
        REQUIRE(same(linspace(-1, 1, count, f64), -flip(linspace(-1, 1, count, f64), 0)));
    }
    CHECK(linspace(1, inf, 2).to_vector() == Values{1, inf});
    CHECK(linspace(2, 5, 1).to_vector() == Values{2});
    CHECK(linspace(2, 5, 0).size() == 0);
}

TEST_CASE("a fused operand that broadcasts is read right, whether tiles lie within its runs or across them") {
    for (const Index width : {300, 1024, 2600}) {
        const Tensor x = randn({3, 2, width}), across = randn({3, 1, width}), along = randn({2, 1});
        const auto f = [](T a, T b, T c) { return (a * c - b) * c + b; };
        const auto all = [&] {
            const auto [da, db, dc] = gradient([&](T a, T b, T c) { return sum(sin(f(a, b, c))); }, x, across, along);
            return std::array{f(x, across, along), da, db, dc};
        };
        const std::array fused = under(only_fused, all), plain = under(as_if_small, all);
        for (std::size_t k = 0; k < plain.size(); ++k) CHECK(relative_error(fused[k], plain[k]) < 1e-5);
    }
    CHECK(same(sum(full({2, 70'001}, 255, u8), 1), full({2}, 255 * 70'001, i64)));
}

TEST_CASE("products of many short rows are those of each") {
    Tensor x = randn({9, 5}, f64);
    x(3, 2) = 0;
    CHECK(relative_error(prod(x, 1), reshape(slice(cumprod(x, 1), 1, 4, 5), {9})) < 1e-14);
    check_op([](T v) { return prod(v, 1); }, {{9, 5}});
}

TEST_CASE("a Standardiser of many blocks of rows has their mean and deviation") {
    const Tensor x = 3 * randn({9000, 11}, f64) + 1e6;
    const Standardiser fitted = Standardiser::fit(x);
    CHECK(relative_error(fitted.mean, mean(x, 0)) < 1e-14);
    CHECK(relative_error(fitted.scale, sqrt(variance(x, 0, {.correction = 0}))) < 1e-10);
}

TEST_CASE("short rows are moved and normalised as long ones are") {
    for (const Index width : {1, 3, 8, 17, 70}) {
        const Tensor x = randint({131, width}, 0, 256);
        for (const DType dtype : {f32, f64, u8, i64}) {
            const Tensor given = cast(x, dtype), turned = transpose(given), repeated = tile(row(given, 1), {131, 1});
            const Tensor joined = concat({given, flip(given, 1), roll(given, 1, 1)}, 1);
            bool agree = true;
            for (Index i = 0; i < 131; i += 5) {
                for (Index j = 0; j < width; ++j) {
                    agree = agree && turned(j, i) == x(i, j) && repeated(i, j) == x(1, j) && joined(i, j) == x(i, j) &&
                            joined(i, 2 * width - 1 - j) == x(i, j) &&
                            joined(i, 2 * width + (j + 1) % width) == x(i, j);
                }
            }
            CHECK(agree);
        }
        const Tensor logits = randn({131, width}, f64), dy = randn({131, width}, f64);
        const auto both = [&](const std::function<Tensor(T)>& f) {
            return stack({f(logits), gradient([&](T v) { return sum(f(v) * dy); }, logits)});
        };
        CHECK(relative_error(both([](T v) { return log_softmax(v); }),
                             both([](T v) { return v - logsumexp(v, 1, {.keep_dims = true}); })) < 1e-13);
        CHECK(same(argmax(cast(x, f32), 1), argmax(x, 1)));
    }
    CHECK(same(argmax(tensor({1.0, 5.0, not_a_number, not_a_number}, {1, 4}), 1), tensor({2}, i64)));
}

TEST_CASE("planes are resized and pooled together as they are alone") {
    const Tensor x = cast(randint({1, 37, 9, 45}, 0, 9), f32);
    const std::vector<AnyLayer> layers{Upsample{1.7},
                                       Upsample{0.6, {.mode = Interpolation::linear}},
                                       MeanPool2d{3, {.stride = 2, .padding = 1}},
                                       AdaptiveMeanPool{{1, 4}},
                                       AdaptiveMaxPool{{4, 11}},
                                       GlobalMaxPool{}};
    for (const AnyLayer& layer : layers) {
        const auto loss = [&](T v) { return sum(square(layer(v))); };
        std::vector<Tensor> values, gradients;
        for (const Tensor& plane : split(x, 37, 1)) {
            values.push_back(layer(plane));
            gradients.push_back(gradient(loss, plane));
        }
        CHECK(relative_error(layer(x), concat(values, 1)) < 1e-6);
        CHECK(relative_error(gradient(loss, x), concat(gradients, 1)) < 1e-6);
    }
    CHECK(same(MeanPool2d{7}(ones({2, 3, 14, 14})), ones({2, 3, 2, 2})));
    const Tensor signal = uniform({1, 3, 300'000});
    CHECK(relative_error(AdaptiveMeanPool{2}(signal), mean(reshape(signal, {1, 3, 2, -1}), -1)) < 2e-7);
    CHECK(same(AdaptiveMaxPool{250}(signal), max(reshape(signal, {1, 3, 250, -1}), -1)));
    CHECK(same(resize_images(cast(x, u8), 20, 13), cast(round_even(resize_images(x, 20, 13)), u8)));
    check_op([](T v) { return square(center_crop(v, 2, 3)); }, {{2, 4, 6}});
}

TEST_CASE("smoothed and weighted labels give the loss of their rows of probabilities") {
    const Tensor labels = tensor({0, 10, 3, 3}, i64), hot = cast(unsqueeze(labels, 1) == arange(11), f64);
    const Tensor logits = randn({4, 11}, f64) + 1e6, weights = uniform({11}, f64);
    for (const double share : {0.1, 1.0}) {
        const auto loss = [=](T v) { return cross_entropy(v, labels, {.label_smoothing = share}); };
        CHECK(std::abs(value(loss(logits) - cross_entropy(logits, hot * (1 - share) + share / 11))) < 1e-13);
        check_op(loss, {{4, 11}});
    }
    const CrossEntropyOptions<> weighted{.reduction = Reduction::sum, .class_weights = weights};
    CHECK(std::abs(value(cross_entropy(logits, labels, weighted) - cross_entropy(logits, hot, weighted))) < 1e-13);
}

TEST_CASE("BatchNorm rescales only the channels whose squares would overflow") {
    for (const Shape& shape : {Shape{70, 19, 1}, Shape{70, 19, 3}, Shape{3, 19, 40}}) {
        const Tensor x = randn(shape), scales = unsqueeze(where(arange(19) == 9, 1e30, 1), 1);
        const BatchNorm layer{19, {.epsilon = 1e-12}};
        CHECK(relative_error(layer(x * scales), layer(x)) < 1e-5);
    }
}

TEST_CASE("draws in bulk are those of one draw after another") {
    Rng bulk(7), single(7);
    const Tensor normals = randn({1301}, f64, bulk), numbers = randint({999}, -2, 598, bulk);
    const std::vector<Index> order = permutation(1030, bulk).to_vector<Index>();
    // One normal is the first of a pair.
    for (Index i = 0; i < normals.size(); i += 2) REQUIRE(std::abs(value(normals[i]) - single.normal()) < 1e-14);
    for (Index i = 0; i < numbers.size(); ++i) REQUIRE(numbers[i] == single.below(600) - 2);
    std::vector<Index> shuffled = arange(1030).to_vector<Index>();
    for (Index i = 1030; i > 1; --i) std::swap(shuffled[i - 1], shuffled[single.below(i)]);
    CHECK(order == shuffled);
    CHECK(bulk == single);
}
