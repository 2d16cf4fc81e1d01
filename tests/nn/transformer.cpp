#include "ebb/io/checkpoint.hpp"
#include "support.hpp"
#include "support/files.hpp"
#include "support/reference.hpp"

using namespace ebb;
using namespace ebb::testing;

namespace {

void compare_with_pytorch(const std::string& name, const AnyLayer& layer, DType dtype) {
    Reference torch("attention", name, dtype);
    const AnyLayer model = torch.loaded(layer);
    const auto [y, back] = pullback([](const AnyLayer& m, const Tensor& x) { return m(x); }, model, torch["x"]);
    const auto [dmodel, dx] = back(torch["d y"]);
    torch.expect("y", y);
    torch.expect("d x", dx);
    torch.expect_trees(dmodel, model);
    const Grads implicit = gradient([&] { return sum(model(torch["x"]) * torch["d y"]); }, params(model));
    CHECK(same(flatten(implicit), flatten(dmodel)));
    torch.expect_all_used();
}

/// `layer` on `x`, given `pieces` tokens at a time.
Tensor streamed(const TransformerBlock& layer, const Tensor& x, std::initializer_list<Index> pieces) {
    KeyValueCache cache;
    std::vector<Tensor> results;
    for (const Tensor& piece : split(x, pieces, 1)) results.push_back(layer(piece, {.cache = &cache}));
    return concat(results, 1);
}

}  // namespace

TEST_CASE("transformer layers load PyTorch's state_dicts, and give its values and gradients") {
    const DType dtype = GENERATE(f32, f64);
    compare_with_pytorch("self", MultiHeadAttention{4, 2, {.causal = true}}, dtype);
    compare_with_pytorch("norm first", TransformerBlock{4, 2, 6, gelu, {.causal = true, .bias = false}}, dtype);
    compare_with_pytorch("norm last", TransformerBlock{4, 2, 6, {.norm_first = false}}, dtype);

    for (const bool wide : {false, true}) {
        Reference torch("attention", wide ? "wide" : "cross", dtype);
        const auto model = torch.loaded(MultiHeadAttention{4, 2, {.bias = !wide, .memory_width = wide ? 3 : 0}});
        const auto f = [](const MultiHeadAttention& m, const Tensor& x, const Tensor& memory) {
            return m(x, memory, {.key_mask = arange(4) < tensor({4, 2}, {2, 1}, i64)});
        };
        const auto [y, back] = pullback(f, model, torch["x"], torch["memory"]);
        const auto [dmodel, dx, dmemory] = back(torch["d y"]);
        torch.expect("y", y);
        torch.expect("d x", dx);
        torch.expect("d memory", dmemory);
        torch.expect_trees(dmodel, model);
        torch.expect_all_used();
    }
}

TEST_CASE("transformer layers' derivatives match finite differences") {
    seed(1);
    check_layer(MultiHeadAttention{8, 4, {.causal = true, .key_heads = 2, .rotary = true}}, {2, 5, 8});
    check_layer(TransformerBlock{4, 2, 5, gelu, {.norm_first = false}}, {3, 4});
    const MultiHeadAttention cross{4, 2, {.key_heads = 1}};
    check_op([&](const Tensor& x, const Tensor& memory) { return cast(cross, x.dtype())(x, memory); },
             {{2, 3, 4}, {2, 5, 4}});
    const TransformerBlock block{4, 2, 5, gelu, {.causal = true, .dropout = 0.2, .rotary = true}};
    const auto cached = [&](const Tensor& x) {
        seed(2);
        return streamed(cast(block, x.dtype()), x, {2, 1, 2});
    };
    check_op(cached, {{2, 5, 4}});
}

TEST_CASE("rotary positions and key heads are those of the plain ops") {
    const MultiHeadAttention layer{8, 4, {.bias = false, .key_heads = 2, .rotary = true, .rotary_base = 50}};
    const Tensor x = randn({3, 5, 8});
    std::vector<Tensor> parts = split(matmul(x, transpose(layer.in_proj_weight)), {8, 4, 4}, -1);
    for (Tensor& part : parts) part = transpose(reshape(part, {3, 5, -1, 2}), 1, 2);
    const Tensor mixed = attention(rotary(parts[0], {.base = 50}), rotary(parts[1], {.base = 50}), parts[2]);
    CHECK(relative_error(layer(x), layer.out_proj(reshape(transpose(mixed, 1, 2), x.shape()))) < 1e-6);
}

