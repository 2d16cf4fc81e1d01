#include "subjects.hpp"

using namespace ebb;

namespace {

using T = const Tensor&;
using Inputs = std::function<Tensors(Index, Index)>;

constexpr double infinite = std::numeric_limits<double>::infinity();

/// In eval mode, with no weight or statistic left at a value that would hide a mistake.
template <class Model>
Model shaken(Model model) {
    struct Shake final : detail::Visitor {
        void param(Param& weight) override { weight += uniform(weight.shape(), -0.2, 0.2); }
        void state(State& running) override {
            if (running.dtype() == f32) running = uniform(running.shape(), 0.5, 1.5);
        }
    } shake;
    detail::TreeRef(model).walk(shake);
    eval_mode(model);
    return model;
}

Subject of_chain(std::string name, std::string operators, const Chain& layers, Inputs inputs,
                 std::vector<FreeAxis> free = {}) {
    const Chain model = shaken(layers);
    return {std::move(name),
            std::move(operators),
            [=](const Tensors& x) { return Tensors{model(x[0])}; },
            std::move(inputs),
            {.free_axes = std::move(free), .weights = params(model)}};
}

Inputs images(const Shape& sample) {
    return [=](Index batch, Index) {
        Shape shape{batch};
        for (const Index length : sample) shape.push_back(length);
        return Tensors{randn(shape)};
    };
}

Tensors sequences(Index batch, Index length) { return {randn({batch, length, 8})}; }

Tensors elementwise_ops(const Tensors& inputs) {
    const Tensor x = inputs[0], y = flip(x, -1), unit = tanh(x) * 0.9, big = abs(x) + 1.5;
    return {stack({abs(x),
                   sqrt(big),
                   cbrt(x),
                   exp(x),
                   exp2(x),
                   expm1(x),
                   1e6 * expm1(x * 1e-6),
                   log(big),
                   log2(big),
                   log10(big),
                   log1p(big),
                   1e6 * log1p(x * 1e-6),
                   sin(x),
                   cos(x),
                   tan(unit),
                   asin(unit),
                   acos(unit),
                   atan(x),
                   sinh(x),
                   cosh(x),
                   asinh(x),
                   acosh(big),
                   atanh(unit),
                   erf(x),
                   erfc(x),
                   floor(x),
                   ceil(x),
                   trunc(x),
                   round(floor(4 * x) / 2),
                   round_even(floor(4 * x) / 2),
                   -x,
                   square(x),
                   sign(x)}),
            stack({sigmoid(x),
                   softplus(x),
                   relu(x),
                   leaky_relu(x),
                   leaky_relu(x, 0.3),
                   elu(x),
                   elu(x, 0.3),
                   selu(x),
                   gelu(x),
                   gelu_tanh(x),
                   hard_swish(3 * x),
                   silu(x),
                   mish(x),
                   clamp(x, -0.5, 0.25),
                   pow(big, unit),
                   atan2(x, y),
                   hypot(x, y),
                   fmod(5 * x, big),
                   copysign(x, y),
                   maximum(x, y),
                   minimum(x, 0),
                   logaddexp(x, y),
                   strong_product(relu(x), 1 / relu(x))}),
            stack({x<y, x <= 0, x> y, x >= 1, floor(x) == 0, floor(x) != 0, (x < 0) & (y < 0), (x < 0) | !(y < 0),
                   isnan(log(x)), isfinite(log(x)), isinf(1 / relu(x)), where(x < 0, y<0, y> 1)}),
            cast(3 * x, i64) * 2 - cast(x > 0, u8)};
}

Tensors moving_ops(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    const Index batch = x.shape(0), length = x.shape(1);
    const auto [best, where_best] = topk(x, 3);
    Tensor written = x;
    set_slice(written, 2, 1, 3, 7);
    set_row(written, 0, row(x, batch - 1));
    const Tensor some = tensor({5, 0, 2}, i64);
    return {reshape(x, {batch * length, 2, 4}),
            reshape(x, {length, 8 * batch}),
            permute(x, {2, 0, 1}),
            concat({x, zeros({batch, 2, 8})}, 1),
            slice(x, 1, length - 1, length),
            slice(x, 1, 0, length, 2),
            split(x, 2, -1)[1],
            gather(x, some, 2),
            best,
            where_best,
            sort(x, {.axis = 1}).values,
            take_along(x, where_best, -1),
            put_along(x, where_best, 0, -1),
            written,
            scatter(x, some, best, 2),
            scatter_add(x, tensor({1, 1, 4}, i64), best, 2),
            pad(x, {{1, 0}, {2, 3}}, {.value = 4}),
            pad(x, {{2, 3}}, {PadMode::reflect}),
            pad(x, {{2, 3}}, {PadMode::replicate}),
            pad(x, {{2, 3}}, {PadMode::circular}),
            flip(x, {1, 2}),
            roll(x, -3, 1),
            tile(x, {2, 1, 1, 3}),
            broadcast_to(unsqueeze(x, 1), {batch, 3, length, 8}),
            tril(x, 1),
            triu(x),
            diag(row(row(x, 0), 0)),
            diag(slice(row(x, 0), 0, 0, 1)),
            arange(length) + length};
}

Tensors reducing_ops(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    return {sum(x, 1),
            mean(x, {0, 2}, {.keep_dims = true}),
            max(x, -1),
            min(x, {1, 2}),
            prod(x, 1),
            argmax(x, 2),
            argmin(x, 1),
            variance(x, -1),
            variance(x, 1, {.correction = 0}),
            norm(x, 1),
            normalize(x),
            cosine_similarity(x, exp(x)),
            logsumexp(x, 1),
            softmax(x, 1),
            log_softmax(x),
            cumsum(x, 1),
            sum(x > 0, 2),
            x / std::sqrt(x.shape(1)),
            matmul(x, transpose(x)),
            matmul(x, linspace(0, 1, 8)),
            matmul(row(x, 0), linspace(0, 1, 8)),
            einsum("bij,bik->bkj", x, sin(x)),
            einsum("bi,ij,jk->bk", sum(x, 1), ones({8, 3}), eye(3) + 1),
            einsum("...i,...i->...", mean(x, 1, {.keep_dims = true}), x),
            einsum("bii->b", matmul(x, transpose(x))),
            einsum("bij,bkj->bik", x > 0, cast(3 * x, i64))};
}

/// Logarithms bring out the digits that a formula would lose.
Tensors tails(const Tensors& inputs) {
    const Tensor x = tanh(inputs[0]);
    return {log(erfc(5 * x + 4)), log(sigmoid(60 * x)), log(softplus(60 * x)), log(norm(x * 1e30, -1)),
            log(norm(x * 1e-30, -1))};
}

/// Ops whose windows and weights depend on the length of an image.
Tensors resampling_ops(const Tensors& inputs) {
    const Tensor& x = inputs[0];
    return {Upsample{1.1, {Interpolation::linear}}(x),
            Upsample{2.3, {Interpolation::linear, true}}(x),
            Upsample{{1.1, 0.7}}(x),
            resize(x, {46, 5}),
            AdaptiveMeanPool{{7, 2}}(x),
            AdaptiveMaxPool{{3, 20}}(x)};
}

struct LanguageModel {
    Tensor operator()(T text) const {
        const Tensor h = second(first(tokens(text) + positions(arange(text.shape(1)))));
        return matmul(norm(h), transpose(tokens.weight));
    }

