// The cases for the ops of core. survey.hpp says how to read a line.

#include "survey.hpp"

namespace bench {
namespace {

using namespace ebb;

void add_elementwise(const Family& family) {
    const char *any = "1024x1024 512x1024:f64", *positive = "1024x1024:positive 512x1024:positive:f64";
    const char* two = "1024x1024,1024x1024:positive 512x1024:f64,512x1024:positive:f64";
    const char* broadcasts =
        "1024x1024,1024x1024:large 1024x1024,1024:large 1024x1024,1024x1:large 1024x1024,1:large 1024x1,1x1024:large "
        "32x64x24x24,64x1x1:large 64x128x128,64x1x128:large 262144x3,3:large 262144x3,262144x1:large";
    OP("abs", any, abs(a));
    OP("exp", any, exp(a));
    OP("exp2", any, exp2(a));
    OP("expm1", any, expm1(a));
    OP("sin", any, sin(a));
    OP("cos", any, cos(a));
    OP("tan", any, tan(a));
    OP("atan", any, atan(a));
    OP("sinh", any, sinh(a));
    OP("cosh", any, cosh(a));
    OP("tanh", any, tanh(a));
    OP("asinh", any, asinh(a));
    OP("erf", any, erf(a));
    OP("erfc", any, erfc(a));
    OP("floor", any, floor(a));
    OP("ceil", any, ceil(a));
    OP("trunc", any, trunc(a));
    OP("negative", any, negative(a));
    OP("square", any, square(a));
    OP("sign", any, sign(a));
    OP("sigmoid", any, sigmoid(a));
    OP("relu", any, relu(a));
    OP("sqrt", positive, sqrt(a));
    OP("log", positive, log(a));
    OP("log2", positive, log2(a));
    OP("log10", positive, log10(a));
    OP("log1p", positive, log1p(a));
    OP("asin", positive, asin(a));
    OP("acos", positive, acos(a));
    OP("atanh", positive, atanh(a));
    OP("lgamma", positive, lgamma(a));
    OP("digamma", positive, digamma(a));
    OP("softplus", any, softplus(a));
    OP("leaky_relu", any, leaky_relu(a));
    OP("elu", any, elu(a));
    OP("selu", any, selu(a));
    OP("gelu", any, gelu(a));
    OP("silu", any, silu(a));
    OP("mish", any, mish(a));
    OP("atan2", two, atan2(a, b));
    OP("hypot", two, hypot(a, b));
    OP("fmod", two, fmod(a, b));
    OP("copysign", two, copysign(a, b));
    OP("maximum", two, maximum(a, b));
    OP("minimum", two, minimum(a, b));
    OP("logaddexp", two, logaddexp(a, b));
    OP("acosh", "1024x1024:large", acosh(a));
    OP("cbrt", positive, cbrt(a));
    OP("tgamma", "256x1024:positive", tgamma(a));
    OP("polygamma", "128x1024:large", polygamma(1, a));
    OP("round", any, round(a));
    OP("round_even", any, round_even(a));
    OP("gelu_tanh", any, gelu_tanh(a));
    OP("hard_swish", any, hard_swish(a));
    OP("leaky_relu.slope", "1024x1024", leaky_relu(a, 0.2));
    OP("elu.alpha", "1024x1024", elu(a, 0.5));
    OP("pow", "512x1024:positive,512x1024 256x1024:positive:f64,256x1024:f64", pow(a, b));
    OP("pow.3", any, pow(a, 3));
    OP("pow.4", any, pow(a, 4));
    OP("pow.-1", positive, pow(a, -1));
    OP("pow.-2", positive, pow(a, -2));
    OP("pow.0.5", positive, pow(a, 0.5));
    OP("pow.-0.5", positive, pow(a, -0.5));
    OP("pow.1.7", positive, pow(a, 1.7));
    OP("pow.base", any, pow(10, a));
    OP("add", broadcasts, a + b);
    OP("multiply", broadcasts, a * b);
    OP("subtract", two, a - b);
    OP("divide", "1024x1024,1024x1024:large 1024x1024,1024x1:large", a / b);
    OP("scale", any, 2 * a + 1);
    OP("add.integers", "512x1024:below100,512x1024:below100", a + b);
    OP("strong_product", two, strong_product(a, b));
    OP("log_mix", "512x1024,512x1024", log_mix(0.5, a, b));
    OP("elementwise", "512x1024,512x1024", branching(a, b));
    OP("clamp", any, clamp(a, -0.5, 0.5));
    OP("clamp.forward", "1024x1024:fixed 32x1024:fixed", clamp(a, -0.5, 0.5));
    OP("where", "1024x1024:mask,1024x1024,1024x1024 1024:mask,1024x1024,1", where(a, b, c));
    OP("less", "1024x1024,1024x1024 1024x1024,1 512x1024:below9,512x1024:below9", a < b);
    OP("equal.number", "512x1024:below9 1024x1024:u8", a == 3);
    OP("logic", "1024x1024:mask,1024x1024:mask", (a & b) | !a);
    OP("isnan", "1024x1024", isnan(a));
    OP("isinf", "1024x1024", isinf(a));
    OP("isfinite", "1024x1024", isfinite(a));
    OP("cast.f32", "1024x1024:f64 1024x1024:u8 1024x1024:mask 1024x1024:below9", cast(a, f32));
    OP("cast.f64", "1024x1024", cast(a, f64));
    OP("cast.bf16", "1024x1024:fixed", cast(a, bf16));
    OP("cast.i64", "1024x1024:large", cast(a, i64));
    OP("cast.u8", "1024x1024:large", cast(a, u8));
}

void add_reductions(const Family& family) {
    const char *rows = "1024x1024 131072x8", *columns = "1024x1024 131072x8 8x131072", *middle = "64x128x128";
    OP("sum.first", columns, sum(a, 0));
    OP("sum.middle", middle, sum(a, 1));
    OP("sum.last", rows, sum(a, -1));
    OP("mean.first", columns, mean(a, 0));
    OP("mean.middle", middle, mean(a, 1));
    OP("mean.last", rows, mean(a, -1));
    OP("max.first", columns, max(a, 0));
    OP("max.middle", middle, max(a, 1));
    OP("max.last", rows, max(a, -1));
    OP("variance.first", columns, variance(a, 0));
    OP("variance.middle", middle, variance(a, 1));
    OP("variance.last", rows, variance(a, -1));
    OP("logsumexp.first", columns, logsumexp(a, 0));
    OP("logsumexp.middle", middle, logsumexp(a, 1));
    OP("logsumexp.last", rows, logsumexp(a, -1));
    OP("softmax.first", columns, softmax(a, 0));
    OP("softmax.middle", middle, softmax(a, 1));
    OP("softmax.last", rows, softmax(a, -1));
    OP("argmax.first", columns, argmax(a, 0));
    OP("argmax.middle", middle, argmax(a, 1));
    OP("argmax.last", rows, argmax(a, -1));
    OP("cumsum.first", columns, cumsum(a, 0));
    OP("cumsum.middle", middle, cumsum(a, 1));
    OP("cumsum.last", rows, cumsum(a, -1));
    OP("sum", "1024x1024 512x1024:f64 4096x1024:u8 4096x1024:mask 512x1024:below9", sum(a));
    OP("sum.channels", "32x64x24x24 32x64x24x24:u8", sum(a, {0, 2, 3}));
    OP("mean", "1024x1024", mean(a));
    OP("max", "1024x1024 4096x1024:u8", max(a));
    OP("max.bytes", "4096x1024:u8", max(a, 0));
    OP("min", "1024x1024", min(a));
    OP("min.last", rows, min(a, -1));
    OP("argmax", "1024x1024:fixed", Real(argmax(a)));
    OP("argmin.last", rows, argmin(a, -1));
    OP("prod.first", "16x65536:large", prod(a, 0));
    OP("prod.last", "65536x16:large", prod(a, -1));
    OP("cumprod.first", "16x32768:large", cumprod(a, 0));
    OP("cumprod.last", "32768x16:large", cumprod(a, -1));
    OP("variance", "1024x1024", variance(a));
    OP("norm", "1024x1024", norm(a));
    OP("norm.first", "1024x1024", norm(a, 0));
    OP("norm.last", rows, norm(a, -1));
    OP("normalize", rows, normalize(a));
    OP("cosine_similarity", "2048x256,2048x256", cosine_similarity(a, b));
    OP("logsumexp", "1024x1024", logsumexp(a));
    OP("log_softmax.first", "1024x1024", log_softmax(a, 0));
    OP("log_softmax.last", "32x32000 131072x8", log_softmax(a));
    OP("any_true", "4096x1024:mask", Real(any_true(a)));
    OP("all_true", "1024x1024:positive:fixed", Real(all_true(a)));
    OP("sort.last", "128x1024 16384x8 131072", sort(a).values);
    OP("sort.first", "512x256", sort(a, {.axis = 0}).values);
    OP("argsort", "131072 131072:below1000", argsort(a));
    OP("topk", "32x32000 32768x16", topk(a, 5).values);
    OP("topk.many", "16x32000:fixed", topk(a, 1000).values);
    OP("unique", "131072:below1000 131072:fixed", unique(a));
    OP("unique_all", "131072:below1000", unique_all(a).inverse);
}

void add_layout(const Family& family) {
    OP("reshape", "1024x1024", squeeze(unsqueeze(reshape(a, {-1, 64}), 0), 0));
    OP("transpose", "1024x1024 1000x500:f64 262144x3 256x64x64 2048x2048:u8", transpose(a));
    OP("permute.heads", "16x128x8x64", permute(a, {0, 2, 1, 3}));
    OP("permute.channels_last", "32x64x24x24 8x3x224x224:u8", permute(a, {0, 2, 3, 1}));
    OP("permute.channels_first", "8x224x224x3 8x224x224x3:u8", permute(a, {0, 3, 1, 2}));
    OP("broadcast_to", "1024 1024x1", broadcast_to(a, {1024, 1024}));
    OP("concat.first", "512x1024,512x1024", concat({a, b}));
    OP("concat.last", "1024x512,1024x512 131072x3,131072x1", concat({a, b}, -1));
    OP("stack.first", "512x1024,512x1024", stack({a, b}));
    OP("stack.last", "512x1024,512x1024", stack({a, b}, -1));
    OP("split", "1024x1024", concat(split(a, 4, -1)));
    OP("slice.first", "1024x1024", slice(a, 0, 256, 768));
    OP("slice.last", "1024x1024", slice(a, -1, 256, 768));
    OP("slice.step", "1024x1024", slice(a, -1, 0, 1024, 2));
    OP("row", "16x65536", row(a, 3));
    OP("set_slice", "1024x1024,1024x512", [&](Tensor x) { return set_slice(x, -1, 0, 512, b), x; }(a));
    OP("set_row", "16x65536,65536", [&](Tensor x) { return set_row(x, 3, b), x; }(a));
    OP("gather.first", "8192x128,8192:below8192 262144,262144:below262144", gather(a, b));
    OP("gather.last", "1024x1024,512:below1024", gather(a, b, -1));
    OP("take_along.first", "512x1024,512x1024:below512", take_along(a, b, 0));
    OP("take_along.last", "512x1024,512x1024:below1024 8192x100,8192x1:below100", take_along(a, b, -1));
    OP("scatter", "8192x128,32:below8192,32x128", scatter(a, b, c));
    OP("scatter_add", "1024x128,8192:below1024,8192x128 1024,262144:below1024,262144", scatter_add(a, b, c));
    OP("put_along", "8192x100,8192x1:below100,8192x1", put_along(a, b, c, -1));
    OP("masked_select", "512x1024,512x1024:mask", masked_select(a, b));
    OP("masked_select.rows", "8192x128,8192:mask", masked_select(a, b, 0));
    OP("pad", "16x64x32x32", pad(a, {{2, 2}, {2, 2}}));
    OP("pad.reflect", "16x64x32x32", pad(a, {{2, 2}, {2, 2}}, {.mode = PadMode::reflect}));
    OP("pad.replicate", "16x64x32x32", pad(a, {{2, 2}, {2, 2}}, {.mode = PadMode::replicate}));
    OP("pad.circular", "16x64x32x32", pad(a, {{2, 2}, {2, 2}}, {.mode = PadMode::circular}));
    OP("flip.first", "1024x1024", flip(a, 0));
    OP("flip.last", "1024x1024 262144x3 16384x224:u8", flip(a, -1));
    OP("roll.first", "1024x1024", roll(a, 3, 0));
    OP("roll.last", "1024x1024 131072x8", roll(a, 3, -1));
    OP("tile", "256x256 16384x4", tile(a, {4, 4}));
    OP("tril", "1024x1024 256x64x64", tril(a));
    OP("triu", "1024x1024", triu(a, 1));
    OP("diag", "1024 1024x1024", diag(a));
    OP("zeros", "", zeros_like(zeros({1024, 1024})));
    OP("ones", "", ones_like(ones({1024, 1024})));
    OP("full", "", full({1024, 1024}, 3));
    OP("eye", "", eye(1024));
    OP("arange", "", arange(1 << 20));
    OP("linspace", "", linspace(0, 1, 1 << 20));
    OP("tensor", "1048576:fixed", tensor(a.data<float>()));
    OP("borrow", "1048576:fixed", borrow(a.data<float>(), {1024, 1024}));
}

void add_products(const Family& family) {
    const char* pairs =
        "512x512,512x512 384x384:f64,384x384:f64 2048x1024,1024 1024,1024x2048 65536x8,8x8 16x32768,32768x16 "
        "64x128x64,64x64x128 8192x4x4,8192x4x4 32x64x256,256x256 512x512,64x512x16 16x1x64x64,1x8x64x64";
    OP("matmul", pairs, matmul(a, b));
    OP("matmul.transposed", "512x512,512x512", matmul(a, transpose(b)));
    OP("mixed_precision", "512x512,512x512", mixed_precision([&] { return matmul(a, b); })());
    OP("einsum.scores", "8x128x8x32,8x128x8x32", einsum("bqhd,bkhd->bhqk", a, b));
    OP("einsum.rows", "4096x256,4096x256", einsum("ij,ij->i", a, b));
    OP("einsum.bilinear", "256x64,32x64x64,256x64", einsum("bi,oij,bj->bo", a, b, c));
    OP("dot", "1048576,1048576", dot(a, b));
    OP("outer", "1024,1024", outer(a, b));
    OP("trace", "1024x1024", trace(a));
}

void add_linalg(const Family& family) {
    const char* matrices = "500x500:spd 500x500:spd:f64 1024x8x8:spd";
    OP("cholesky", matrices, cholesky(a));
    OP("inverse", matrices, inverse(a));
    OP("slogdet", matrices, slogdet(a).log_abs);
    OP("solve", "500x500:spd,500x16 1024x8x8:spd,1024x8x1", solve(a, b));
    OP("solve_triangular", "500x500:spd,500x500 500x500:spd:f64,500x1:f64", solve_triangular(a, b, {.upper = false}));
    OP("logdet", "500x500:spd:f64", logdet(a));
    OP("det", "400x400:spd:f64", det(a));
    OP("batch_det", "1024x8x8:spd", batch_det(a));
    OP("expm", "128x128:spd:f64 1024x8x8", expm(a));
    OP("eigh.values", "300x300:spd 1024x8x8:spd", eigh(a).values);
    OP("eigh.vectors", "300x300:spd:f64", square(eigh(a).vectors));
    OP("qr", "500x300 500x300:f64", square(qr(a).q));
    OP("svd.values", "300x300:fixed 1024x8x8", svd(a).s);
    OP("svd.vectors", "300x300:f64", square(svd(a).u));
}

}  // namespace

void add_core_ops(Suite& suite) {
    add_elementwise({suite, "elementwise"});
    add_reductions({suite, "reductions"});
    add_layout({suite, "layout"});
    add_products({suite, "products"});
    add_linalg({suite, "linalg"});
}

}  // namespace bench
