#include "support.hpp"
#include "support/reference.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using namespace ebb::testing;

namespace {

/// The textbook form, for masks that leave every query a key.
Tensor attention_by_hand(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& allowed) {
    const Tensor scores = matmul(q, transpose(k)) / std::sqrt(static_cast<double>(q.shape(-1)));
    return matmul(softmax(where(allowed, scores, -inf)), v);
}

Tensor as_scores(Tensor mask) {
    while (mask.rank() < 4) mask = unsqueeze(mask, 0);
    return mask;
}

Tensor causal_mask(Index queries, Index keys) {
    return arange(keys) <= unsqueeze(arange(queries), 1) + (keys - queries);
}

/// The result and the three gradients of a weighted sum of it, in one vector.
Tensor with_gradients(auto f, const Tensor& q, const Tensor& k, const Tensor& v) {
    const auto [y, back] = pullback(f, q, k, v);
    const auto [dq, dk, dv] = back(cos(reshape(arange(y.size(), y.dtype()), y.shape())));
    return concat({reshape(y, {-1}), reshape(dq, {-1}), reshape(dk, {-1}), reshape(dv, {-1})});
}

}  // namespace

TEST_CASE("attention gives PyTorch's values and gradients") {
    const DType dtype = GENERATE(f32, f64);
    for (const bool additive : {true, false}) {
        Reference torch("attention", additive ? "additive" : "grouped", dtype);
        const auto f = [&](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
            if (!additive) return attention(q, k, v, {.causal = true});
            return attention(q, k, v, {.mask = as_scores(mask), .scale = 0.3});
        };
        const auto [y, back] = pullback(f, torch["q"], torch["k"], torch["v"], additive ? torch["mask"] : Tensor{});
        const auto [dq, dk, dv, dmask] = back(torch["d y"]);
        torch.expect("y", y);
        torch.expect("d q", dq);
        torch.expect("d k", dk);
        torch.expect("d v", dv);
        if (additive) torch.expect("d mask", dmask);
        torch.expect_all_used();
    }
}

TEST_CASE("attention's derivatives match finite differences") {
    const auto with = [](const AttentionOptions& options) {
        return [=](const Tensor& q, const Tensor& k, const Tensor& v) {
            Rng rng(5);
            AttentionOptions seeded = options;
            seeded.rng = &rng;
            return attention(q, k, v, seeded);
        };
    };
    check_op(with({.causal = true}), {{2, 4, 5, 3}, {2, 2, 7, 3}, {2, 2, 7, 2}});
    check_op(with({.causal = true, .dropout = 0.3}), {{2, 2, 7, 2}, {2, 1, 4, 2}, {2, 1, 4, 2}});
    check_op(with({.mask = tensor({1, 0, 0, 0, 1, 0, 0, 0, 0, 0}, {2, 1, 5}, boolean)}),
             {{2, 4, 3}, {2, 5, 3}, {2, 5, 1}});
    check_op([](const Tensor& x) { return attention(x, x, reshape(x, {4, 3})); }, {{4, 3}});
    for (const Shape& mask : {Shape{1, 1, 4, 5}, Shape{2, 1, 1, 5}, Shape{2, 2, 4, 5}}) {
        const auto biased = [](const Tensor& q, const Tensor& k, const Tensor& bias) {
            return attention(q, k, k, {.mask = bias, .causal = true});
        };
        check_op(biased, {{2, 2, 4, 3}, {2, 2, 5, 3}, mask});
    }
}