TEST_CASE("a cache gives what the whole sequence does") {
    const TransformerBlock block{8, 4, 9, {.causal = true, .key_heads = 2, .rotary = true, .dtype = f64}};
    const Tensor x = randn({2, 14, 8}, f64), whole = block(x);
    CHECK(relative_error(streamed(block, x, {1, 1, 1, 0, 1, 1, 6, 1, 1, 1}), whole) < 1e-14);

    // A copy goes on by itself, and a refusal leaves the cache as it was.
    KeyValueCache cache;
    for (const Tensor& piece : split(slice(x, 1, 0, 12), 2, 1)) block(piece, {.cache = &cache});
    KeyValueCache branch = cache;
    const Tensor next = slice(x, 1, 12, 13), last = slice(x, 1, 13, 14);
    block(next, {.cache = &cache});
    block(-next, {.cache = &branch});
    CHECK_ERROR(block(last, {.mask = ones({13}, boolean), .cache = &cache}), "[2, 4, 1, 14]", "got [13]");
    CHECK_ERROR(block(row(last, 0), {.cache = &cache}), "a batch of 2", "[1, 8]");
    CHECK_ERROR(clone(block)(last, {.cache = &cache}), "a cache of its own");
    CHECK(cache.length() == 13);
    CHECK(relative_error(block(last, {.cache = &cache}), slice(whole, 1, 13, 14)) < 1e-14);
    cache.clear();
    CHECK(relative_error(block(row(x, 1), {.cache = &cache}), row(whole, 1)) < 1e-14);
}

TEST_CASE("a cache of a memory follows that memory") {
    const MultiHeadAttention layer{4, 2};
    const Tensor x = randn({2, 1, 4});
    Tensor memory = randn({2, 6, 4});
    KeyValueCache cache;
    for (int call = 0; call < 3; ++call) {
        if (call == 2) memory(0, 0, 0) = 5;
        CHECK(same(layer(x, memory, {.cache = &cache}), layer(x, memory)));
        CHECK(cache.length() == 6);
    }
    CHECK_ERROR(layer(x, {.cache = &cache}), "a cache of its own");
}

TEST_CASE("a cache never outlives the weights that filled it") {
    MultiHeadAttention layer{4, 2};
    const Tensor x = randn({2, 1, 4}), memory = randn({2, 6, 4});
    KeyValueCache own, of_memory;
    layer(x, {.cache = &own});
    layer(x, memory, {.cache = &of_memory});
    const auto slopes = [](const auto& f, const MultiHeadAttention& at) {
        return flatten(gradient([&](const MultiHeadAttention& m) { return sum(f(m)); }, at));
    };
    CHECK(same(slopes([&](const auto& m) { return m(x, memory, {.cache = &of_memory}); }, layer),
               slopes([&](const auto& m) { return m(x, memory); }, layer)));
    CHECK_ERROR(slopes([&](const auto& m) { return m(x, {.cache = &own}); }, layer), "outside this gradient call");

    layer.in_proj_weight *= 2;
    CHECK(same(layer(x, memory, {.cache = &of_memory}), layer(x, memory)));
    CHECK_ERROR(layer(x, {.cache = &own}), "before the weights changed", "clear it");
    CHECK(own.length() == 1);
}

