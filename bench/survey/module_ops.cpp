// The cases for random draws, and for nn, optim and io. survey.hpp says how to read a line.

#include <ebb/io.hpp>
#include <ebb/nn.hpp>
#include <ebb/optim.hpp>

#include "survey.hpp"

namespace bench {
namespace {

using namespace ebb;
using Tree = const Params&;

AnyLayer in_eval_mode(AnyLayer layer) {
    eval_mode(layer);
    return layer;
}

Chain adapted(Chain model) {
    add_lora(model);
    return model;
}

Family::Step stepping(const Optimiser& fresh) {
    return [optimiser = fresh](Tree weights, Tree gradients) mutable { optimiser.step(weights, gradients); };
}

Params mean_of(Tree gradients, int batches) {
    Accumulator<Params> total;
    for (int i = 0; i < batches; ++i) total.add(gradients);
    return total.take();
}

void add_random(const Family& family) {
    OP("randn", "", randn({1024, 1024}));
    OP("randn.f64", "", randn({512, 1024}, f64));
    OP("uniform", "", uniform({1024, 1024}));
    OP("randint", "", randint({512, 1024}, 0, 600));
    OP("permutation", "", permutation(300'000));
    OP("sample_classes", "32768x10:fixed", sample_classes(a));
    OP("glorot_uniform", "", glorot_uniform({1024, 1024}));
    OP("glorot_normal", "", glorot_normal({1024, 1024}));
    OP("kaiming_uniform", "", kaiming_uniform({1024, 1024}));
    OP("kaiming_normal", "", kaiming_normal({1024, 1024}));
    OP("lecun_uniform", "", lecun_uniform({1024, 1024}));
    OP("lecun_normal", "", lecun_normal({1024, 1024}));
    OP("orthogonal", "", orthogonal({512, 512}));
    OP("truncated_normal", "", truncated_normal({1024, 1024}));
    OP("random_crop", "256x3x40x40:u8 256x3x40x40:fixed", random_crop(a, 32, 32));
    OP("random_crop.large", "16x3x256x256:u8", random_crop(a, 224, 224));
    OP("random_flip", "256x3x32x32:u8 256x3x32x32:fixed 16x3x224x224:u8", random_flip(a));
    OP("attention.dropout", "8x8x128x32,8x8x128x32,8x8x128x32", attention(a, b, c, {.dropout = 0.1}));
    LAYER("Dropout", "1024x1024", Dropout(0.1));
    LAYER("ChannelDropout", "128x128x8x8", ChannelDropout(0.1));
}

void add_layers(const Family& family) {
    const char* heads = "8x8x128x64,8x8x128x64,8x8x128x64 1x4x1024x32,1x4x1024x32,1x4x1024x32";
    LAYER("Dense", "512x512 1x512 8x64x512", Dense(512, 512));
    LAYER("Dense.narrow", "65536x8", Dense(8, 4));
    LAYER("Chain", "512x16x16", Chain{Flatten{}, Dense(256, 512, gelu), Dense(512, 10)});
    LAYER("add_lora", "512x512", adapted(Chain{Dense(512, 512)}));
    LAYER("Embedding", "32x128:below8192", Embedding(8192, 256));
    LAYER("PRelu", "32x64x24x24 16384x64", PRelu(64));
    LAYER("LayerNorm", "2048x512", LayerNorm(512));
    LAYER("LayerNorm.narrow", "65536x16", LayerNorm(16));
    LAYER("RmsNorm", "2048x512", RmsNorm(512));
    LAYER("BatchNorm.rows", "4096x512 128x512", BatchNorm(512));
    LAYER("BatchNorm.narrow", "65536x10", BatchNorm(10));
    LAYER("Lstm", "32x32x64 1x128x64", Lstm(64, 128));
    LAYER("Lstm.deep", "16x32x64", Lstm(64, 64, {.layers = 2, .bidirectional = true}));
    LAYER("Gru", "32x32x64", Gru(64, 128));
    LAYER("Rnn", "32x32x64", Rnn(64, 128));
    LAYER("MultiHeadAttention", "8x128x256", MultiHeadAttention(256, 4));
    LAYER("TransformerBlock", "8x64x256", TransformerBlock(256, 4, 512, tanh));
    OP("attention", heads, attention(a, b, c));
    OP("attention.causal", heads, attention(a, b, c, {.causal = true}));
    OP("attention.masked", "8x8x128x64,8x8x128x64,8x1x128x128:mask", attention(a, b, b, {.mask = c}));
    OP("attention.one_query",
       "4x16x1x64:fixed,4x16x512x64:fixed,4x16x512x64:fixed 4x16x1x64:fixed,4x4x512x64:fixed,4x4x512x64:fixed",
       attention(a, b, c));
    OP("rotary", "8x8x256x64", rotary(a));
    OP("sinusoidal_positions", "", sinusoidal_positions(1024, 512));
}

void add_images(const Family& family) {
    const char *images = "16x64x32x32", *signals = "32x64x512", *volumes = "4x16x16x32x32";
    LAYER("Conv1d", signals, Conv1d(64, 64, 3));
    LAYER("Conv1d.depthwise", signals, Conv1d(64, 64, 31, {.padding = 15, .groups = 64}));
    LAYER("Conv2d", "8x64x28x28", Conv2d(64, 64, 3, {.padding = 1}));
    LAYER("Conv2d.wide", "8x256x7x7", Conv2d(256, 256, 3, {.padding = 1}));
    LAYER("Conv2d.stem", "2x3x224x224:fixed", Conv2d(3, 64, 7, {.stride = 2, .padding = 3}));
    LAYER("Conv2d.patches", "4x3x224x224:fixed", Conv2d(3, 192, 16, {.stride = 16}));
    LAYER("Conv2d.pointwise", images, Conv2d(64, 128, 1));
    LAYER("Conv2d.strided", images, Conv2d(64, 64, 3, {.stride = 2, .padding = 1}));
    LAYER("Conv2d.grouped", images, Conv2d(64, 64, 3, {.dilation = 2, .groups = 8}));
    LAYER("Conv2d.depthwise3", "4x192x28x28", Conv2d(192, 192, 3, {.padding = 1, .groups = 192}));
    LAYER("Conv2d.depthwise7", "4x192x28x28", Conv2d(192, 192, 7, {.padding = 3, .groups = 192}));
    LAYER("Conv3d", "2x16x16x32x32", Conv3d(16, 16, 3));
    LAYER("ConvTranspose1d", "16x64x512", ConvTranspose1d(64, 32, 4, {.stride = 2}));
    LAYER("ConvTranspose2d", "16x64x16x16", ConvTranspose2d(64, 32, 4, {.stride = 2}));
    LAYER("ConvTranspose3d", "2x32x16x16x16", ConvTranspose3d(32, 16, 2, {.stride = 2}));
    LAYER("MaxPool1d", signals, MaxPool1d(2));
    LAYER("MaxPool2d", images, MaxPool2d(2));
    LAYER("MaxPool2d.overlapping", images, MaxPool2d(3, {.stride = 2, .padding = 1}));
    LAYER("MaxPool3d", volumes, MaxPool3d(2));
    LAYER("MeanPool1d", signals, MeanPool1d(2));
    LAYER("MeanPool2d", "16x64x32x32 64x256x8x8", MeanPool2d(2));
    LAYER("MeanPool2d.overlapping", images, MeanPool2d(3, {.stride = 1, .padding = 1}));
    LAYER("MeanPool3d", volumes, MeanPool3d(2));
    LAYER("AdaptiveMaxPool", images, AdaptiveMaxPool(7));
    LAYER("AdaptiveMeanPool", images, AdaptiveMeanPool(7));
    LAYER("GlobalMaxPool", "16x64x32x32 32x512x7x7", GlobalMaxPool{});
    LAYER("GlobalMeanPool", "16x64x32x32 32x512x7x7", GlobalMeanPool{});
    LAYER("BatchNorm", "16x64x32x32 256x64x7x7 1024x64x2x2", BatchNorm(64));
    LAYER("BatchNorm.eval", images, in_eval_mode(BatchNorm(64)));
    LAYER("GroupNorm", "16x64x32x32 256x64x7x7", GroupNorm(8, 64));
    LAYER("InstanceNorm", images, InstanceNorm(64));
    LAYER("Upsample", "8x64x32x32", Upsample(2));
    LAYER("Upsample.linear", "8x64x32x32", Upsample(2, {.mode = Interpolation::linear}));
    OP("resize", "8x64x32x32 8x16x100x100", resize(a, 48));
    OP("resize.linear", "8x64x32x32 8x16x100x100", resize(a, 48, {.mode = Interpolation::linear}));
    OP("resize_images", "8x3x375x500:u8 8x3x375x500:fixed 16x3x32x32:u8", resize_images(a, 224, 224));
}

void add_data(const Family& family) {
    OP("center_crop", "16x3x256x256:u8 16x3x256x256:fixed", center_crop(a, 224, 224));
    OP("normalize_images", "16x3x224x224:u8 16x3x224x224:fixed 256x3x32x32:u8",
       normalize_images(a, {0.5, 0.4, 0.3}, {0.2, 0.3, 0.4}));
    OP("one_hot", "8192:below100", one_hot(a, 100));
    OP("Standardiser", "32768x32:fixed", Standardiser::fit(a)(a));
    OP("accuracy", "65536x10:fixed,65536:below10", Real(accuracy(a, b)));
    const char* guesses = "262144:mask,262144:mask";
    OP("precision", guesses, Real(precision(a, b)));
    OP("recall", guesses, Real(recall(a, b)));
    OP("f1_score", guesses, Real(f1_score(a, b)));
    OP("roc_auc", "65536:fixed,65536:mask", Real(roc_auc(a, b)));
    OP("r2_score", "262144:fixed,262144:fixed", Real(r2_score(a, b)));
    OP("confusion_matrix", "65536x10:fixed,65536:below10", confusion_matrix(a, b));
}

void add_losses(const Family& family) {
    const char *labelled = "128x32000,128:below32000 65536x10,65536:below10", *pairs = "1024x1024,1024x1024:fixed";
    const char* chances = "1024x1024,1024x1024:positive:fixed";
    OP("mse", pairs, mse(a, b));
    OP("mse.none", pairs, mse(a, b, {.reduction = Reduction::none}));
    OP("mae", pairs, mae(a, b));
    OP("huber_loss", pairs, huber_loss(a, b));
    OP("cross_entropy", labelled, cross_entropy(a, b));
    OP("cross_entropy.none", labelled, cross_entropy(a, b, {.reduction = Reduction::none}));
    OP("cross_entropy.smoothed", labelled, cross_entropy(a, b, {.label_smoothing = 0.1}));
    OP("cross_entropy.ignoring", labelled, cross_entropy(a, b, {.ignore_label = 0}));
    OP("cross_entropy.weighted", "128x32000,128:below32000,32000:positive:fixed",
       cross_entropy(a, b, {.class_weights = c}));
    OP("cross_entropy.soft", "1024x1000,1024x1000:rows", cross_entropy(a, b));
    OP("binary_cross_entropy", chances, binary_cross_entropy(a, b));
    OP("binary_cross_entropy.weighted", chances, binary_cross_entropy(a, b, {.positive_weight = 2}));
    OP("linear_cross_entropy", "128x128,16000x128:fixed,128:below16000", linear_cross_entropy(a, Dense{b}, c));
    OP("ctc_loss", "16x200x32,16x40:below31", ctc_loss(a, b + 1, full({16}, 200, i64), full({16}, 40, i64)));
    OP("focal_loss", labelled, focal_loss(a, b));
    OP("binary_focal_loss", "1024x1024,1024x1024:mask", binary_focal_loss(a, b));
    OP("hinge_loss", "1024x1024,1024x1024:signs", hinge_loss(a, b));
    OP("poisson_loss", chances, poisson_loss(a, b));
    OP("kl_divergence", "1024x1000,1024x1000:rows", kl_divergence(log_softmax(a), b));
    OP("gaussian_kl", "16384x32,16384x32", gaussian_kl(a, b));
    OP("weighted_mean", "1024x1024,1024x1024:mask", weighted_mean(a, b));
}

void add_steps(const Family& family) {
    const char* model = "512x1024,1024x512,1024,512";
    STEP("Sgd", model, stepping(Sgd{0.1}));
    STEP("Sgd.momentum", model, stepping(Sgd{0.1, {.momentum = 0.9}}));
    STEP("Adam", model, stepping(Adam{0.1}));
    STEP("AdamW", model, stepping(AdamW{0.1}));
    STEP("AmsGrad", model, stepping(AmsGrad{0.1}));
    STEP("AdaMax", model, stepping(AdaMax{0.1}));
    STEP("NAdam", model, stepping(NAdam{0.1}));
    STEP("RAdam", model, stepping(RAdam{0.1}));
    STEP("RmsProp", model, stepping(RmsProp{0.1}));
    STEP("AdaGrad", model, stepping(AdaGrad{0.1}));
    STEP("AdaDelta", model, stepping(AdaDelta{}));
    STEP("Lion", model, stepping(Lion{0.1}));
    STEP("Muon", "256x512", stepping(Muon{0.1}));
    STEP("gradient_norm", model, [](Tree, Tree g) { keep(gradient_norm(g)); });
    STEP("clip_by_norm", model, [limit = 100.0](Tree, Tree g) mutable { clip_by_norm(g, limit *= 0.999); });
    STEP("clip_by_value", model, [](Tree, Tree g) { clip_by_value(g, 0.5); });
    STEP("Accumulator", model, [](Tree w, Tree g) { copy_params(w, mean_of(g, 8)); });
    STEP("blend_params", model, [](Tree w, Tree g) { blend_params(w, g, 0.1); });
}

}  // namespace

void add_module_ops(Suite& suite) {
    add_random({suite, "random"});
    add_layers({suite, "layers"});
    add_images({suite, "images"});
    add_data({suite, "data"});
    add_losses({suite, "losses"});
    add_steps({suite, "steps"});
}

}  // namespace bench