    Embedding tokens{11, 8}, positions{40, 8};
    TransformerBlock first{8, 2, 16, gelu, {.causal = true, .bias = false}};
    TransformerBlock second{8, 4, 16, {.causal = true, .key_heads = 2, .rotary = true, .norm_first = false}};
    RmsNorm norm{8};
    EBB_FIELDS(tokens, positions, first, second, norm)
};

Subject cross_attention() {
    const MultiHeadAttention layer = shaken(MultiHeadAttention{8, 2});
    const auto model = [=](const Tensors& x) {
        const Tensor mask = reshape(x[2], {x[2].shape(0), 1, 1, -1}), q = unsqueeze(x[0], 1), k = unsqueeze(x[1], 1);
        return Tensors{layer(x[0], x[1], {.mask = mask}), attention(q, k, k, {.causal = true}),
                       attention(q, k, k, {.mask = where(mask, 0.5, -infinite), .scale = 0.2}),
                       rotary(x[0], {.interleaved = true}) + sinusoidal_positions(x[0].shape(1), 8)};
    };
    const auto inputs = [](Index batch, Index length) {
        return Tensors{randn({batch, length, 8}), randn({batch, 3, 8}), uniform({batch, 3}) < 0.5};
    };
    return {"cross_attention",
            "Softmax",
            model,
            inputs,
            {.free_axes = {{0, 1, "queries"}, {1, 1, "keys"}, {2, 1, "keys"}}}};
}

/// With a stride, "same" padding changes with the length.
Subject same_padding() {
    const Chain layers{Conv1d{2, 2, 3, {.stride = 2, .padding = "same", .dilation = 2}},
                       Conv1d{2, 2, 2, {.stride = 5, .padding = "same"}},
                       Conv1d{2, 2, 1, {.stride = 3, .padding = "same"}},
                       ConvTranspose1d{2, 2, 3, {.stride = 2, .padding = "same"}},
                       MaxPool1d{2, {.stride = 4, .padding = "same"}},
                       MaxPool1d{3, {.stride = 2, .padding = "same"}},
                       MeanPool1d{3, {.stride = 4, .padding = "same"}},
                       MeanPool1d{3, {.stride = 2, .padding = "same"}}};
    const auto model = [=](const Tensors& x) {
        Tensors outputs;
        for (std::size_t k = 0; k < layers.size(); ++k) {
            // Together these have every remainder of the strides.
            for (Index more = 0; more < 5; ++more) outputs.push_back(layers[k](pad(x[0], {{more, 0}}, {.value = -1})));
        }
        return outputs;
    };
    const auto inputs = [](Index batch, Index length) { return Tensors{randn({batch, 2, length})}; };
    return {"same_padding", "Pad SAME_UPPER", model, inputs, {.free_axes = {{0, 2, "length"}}}};
}

template <class Layer>
Subject with_state(std::string name, std::string operators, const Layer& given) {
    const Layer layer = shaken(given);
    const auto model = [=](const Tensors& x) {
        const Tensor lengths = minimum(x[1], x[0].shape(1));
        const auto [outputs, last] = layer.run(x[0], {.lengths = lengths, .state = {.h = x[2]}});
        return Tensors{outputs, last.h, last.c.size() != 0 ? last.c : last.h};
    };
    const auto inputs = [](Index batch, Index length) {
        return Tensors{randn({batch, length, 8}), randint({batch}, 0, length + 1), randn({4, batch, 3})};
    };
    return {std::move(name), std::move(operators), model, inputs, {.free_axes = {{0, 1, "time"}, {2, 1, "batch"}}}};
}

}  // namespace