TEST_CASE("attention is the textbook's at lengths around its tiles") {
    const DType dtype = GENERATE(f32, f64);
    const Index wide = detail::thresholds.attention_queries, deep = detail::thresholds.attention_keys;
    seed(3);
    for (const auto& [queries, keys, width] : std::vector<std::array<Index, 3>>{
             {1, 2 * deep + 1, 32}, {wide, wide, 1}, {wide + 1, deep + 1, 17}, {2 * wide + 19, 2 * deep + 19, 70}}) {
        const Tensor q = 3 * randn({1, 2, queries, width}, dtype), k = randn({1, 2, keys, width}, dtype),
                     v = randn({1, 2, keys, width}, dtype);
        // The band hides whole tiles, before the first that is seen and after it.
        const Tensor causal = causal_mask(queries, keys),
                     band = causal & (arange(keys) > unsqueeze(arange(queries), 1) + (keys - queries - 9));
        const auto expect = [&](const AttentionOptions& options, const Tensor& allowed) {
            const Tensor ours = with_gradients([&](auto... x) { return attention(x..., options); }, q, k, v);
            const Tensor theirs = with_gradients([&](auto... x) { return attention_by_hand(x..., allowed); },
                                                 cast(q, f64), cast(k, f64), cast(v, f64));
            CHECK(relative_error(ours, theirs) < (dtype == f32 ? 2e-5 : 1e-13));
        };
        INFO(queries << " by " << keys);
        expect({}, ones({}, boolean));
        expect({.causal = true}, causal);
        expect({.mask = as_scores(band)}, band);
        expect({.mask = cast(where(as_scores(band), 0, -inf), dtype)}, band);
    }
}

TEST_CASE("a query that sees no key gives zeros") {
    const Tensor zero = zeros({1, 1, 2, 1}), v = tensor({2, 6}, {1, 1, 2, 1}),
                 allowed = tensor({1, 1, 0, 0}, {1, 1, 2, 2}, boolean);
    for (const Tensor& mask : {allowed, where(allowed, 0, -inf)}) {
        const auto f = [&](const Tensor& q, const Tensor& values) {
            return attention(q, zero, values, {.mask = mask});
        };
        const auto [y, back] = pullback(f, zero, v);
        const auto [dq, dv] = back(ones_like(y));
        CHECK(y.to_vector() == std::vector<double>{4, 0});
        CHECK(dq.to_vector() == std::vector<double>{0, 0});
        CHECK(dv.to_vector() == std::vector<double>{0.5, 0.5});
        CHECK(jvp(f, zero, zero + 1, v, v).second.to_vector() == std::vector<double>{4, 0});
    }
    CHECK(same(attention(ones({2, 3}), ones({0, 3}), ones({0, 4})), zeros({2, 4})));
    CHECK(gradient([](const Tensor& x) { return sum(attention(x, x, x)); }, ones({0, 2, 3, 4})).size() == 0);
}

TEST_CASE("a mask of padding is never taken for one of queries or heads") {
    const Tensor zero = zeros({2, 2, 1}), v = tensor({1, 100, 2, 4}, {2, 2, 1});
    const Tensor real = arange(2) < tensor({1, 2}, {2, 1}, i64);
    const std::vector<double> expected{1, 1, 3, 3};
    CHECK(attention(zero, zero, v, {.key_mask = real}).to_vector() == expected);
    CHECK(attention(zero, zero, v, {.mask = unsqueeze(real, 1)}).to_vector() == expected);
    CHECK_ERROR(attention(zero, zero, v, {.mask = real}), "[batch, queries, keys] = [2, 2, 2]", ".key_mask");
    CHECK(attention(row(zero, 0), row(zero, 0), row(v, 0), {.key_mask = row(real, 0)}).to_vector() ==
          std::vector<double>{1, 1});

    const Tensor heads = zeros({2, 2, 2, 1}), values = stack({v, v}, 1);
    CHECK(attention(heads, heads, values, {.key_mask = real}).to_vector() ==
          std::vector<double>{1, 1, 1, 1, 3, 3, 3, 3});
    for (const Tensor& mask : {row(real, 0), real, unsqueeze(real, 1)}) {
        CHECK_ERROR(attention(heads, heads, values, {.mask = mask}), "[batch, heads, queries, keys]", ".key_mask");
    }
    CHECK_ERROR(attention(zero, zero, v, {.key_mask = row(real, 0)}), "[batch, keys] = [2, 2]", "[2]");
    CHECK_ERROR(attention(zero, zero, v, {.key_mask = cast(real, f32)}), ".key_mask", "got f32");
}

