// A model of SmolLM2-135M's sizes, loaded from a folder of bf16 weights: a LoRA step, and greedy generation.
#include <unistd.h>

#include <ebb/optim.hpp>
#include <ebb/pretrained.hpp>
#include <fstream>

#include "cases.hpp"

namespace bench {
namespace {

using namespace ebb;

constexpr Index vocabulary = 49'152, width = 576, key_width = 192, hidden = 1536, layers = 30;

Tensor drawn(std::uint64_t position, const Extents& shape) { return to_tensor(model_parameter(position, shape), f32); }
Tensor token_ids(Index length) { return cast(to_tensor(uniform_array(1, {1, length}, 0, vocabulary)), i64); }

/// Each block has its own copy of the same numbers, since drawing them all would take longer than the benchmark.
std::map<std::string, Tensor> llama_weights() {
    const std::vector<std::pair<std::string, Extents>> block{
        {"self_attn.q_proj", {width, width}},     {"self_attn.k_proj", {key_width, width}},
        {"self_attn.v_proj", {key_width, width}}, {"self_attn.o_proj", {width, width}},
        {"mlp.gate_proj", {hidden, width}},       {"mlp.up_proj", {hidden, width}},
        {"mlp.down_proj", {width, hidden}},       {"input_layernorm", {width}},
        {"post_attention_layernorm", {width}}};
    std::map<std::string, Tensor> weights{{"model.embed_tokens.weight", cast(drawn(0, {vocabulary, width}), bf16)},
                                          {"model.norm.weight", ones({width}, bf16)}};
    std::uint64_t position = 1;
    for (const auto& [name, shape] : block) {
        const Tensor weight = shape.size() == 1 ? ones({width}, bf16) : cast(drawn(position++, shape), bf16);
        for (Index i = 0; i < layers; ++i) weights[fmt::format("model.layers.{}.{}.weight", i, name)] = weight;
    }
    return weights;
}

LanguageModel llama() {
    const auto folder = std::filesystem::temp_directory_path() / fmt::format("ebb-bench-llama-{}", ::getpid());
    create_directory(folder);
    std::ofstream(folder / "config.json") << fmt::format(
        R"({{"model_type": "llama", "vocab_size": {}, "hidden_size": {}, "intermediate_size": {},
        "num_hidden_layers": {}, "num_attention_heads": 9, "num_key_value_heads": 3, "tie_word_embeddings": true}})",
        vocabulary, width, hidden, layers);
    save(folder / "model.safetensors", llama_weights());
    LanguageModel model = load_language_model(folder);
    remove_all(folder);
    // The weights are then resident, as the peer's are, and do not count as the first call's memory.
    keep(model(token_ids(1)));
    release_memory();
    return model;
}

constexpr auto is_adapter = [](std::string_view path) { return path.find(".lora.") != std::string_view::npos; };

Case lora_step(bool mixed) {
    LanguageModel model = llama();
    add_lora(model, {.rank = 8});
    std::uint64_t position = 10;
    for (Param p : params(model).filter(is_adapter)) p = 0.1 * drawn(position++, {p.shape(0), p.shape(1)});
    auto call = [model, mixed, ids = token_ids(256), optimiser = AdamW{1e-5}]() mutable {
        const auto loss = [&](const LanguageModel& m) { return m.loss(ids); };
        auto result = mixed ? value_and_gradient(mixed_precision(loss), model) : value_and_gradient(loss, model);
        optimiser.step(model, result.gradient);
        return result;
    };
    return make_case(std::move(call), [](const auto& result) {
        return Outcome{result.value, {flatten(params(result.gradient).filter(is_adapter)).to_vector()}};
    });
}

Case generation() {
    const auto call = [model = llama(), prompt = token_ids(16)] { return generate(model, prompt, {.max_tokens = 32}); };
    return make_case(call, [](const Tensor& tokens) { return Outcome{0, {tokens.to_vector()}}; });
}

}  // namespace

void add_language_models(Suite& suite) {
    suite.add("step_lora/explicit", [] { return lora_step(false); });
    suite.add("mixed_step_lora/mixed", [] { return lora_step(true); });
    suite.add("mixed_step_lora/f32", [] { return lora_step(false); });
    suite.add("generate/plain", generation);
}

}  // namespace bench