std::vector<Subject> subjects() {
    const std::vector<FreeAxis> free_length{{0, 1, "length"}};
    const LanguageModel language = shaken(LanguageModel{});
    const auto joined = [](T inner, T x) {
        return concat({resize(inner, {x.shape(2), x.shape(3)}, {Interpolation::linear}), x}, 1);
    };
    const Chain down{MaxPool2d{2}, Conv2d{3, 2, 3, {.stride = 2, .padding = "same"}}};
    const Chain u_net{Conv2d{2, 3, 3, {.padding = 1}}, SkipConnection{down, +joined}, GlobalMeanPool{}};
    return {of_chain("mlp", "Gemm BatchNormalization Relu",
                     {Flatten{}, Dense{12, 5, relu}, BatchNorm{5}, Dropout{0.5}, Dense{5, 2, {.bias = false}}},
                     images({3, 4})),
            of_chain("images",
                     "Conv ConvTranspose MaxPool AveragePool InstanceNormalization PRelu Resize GlobalAveragePool",
                     {Conv2d{2, 4, 3, hard_swish, {.padding = 2, .dilation = 2, .groups = 2}},
                      BatchNorm{4, {.affine = false}}, MaxPool2d{3, {.stride = 2, .padding = 1}}, GroupNorm{2, 4},
                      ChannelDropout{0.5}, ConvTranspose2d{4, 3, 3, {.stride = 2, .padding = 1, .output_padding = 1}},
                      InstanceNorm{3, {.affine = true}}, PRelu{3}, MeanPool2d{3, {.stride = 1, .padding = 1}},
                      Upsample{2}, Upsample{1.5, {Interpolation::linear}}, AdaptiveMaxPool{{5, 4}},
                      Upsample{1.5, {Interpolation::linear, true}}, AdaptiveMeanPool{{3, 2}}, AdaptiveMeanPool{{1, 2}},
                      [](T x) { return x + AdaptiveMeanPool{1}(x); }},
                     images({2, 7, 6})),
            of_chain("volumes", "Conv GlobalMaxPool",
                     {Conv3d{1, 2, 2, {.padding = "same"}}, MeanPool2d{2}, LayerNorm{{2, 2}}, GlobalMaxPool{}},
                     images({1, 3, 4, 4})),
            of_chain("signals", "Conv ConvTranspose",
                     {Conv1d{2, 3, 3, {.stride = 2, .padding = 1}}, ConvTranspose1d{3, 2, 2, {.stride = 2}},
                      Upsample{1.5}, Flatten{}},
                     [](Index batch, Index length) {
                         return Tensors{randn({batch, 2, length})};
                     },
                     {{0, 2, "length"}}),
            of_chain("u_net", "Resize", u_net,
                     [](Index batch, Index length) {
                         return Tensors{randn({batch, 2, length + 4, 2 * length + 3})};
                     },
                     {{0, 2, "height"}, {0, 3, "width"}}),
            of_chain("recurrent", "LSTM GRU RNN LayerNormalization MatMul",
                     {Lstm{8, 3, {.bidirectional = true}}, Gru{6, 4, {.bias = false}}, Rnn{4, 4}, Rnn{4, 3, relu},
                      LayerNorm{3, {.affine = false}}, Dense{3, 2}},
                     sequences, free_length),
            with_state("lstm_state", "LSTM", Lstm{8, 3, {.layers = 2, .bidirectional = true}}),
            with_state("gru_state", "GRU", Gru{8, 3, {.layers = 2, .bidirectional = true}}),
            {"language",
             "Gather LayerNormalization Softmax",
             [=](const Tensors& x) { return Tensors{language(x[0])}; },
             [](Index batch, Index length) {
                 return Tensors{randint({batch, length}, 0, 11)};
             },
             {.free_axes = free_length, .weights = params(language)}},
            cross_attention(),
            same_padding(),
            {"tails", "Erf Softplus", tails, images({6})},
            {"resampling",
             "Gather",
             resampling_ops,
             [](Index batch, Index length) {
                 return Tensors{randn({batch, 2, length + 1, length + 7})};
             },
             {.free_axes = {{0, 2, "height"}, {0, 3, "width"}}}},
            {"elementwise", "Erf Clip", elementwise_ops, images({6})},
            {"moving", "TopK ScatterElements", moving_ops, sequences, {.free_axes = free_length}},
            {"reducing", "ReduceProd ReduceL2", reducing_ops, sequences, {.free_axes = free_length}}};
}