TEST_CASE("a key mask combines with the other masks") {
    seed(4);
    const Tensor q = randn({3, 2, 4, 3}, f64), k = randn({3, 2, 5, 3}, f64), causal = as_scores(causal_mask(4, 5));
    const Tensor real = arange(5) < tensor({5, 1, 3}, {3, 1}, i64), both = causal & reshape(real, {3, 1, 1, 5});
    const Tensor expected = with_gradients([&](auto... x) { return attention_by_hand(x..., both); }, q, k, k);
    for (const AttentionOptions& options :
         {AttentionOptions{.key_mask = real, .causal = true}, AttentionOptions{.mask = causal, .key_mask = real},
          AttentionOptions{.mask = cast(where(causal, 0, -inf), f64), .key_mask = real}}) {
        const Tensor ours = with_gradients([&](auto... x) { return attention(x..., options); }, q, k, k);
        CHECK(relative_error(ours, expected) < 1e-13);
    }
    const auto biased = [&](const Tensor& x, const Tensor& bias) {
        return attention(x, x, x, {.mask = bias, .key_mask = real});
    };
    check_op(biased, {{3, 5, 2}, {1, 5, 5}});
}

TEST_CASE("a causal mask is aligned to the last key") {
    CHECK(value(attention(zeros({1, 1}), zeros({3, 1}), tensor({1, 2, 6}, {3, 1}), {.causal = true})) == 3);
    CHECK(attention(zeros({3, 1}), zeros({2, 1}), tensor({1, 2}, {2, 1}), {.causal = true}).to_vector() ==
          std::vector<double>{0, 1, 1.5});
}

TEST_CASE("attention holds at scores of any size, and passes on a NaN") {
    const Tensor v = tensor({2, 6, 100}, {3, 1});
    for (const double size : {1e6, 1e30, -1e30}) {
        const Tensor k = tensor({size, size, size - std::abs(size)}, {3, 1});
        const auto f = [&](const Tensor& values) { return sum(attention(ones({1, 1}), k, values)); };
        CHECK(value(f(v)) == 4);
        CHECK(gradient(f, v).to_vector() == std::vector<double>{0.5, 0.5, 0});
    }
    const Tensor y = attention(ones({3, 1}), tensor({0, 0, not_a_number}, {3, 1}), v, {.causal = true});
    CHECK(same(y, tensor({2, 4, not_a_number}, {3, 1})));
}

TEST_CASE("attention's dropout drops weights at its rate, whatever the tiles") {
    const auto weights = [] {
        Rng rng(1);
        return attention(zeros({300, 1}), zeros({200, 1}), eye(200), {.dropout = 0.25, .rng = &rng});
    };
    const Tensor dropped = weights();
    CHECK_THAT(value(mean(dropped == 0)), WithinAbs(0.25, 0.01));
    CHECK_THAT(value(max(dropped)), WithinRel(1 / 150.0, 1e-6));
    CHECK(same(under(as_if_large, weights), dropped));
}

TEST_CASE("attention never holds the scores") {
    constexpr Index length = 2048;
    const Tensor x = randn({length, 4});
    const auto f = [](const Tensor& h) { return attention(h, h, h, {.causal = true}); };
    const std::size_t before = memory_stats().in_use;
    reset_peak_memory();
    gradient([&](const Tensor& h) { return sum(checkpoint(f)(f(h))); }, x);
    CHECK(memory_stats().peak - before < length * length * sizeof(float) / 10);
}

TEST_CASE("attention names what is wrong") {
    const Tensor x = zeros({2, 4, 3, 8});
    CHECK_ERROR(attention(x, zeros({2, 4, 3, 7}), x), "attention", "one width", "[2, 4, 3, 8]", "[2, 4, 3, 7]");
    CHECK_ERROR(attention(x, x, zeros({2, 4, 5, 8})), "a value for each key", "[2, 4, 5, 8]");
    CHECK_ERROR(attention(x, zeros({2, 3, 3, 8}), zeros({2, 3, 3, 8})), "key heads that divide");
    CHECK_ERROR(attention(x, zeros({1, 4, 3, 8}), zeros({1, 4, 3, 8})), "one batch size");
    CHECK_ERROR(attention(x, x, zeros({8})), "[batch, heads, length, width]");
    CHECK_ERROR(attention(x, x, cast(x, f64)), "attention", "f32", "f64");
    CHECK_ERROR(attention(x, x, x, {.mask = ones({2, 3}, boolean)}), "[2, 4, 3, 3]", "got [2, 3]");
    CHECK_ERROR(attention(x, x, x, {.mask = ones({3, 3}, i64)}), "mask of dtype", "i64");
    CHECK_ERROR(attention(x, x, x, {.dropout = 2}), "dropout in [0, 1]");
    CHECK_ERROR(attention(x, x, x, {.scale = inf}), "finite scale");
}

