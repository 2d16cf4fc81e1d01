// Adapters, lazy weights, and the loss on a large vocabulary.

#include "support.hpp"
#include "support/thresholds.hpp"

using namespace ebb;
using namespace ebb::testing;

namespace {

struct Tunable {
    Embedding tokens{6, 4};
    Chain body{Dense{4, 5, tanh}, LayerNorm{5}, Dense{5, 4, {.bias = false}}};
    std::vector<TransformerBlock> blocks{TransformerBlock{4, 2, 8}};
    Dense head{tokens.weight};
    EBB_FIELDS(tokens, body, blocks, head)

    Tensor operator()(const Tensor& ids) const { return head(blocks[0](body(tokens(ids)))); }
};

std::vector<std::string> trained_names(const auto& model) {
    std::vector<std::string> names;
    for (const auto& [name, p] : params(model).named()) {
        if (!p.frozen()) names.push_back(name);
    }
    return names;
}

void randomise_trained(const auto& model) {
    for (Param p : params(model)) {
        if (!p.frozen()) p = 0.5 * randn(p.shape(), p.dtype());
    }
}

int draws = 0;
Tensor counted_draw(const Shape& shape, DType dtype, Rng& rng) {
    ++draws;
    return randn(shape, dtype, rng);
}

}  // namespace

TEST_CASE("add_lora adapts the named layers of any tree, changes no result, and freezes the rest") {
    Tunable model;
    const Tensor ids = tensor({1, 5, 0}, i64), before = model(ids);
    add_lora(model, {.rank = 2, .targets = {"body.0", "out_proj"}});
    add_lora(model, {.rank = 3, .targets = {"head"}});
    CHECK(trained_names(model) ==
          std::vector<std::string>{"body.0.lora.a", "body.0.lora.b", "blocks.0.self_attn.out_proj.lora.a",
                                   "blocks.0.self_attn.out_proj.lora.b", "head.lora.a", "head.lora.b"});
    CHECK(same(model(ids), before));
    CHECK(model.head.label() == "Dense{4, 6, no bias, lora 3}");

    const Tunable copy = model, apart = clone(model);
    randomise_trained(model);
    CHECK(relative_error(model(ids), before) > 0.01);
    CHECK(same(copy(ids), model(ids)));
    CHECK(same(apart(ids), before));

    const Tensor tuned = model(ids), table = model.tokens.weight;
    merge_lora(model);
    CHECK(trained_names(model).empty());
    CHECK(relative_error(model(ids), tuned) < 1e-5);
    CHECK(same(model.tokens.weight, table));
    CHECK(same(copy(ids), tuned));
}

TEST_CASE("an adapter adds alpha / rank times its product, before the activation") {
    Dense layer{3, 4, tanh, {.dtype = f64}};
    add_lora(layer, {.rank = 2, .alpha = 6});
    randomise_trained(layer);
    const Tensor x = randn({5, 3}, f64), weight = layer.weight + 3 * matmul(layer.lora->b, layer.lora->a);
    CHECK(relative_error(layer(x), tanh(matmul(x, transpose(weight)) + layer.bias)) < 1e-14);
    unfreeze(layer);
    check_layer(layer, {2, 3});
}

TEST_CASE("an adapter on a bf16 weight trains, and merges without rounding") {
    Dense layer = cast(Dense{3, 4}, bf16);
    add_lora(layer);
    randomise_trained(layer);
    const Tensor x = randn({5, 3}), tuned = layer(x);
    const auto loss = [&](const Dense& m) { return sum(square(m(x))); };
    CHECK(relative_error(gradient(loss, layer).lora->a, gradient(loss, cast(layer, f32)).lora->a) < 1e-6);
    merge_lora(layer);
    CHECK(relative_error(layer(x), tuned) < 1e-6);
}

TEST_CASE("a layer that stands twice in a tree has one adapter, and stays tied when merged") {
    const Dense shared{3, 3};
    std::array<Dense, 2> twice{shared, shared};
    add_lora(twice);
    CHECK(same_cell(twice[0].lora->a, twice[1].lora->a));
    merge_lora(twice);
    CHECK(same_cell(twice[0].weight, twice[1].weight));
}

TEST_CASE("add_lora and merge_lora refuse what they cannot do, and change nothing") {
    Tunable model;
    CHECK_ERROR(add_lora(model, {.targets = {"head", "proj"}}), "'proj'", "linear1, linear2, out_proj");
    CHECK_ERROR(add_lora(model, {.targets = {"tokens"}}), "no Dense layer is named");
    CHECK_ERROR(add_lora(model, {.rank = 0}), "rank");
    CHECK_ERROR(merge_lora(model), "got none");
    CHECK(trained_names(model) == params(model).names());
    add_lora(model, {.targets = {"head"}});
    CHECK_ERROR(add_lora(model), "'head' has an adapter already");
    CHECK(trained_names(model).size() == 2);
    model.head.lora->b = Param{zeros({1, 8})};
    CHECK_ERROR(model.head(ones({4})), "expected an adapter", "[1, 8]");
}

