// Whole models: a gradient and an AdamW update of each, and attention alone over a long context.
#include <ebb/nn.hpp>
#include <ebb/optim.hpp>

#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

constexpr double rate = 1e-5;

/// Gives a new model the parameters that every side has. Its gains start at one, and its biases at zero.
template <class Model>
Model initialised(const Model& model) {
    std::uint64_t position = 0;
    for (Param p : params(model)) {
        const Tensor drawn = to_tensor(model_parameter(position++, {p.shape().begin(), p.shape().end()}), f32);
        p = p.rank() == 1 ? p + drawn : drawn;
    }
    return model;
}

/// One update of `model` in the given style. It returns the loss and the gradient.
template <bool implicit, class Model, class Optimiser>
auto stepper(const Model& model, Optimiser optimiser) {
    return [model, ps = params(model), optimiser = std::move(optimiser)](const auto& loss) mutable {
        if constexpr (implicit) {
            auto result = value_and_gradient([&] { return loss(model); }, ps);
            optimiser.step(ps, result.gradient);
            return result;
        } else {
            auto result = value_and_gradient(loss, model);
            optimiser.step(model, result.gradient);
            return result;
        }
    };
}

/// What is checked is the gradient, since so small a step would hide any error in the parameters.
template <bool implicit, class Model>
Case classifier_case(const Model& model, const Tensor& x, const Tensor& labels, bool mixed = false) {
    const auto exact = [x, labels](const Model& m) { return cross_entropy(m(x), labels); };
    const auto loss = [=, rounded = mixed_precision(exact)](const Model& m) { return mixed ? rounded(m) : exact(m); };
    return make_case([loss, step = stepper<implicit>(initialised(model), AdamW{rate})]() mutable { return step(loss); },
                     read_all);
}

/// Adds both styles of a model whose logits are compared with labels, and `mixed_<workload>`.
template <class Make>
void add_classifier(Suite& suite, const std::string& workload, Make make, Batch (*draw)(), DType input = f32) {
    for (const bool implicit : {false, true}) {
        suite.add(workload + (implicit ? "/implicit" : "/explicit"), [=] {
            const Batch batch = draw();
            const Tensor x = to_tensor(batch.input, input), labels = to_tensor(batch.labels, i64);
            return implicit ? classifier_case<true>(make(), x, labels) : classifier_case<false>(make(), x, labels);
        });
    }
    for (const bool mixed : {true, false}) {
        suite.add("mixed_" + workload + (mixed ? "/mixed" : "/f32"), [=] {
            const Batch batch = draw();
            return classifier_case<false>(make(), to_tensor(batch.input, input), to_tensor(batch.labels, i64), mixed);
        });
    }
}

template <class Cell>
Chain sequence_classifier() {
    const auto last = [](const Tensor& h) { return squeeze(slice(h, 1, h.shape(1) - 1, h.shape(1)), 1); };
    return Chain{Cell{32, 128}, last, Dense{128, 10}};
}

struct Gpt {
    Embedding tokens, positions;
    Chain blocks;
    LayerNorm norm;
    EBB_FIELDS(tokens, positions, blocks, norm)

    Tensor operator()(const Tensor& text) const {
        return Dense{tokens.weight}(norm(blocks(tokens(text) + positions(arange(text.shape(1))))));
    }
};

Gpt gpt() {
    Chain blocks;
    for (int i = 0; i < 4; ++i) blocks.push_back(TransformerBlock{128, 4, 512, gelu, {.causal = true, .bias = false}});
    return {Embedding{65, 128}, Embedding{64, 128}, blocks, LayerNorm{128, {.bias = false}}};
}

auto long_attention(const Sizes&) {
    const auto loss = [](const Tensor& q, const Tensor& k, const Tensor& v) {
        return sum(square(attention(q, k, v, {.causal = true})));
    };
    const auto operand = [](std::uint64_t stream) { return to_tensor(attention_operand(stream), f32); };
    return Problem{loss, operand(1), operand(2), operand(3)};
}

Chain normalised_convolution(Index in, Index out, Index kernel, Index stride) {
    return Chain{Conv2d{in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}}, BatchNorm{out}};
}

struct BasicBlock {
    Chain first, second, shortcut;
    EBB_FIELDS(first, second, shortcut)

    Tensor operator()(const Tensor& x) const { return relu(second(relu(first(x))) + shortcut(x)); }
};

BasicBlock basic_block(Index in, Index out, Index stride) {
    return {normalised_convolution(in, out, 3, stride), normalised_convolution(out, out, 3, 1),
            stride == 1 ? Chain{} : normalised_convolution(in, out, 1, stride)};
}

Chain resnet() {
    return Chain{normalised_convolution(3, 16, 3, 1),
                 relu,
                 basic_block(16, 16, 1),
                 basic_block(16, 32, 2),
                 basic_block(32, 64, 2),
                 GlobalMeanPool{},
                 Dense{64, 10}};
}

/// Adam stands for PyTorch's `SparseAdam`, which has no decay. What is checked is the gradient of the rows last read.
template <bool implicit>
Case embedding_case() {
    const Embedding table{table_rows, 64, {.sparse = true}};
    Param{table.weight} = gather(to_tensor(table_pattern(), f32), to_tensor(table_layout(), i64));
    auto call = [step = stepper<implicit>(table, Adam{rate}), calls = std::uint64_t{0}]() mutable {
        const Pairs pairs = fresh_pairs(calls++);
        const Tensor left = tensor(pairs.left, i64), right = tensor(pairs.right, i64), targets = tensor(pairs.targets);
        return std::pair{step([&](const Embedding& m) { return mse(sum(m(left) * m(right), 1), targets); }), left};
    };
    return make_case(std::move(call), [](const auto& stepped) {
        const auto& [result, rows] = stepped;
        return Outcome{result.value, {gather(reshape(flatten(result.gradient), {table_rows, -1}), rows).to_vector()}};
    });
}

}  // namespace

void add_models(Suite& suite) {
    add_classifier(suite, "step_lstm", sequence_classifier<Lstm>, sequence_batch);
    add_classifier(suite, "step_gru", sequence_classifier<Gru>, sequence_batch);
    add_classifier(suite, "step_gpt", gpt, text_batch, i64);
    add_gradient(suite, "attention", "plain", long_attention);
    add_classifier(suite, "step_resnet", resnet, image_batch);
    suite.add("step_embedding/explicit", embedding_case<false>);
    suite.add("step_embedding/implicit", embedding_case<true>);
}

}  // namespace bench