TEST_CASE("positions are angles") {
    const Tensor table = sinusoidal_positions(3, 5, {.start = 1, .base = 32, .dtype = f64});
    CHECK(relative_error(row(table, 2),
                         tensor({std::sin(3), std::cos(3), std::sin(0.75), std::cos(0.75), std::sin(0.1875)}, f64)) <
          1e-15);

    const Tensor x = tensor({1, 1, 0, 0}, {1, 4});
    const double late = 1e7;
    CHECK(relative_error(rotary(x, {.start = 10'000'000, .base = 9}),
                         tensor({std::cos(late), std::cos(late / 3), std::sin(late), std::sin(late / 3)}, {1, 4})) <
          1e-6);
    CHECK(relative_error(rotary(x, {.start = 1, .interleaved = true}),
                         tensor({std::cos(1) - std::sin(1), std::sin(1) + std::cos(1), 0, 0}, {1, 4})) < 1e-6);
    for (const bool interleaved : {false, true}) {
        check_op([=](const Tensor& h) { return rotary(h, {.start = 2, .interleaved = interleaved}); }, {{2, 3, 6}});
    }
    CHECK_ERROR(rotary(zeros({2, 3})), "rotary", "even width", "[2, 3]");
    CHECK_ERROR(sinusoidal_positions(-1, 4), "sinusoidal_positions", "-1");
}

TEST_CASE("a single query gives what it gives beside another, with every option") {
    const Index heads = GENERATE(2, 6, 10), keys = GENERATE(1, 5, 37);
    const DType dtype = GENERATE(f32, f64);
    const double size = GENERATE(1, 300);
    const Tensor q = size * randn({2, heads, 1, 11}, dtype), k = randn({2, 2, keys, 11}, dtype);
    const Tensor v = randn({2, 2, keys, 83}, dtype), real = arange(keys) < tensor({keys - 1, Index{0}}, {2, 1}, i64);
    for (const AttentionOptions& options : std::vector<AttentionOptions>{{},
                                                                         {.key_mask = real},
                                                                         {.mask = randn({1, heads, 1, keys}, dtype)},
                                                                         {.mask = randn({2, heads, 1, 1}) > 0}}) {
        const auto alone = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
            return attention(a, b, c, options);
        };
        const auto doubled = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
            return slice(attention(concat({a, a}, 2), b, c, options), 2, 0, 1);
        };
        const Tensor expected = with_gradients(doubled, q, k, v);
        const double tolerance = (dtype == f32 ? 2e-5 : 1e-13) * size;
        CHECK(relative_error(with_gradients(alone, q, k, v), expected) <= tolerance);
        CHECK(relative_error(under(as_if_large, [&] { return with_gradients(alone, q, k, v); }), expected) <=
              tolerance);
    }
}

TEST_CASE("a single query's derivatives match finite differences, with dropout and a learned mask") {
    const auto f = [](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
        Rng rng(5);
        return attention(q, k, v, {.mask = mask, .causal = true, .dropout = 0.3, .rng = &rng});
    };
    check_op(f, {{2, 4, 1, 3}, {2, 2, 5, 3}, {2, 2, 5, 2}, {1, 4, 1, 5}});
    Tensor k = ones({3, 2});
    k(1, 0) = not_a_number;
    CHECK(all_true(isnan(attention(ones({1, 2}), k, ones({3, 2})))));
    CHECK(same(attention(ones({1, 2}), ones({0, 2}), ones({0, 3})), zeros({1, 3})));
}