TEST_CASE("with a key mask, each sequence of a padded batch gives what it does alone") {
    const TransformerBlock block{4, 2, 8, {.dtype = f64}};
    const Tensor x = randn({2, 2, 4}, f64), real = arange(2) < tensor({1, 2}, {2, 1}, i64);
    const Tensor y = block(x, {.key_mask = real});
    CHECK(relative_error(slice(row(y, 0), 0, 0, 1), block(slice(row(x, 0), 0, 0, 1))) < 1e-14);
    CHECK(relative_error(row(y, 1), block(row(x, 1))) < 1e-14);
    CHECK(relative_error(row(y, 0), block(row(x, 0), {.key_mask = row(real, 0)})) < 1e-14);
    CHECK(relative_error(row(y, 0), block(row(x, 0), {.mask = reshape(row(real, 0), {1, 1, 2})})) < 1e-14);
    CHECK(same(y, block(x, {.mask = reshape(real, {2, 1, 1, 2})})));
    for (const Tensor& mask : {real, unsqueeze(real, 1)}) CHECK_ERROR(block(x, {.mask = mask}), ".key_mask");

    KeyValueCache cache;
    block(slice(x, 1, 0, 1), {.cache = &cache});
    CHECK(relative_error(block(slice(x, 1, 1, 2), {.key_mask = real, .cache = &cache}), slice(y, 1, 1, 2)) < 1e-14);
}

TEST_CASE("another program's file loads into a block only if its norm_first was stated") {
    const TemporaryFolder folder;
    const auto as_foreign = [&](const auto& model) {
        save(folder / "own", model);
        std::string bytes = file_bytes(folder / "own");
        bytes.replace(bytes.find("ebb.version"), 3, "any");
        return folder.write("foreign", bytes);
    };
    const TransformerBlock source{4, 2, 8, {.norm_first = false}};
    const Tensor x = randn({3, 4});
    const auto file = as_foreign(source);

    TransformerBlock block{4, 2, 8};
    const Tensor before = flatten(block);
    CHECK_ERROR(load(file, block), "'norm_first' was not stated", "{.norm_first = false}");
    CHECK_ERROR(load(file, cast(block, f64)), "norm_first");
    CHECK(same(flatten(block), before));
    load(folder / "own", block);
    CHECK(same(flatten(block), flatten(source)));
    load(file, TransformerBlock{4, 2, 8, {.norm_first = true}});
    block.norm_first = false;
    load(file, block);
    CHECK(same(block(x), source(x)));

    const Chain nested{Dense{4, 4}, TransformerBlock{4, 2, 8}};
    CHECK_ERROR(load(as_foreign(nested), nested), "'1.norm_first'");
    load(as_foreign(nested), nested, {.skip = {"1"}});
}

TEST_CASE("a block drops only in train mode") {
    const TransformerBlock block{4, 2, 8, {.dropout = 0.5}}, plain{4, 2, 8};
    copy_params(plain, block);
    const Tensor x = randn({2, 3, 4});
    CHECK_FALSE(same(block.self_attn(x), plain.self_attn(x)));
    eval_mode(block);
    CHECK(same(block(x), plain(x)));
}

TEST_CASE("transformer layers name what is wrong") {
    CHECK_ERROR((MultiHeadAttention{10, 4}), "MultiHeadAttention", "divide the width 10, got 4");
    CHECK_ERROR((MultiHeadAttention{8, 0}), "got 0");
    CHECK_ERROR((MultiHeadAttention{8, 4, {.key_heads = 3}}), "divide the 4 heads, got 3");
    CHECK_ERROR((MultiHeadAttention{6, 2, {.rotary = true}}), "even width");
    CHECK_ERROR((TransformerBlock{8, 2, 0}), "TransformerBlock", "hidden width");

    MultiHeadAttention layer{8, 2, {.causal = true}};
    const Tensor x = zeros({2, 3, 8});
    CHECK_ERROR(layer(zeros({2, 3, 7})), "MultiHeadAttention{8, 2, causal}", "[batch, length, 8]", "[2, 3, 7]");
    CHECK_ERROR(layer(cast(x, f64)), "MultiHeadAttention", "f32", "f64");
    CHECK_ERROR(layer(x, zeros({3, 5, 8})), "MultiHeadAttention", "[2, 5, 8]", "[3, 5, 8]");
    CHECK_ERROR((MultiHeadAttention{8, 2, {.memory_width = 3}}(x)), "a memory of width 3");
    CHECK_ERROR((Chain{Dense{8, 7}, TransformerBlock{8, 2, 16, gelu}}(x)), "TransformerBlock{8, 2, 16, gelu}",
                "[2, 3, 7]");
    layer.in_proj_weight = Param{zeros({8, 8})};
    CHECK_ERROR(layer(x), "in_proj_weight", "[24, 8]", "[8, 8]");
}