TEST_CASE("a lazy weight is drawn only if it is read, and the same whenever that is") {
    const auto build = [] {
        seed(3);
        return with_lazy_weights([] {
            return std::array{Dense{3, 4, {.init = counted_draw}}, Dense{3, 4, {.init = counted_draw}}};
        });
    };
    draws = 0;
    std::array<Dense, 2> first = build(), second = build();
    first[0].weight = ones({4, 3});
    CHECK(draws == 0);
    const Tensor other = second[0].weight + 0;
    CHECK(same(first[1].weight, second[1].weight));
    CHECK_FALSE(same(other, second[1].weight));
    CHECK(draws == 3);
    const Dense eager{3, 4, {.init = counted_draw}};
    CHECK(draws == 4);
}

TEST_CASE("linear_cross_entropy is the loss of the layer's logits, to second order") {
    const Tensor labels = tensor({4, 0, -1, 2, 2, 1}, {2, 3}, i64);
    const auto each = [&](const Tensor& x, const Tensor& w, const Tensor& b) {
        return linear_cross_entropy(x, Dense{w, b}, labels, {.reduction = Reduction::none, .ignore_label = -1});
    };
    check_op(each, {{2, 3, 3}, {5, 3}, {5}});
    check_op([&](const Tensor& x, const Tensor& w) { return linear_cross_entropy(x, Dense{w}, abs(labels)); },
             {{2, 3, 3}, {5, 3}});

    const double size = GENERATE(1, 30, 1e4);
    Dense head{randn({5, 3}, f64), tensor({-inf, -inf, 0, 1, 2}, f64)};
    if (GENERATE(false, true)) add_lora(head);
    const Tensor x = size * randn({2, 3, 3}, f64), possible = where(labels < 0, labels, maximum(labels, 2));
    for (const Reduction how : {Reduction::mean, Reduction::sum}) {
        const auto blocked = [&](const Tensor& h, const Dense& m) {
            return linear_cross_entropy(h, m, possible, {.reduction = how, .ignore_label = -1});
        };
        const auto plain = [&](const Tensor& h, const Dense& m) {
            return cross_entropy(m(h), possible, {.reduction = how, .ignore_label = -1});
        };
        const auto got = under(as_if_large, [&] { return value_and_gradient(blocked, x, head); });
        const auto expected = value_and_gradient(plain, x, head);
        CHECK_THAT(got.value, WithinRel(expected.value, 1e-12));
        CHECK(relative_error(std::get<0>(got.gradient), std::get<0>(expected.gradient)) < 1e-11);
        CHECK(relative_error(flatten(std::get<1>(got.gradient)), flatten(std::get<1>(expected.gradient))) < 1e-11);
    }
}

TEST_CASE("linear_cross_entropy keeps a confident row's loss, passes on NaN, and checks its input") {
    const Dense head{eye(2)};
    const auto loss = [&](const Tensor& x) { return linear_cross_entropy(x, head, zeros({}, i64)); };
    const auto confident = value_and_gradient(loss, tensor({40, 0}));
    CHECK_THAT(confident.value, WithinRel(std::exp(-40.0), 1e-5));
    CHECK(relative_error(confident.gradient, std::exp(-40.0) * tensor({-1, 1})) < 1e-5);
    CHECK(std::isnan(value(loss(tensor({0, not_a_number})))));
    CHECK(value(linear_cross_entropy(ones({3, 2}), head, ones({3}, i64), {.ignore_label = 1})) == 0);

    CHECK_ERROR(linear_cross_entropy(ones({2, 2}), head, tensor({0, 2}, i64)), "from 0 to 1, got 2 at position 1");
    CHECK_ERROR(linear_cross_entropy(ones({2, 2}), head, zeros({3}, i64)), "labels of shape [2]");
    CHECK_ERROR(linear_cross_entropy(ones({2, 3}), head, zeros({2}, i64)), "Dense{2, 2", "[2, 3]");
    CHECK_ERROR(linear_cross_entropy(ones({2, 2}, f64), head, zeros({2}, i64)), "dtype f32, got f64");
    CHECK_ERROR(linear_cross_entropy(ones({2, 2}), Dense{2, 2, softmax}, zeros({2}, i64)), "gives logits");
}