TEST_CASE("attention takes its heads side by side, and a few tokens at a time through a cache") {
    const Tensor q = randn({2, 4, 7, 3}, f64), k = randn({2, 2, 7, 3}, f64), v = randn({2, 2, 7, 5}, f64);
    const Tensor real = arange(7) >= tensor({0, 2}, {2, 1}, i64);
    const auto joined = [](const Tensor& x) { return reshape(transpose(x, 1, 2), {2, x.shape(2), -1}); };
    const bool side_by_side = GENERATE(false, true);
    const auto in_pieces = [&](const std::vector<Index>& ends, bool caches) {
        return [=](const Tensor& a, const Tensor& b, const Tensor& c) {
            KeyValueCache cache;
            std::vector<Tensor> results;
            for (const Index end : ends) {
                const auto piece = [&, begin = cache.length()](const Tensor& x) {
                    return side_by_side ? joined(slice(x, 2, begin, end)) : slice(x, 2, begin, end);
                };
                const Tensor y = attention(piece(a), piece(b), piece(c),
                                           {.key_mask = slice(real, 1, 0, end),
                                            .causal = true,
                                            .heads = side_by_side ? std::optional<Index>(4) : std::nullopt,
                                            .cache = caches ? &cache : nullptr});
                results.push_back(side_by_side ? y : joined(y));
            }
            return concat(results, 1);
        };
    };
    const auto whole = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
        return joined(attention(a, b, c, {.key_mask = real, .causal = true}));
    };
    const Tensor expected = with_gradients(whole, q, k, v);
    CHECK(relative_error(with_gradients(in_pieces({7}, false), q, k, v), expected) < 1e-13);
    CHECK(relative_error(with_gradients(in_pieces({2, 3, 4, 6, 7}, true), q, k, v), expected) < 1e-13);
}

TEST_CASE("attention refuses a cache that does not fit, and leaves it as it was") {
    const Tensor x = randn({2, 3, 8});
    KeyValueCache cache;
    static_cast<void>(attention(x, x, x, {.heads = 2, .cache = &cache}));
    CHECK_ERROR(attention(x, x, x, {.heads = 4, .cache = &cache}), "as in the cache", "[2, 2, 4, 4]", "[2, 4, 2, 2]");
    CHECK_ERROR(attention(x, x, x, {.key_mask = ones({2, 3}, boolean), .heads = 2, .cache = &cache}), "[2, 6]");
    CHECK_ERROR(attention(x, x, x, {.heads = 3, .cache = &cache}), ".heads that divide");
    const auto tracked = [&](const Tensor& y) { return sum(attention(y, y, y, {.heads = 2, .cache = &cache})); };
    CHECK_ERROR(gradient(tracked, x), "outside this gradient call");
    const MultiHeadAttention layer{8, 2};
    CHECK_ERROR(layer(x, {.cache = &cache}), "a cache of its own");
    CHECK(cache.length() == 3);
    cache.clear();
    layer(x, {.cache = &cache});
    CHECK_ERROR(attention(x, x, x, {.heads = 2, .cache = &cache}), "a layer has filled");
}

TEST_CASE("rotary turns each pair of each head by its position times its frequency") {
    const Tensor x = randn({2, 3, 2, 8}, f64), frequencies = tensor({0.3, 2.0}, f64);
    const Tensor positions = tensor({5, 0, 100'000, 7}, {2, 2}, i64);
    const RotaryOptions options{.start = 1, .frequencies = frequencies, .positions = positions, .heads = 2};
    const Tensor angles = reshape(cast(positions, f64) + 1, {2, 1, 2, 1, 1}) * frequencies;
    const std::vector<Tensor> half = split(reshape(x, {2, 3, 2, 2, 4}), 2, -1);
    const Tensor expected =
        concat({half[0] * cos(angles) - half[1] * sin(angles), half[0] * sin(angles) + half[1] * cos(angles)}, -1);
    CHECK(relative_error(rotary(x, options), reshape(expected, x.shape())) < 1e-14);
    CHECK(same(rotary(x, {.positions = tensor({3, 4}, i64)}), rotary(x, {.start = 3})));
    check_op([&](const Tensor& y) { return rotary(y, options); }, {{2, 2, 8}});

    CHECK_ERROR(rotary(x, {.frequencies = frequencies}), ".frequencies of shape [4]");
    CHECK_ERROR(rotary(x, {.positions = arange(3)}), ".positions", "[3]");
    CHECK_ERROR(rotary(x, {.heads = 8}), "even widths");
    const auto learned = [&](const Tensor& f) { return sum(rotary(x, {.frequencies = f, .heads = 2})); };
    CHECK_ERROR(gradient(learned, frequencies), "no gradient");
}
