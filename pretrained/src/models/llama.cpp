// Llama, which SmolLM2 is too. Qwen2 adds biases to its queries, keys and values, and Qwen3 normalises queries and
// keys.

#include "ebb/nn/positions.hpp"
#include "models/decoder.hpp"

namespace ebb::detail {
namespace {

struct LlamaAttention {
    explicit LlamaAttention(const LlamaConfig& c)
        : heads(c.heads),
          key_heads(c.key_heads),
          frequencies(tensor(c.frequencies)),
          q_proj(c.width, c.heads * c.head_width, {.bias = c.input_bias}),
          k_proj(c.width, c.key_heads * c.head_width, {.bias = c.input_bias}),
          v_proj(c.width, c.key_heads * c.head_width, {.bias = c.input_bias}),
          o_proj(c.heads * c.head_width, c.width, {.bias = c.output_bias}) {
        if (c.head_norms) {
            q_norm = RmsNorm{c.head_width, {.epsilon = c.epsilon}};
            k_norm = RmsNorm{c.head_width, {.epsilon = c.epsilon}};
        }
        if (c.attention_dropout != 0) dropout = Dropout{c.attention_dropout};
    }

    Tensor operator()(const Tensor& x, const DecoderInput& input, KeyValueCache* cache) const {
        const auto placed = [&](Tensor y, Index count, const std::optional<RmsNorm>& norm) {
            if (norm) y = reshape((*norm)(reshape(y, {y.size() / norm->shape[0], norm->shape[0]})), y.shape());
            return rotary(y, {.frequencies = frequencies, .positions = input.positions, .heads = count});
        };
        return o_proj(attention(placed(q_proj(x), heads, q_norm), placed(k_proj(x), key_heads, k_norm), v_proj(x),
                                {.key_mask = input.key_mask,
                                 .causal = true,
                                 .dropout = dropout ? rate_now(*dropout) : 0,
                                 .heads = heads,
                                 .cache = cache}));
    }

    Index heads, key_heads;
    Tensor frequencies;  ///< It follows from the config, so it is no part of the tree.
    Dense q_proj, k_proj, v_proj, o_proj;
    std::optional<RmsNorm> q_norm, k_norm;
    std::optional<Dropout> dropout;
    EBB_FIELDS(q_proj, k_proj, v_proj, o_proj, q_norm, k_norm, dropout)
};

struct LlamaMlp {
    explicit LlamaMlp(const LlamaConfig& c)
        : gate_proj(c.width, c.hidden_width, c.activation, {.bias = c.mlp_bias}),
          up_proj(c.width, c.hidden_width, {.bias = c.mlp_bias}),
          down_proj(c.hidden_width, c.width, {.bias = c.mlp_bias}) {}

    Tensor operator()(const Tensor& x) const { return down_proj(gate_proj(x) * up_proj(x)); }

    Dense gate_proj, up_proj, down_proj;
    EBB_FIELDS(gate_proj, up_proj, down_proj)
};

struct LlamaBlock {
    explicit LlamaBlock(const LlamaConfig& c)
        : self_attn(c),
          mlp(c),
          input_layernorm(c.width, {.epsilon = c.epsilon}),
          post_attention_layernorm(c.width, {.epsilon = c.epsilon}) {}

    Tensor operator()(const Tensor& x, const DecoderInput& input, KeyValueCache* cache) const {
        const Tensor h = x + self_attn(input_layernorm(x), input, cache);
        return h + mlp(post_attention_layernorm(h));
    }

    LlamaAttention self_attn;
    LlamaMlp mlp;
    RmsNorm input_layernorm, post_attention_layernorm;
    EBB_FIELDS(self_attn, mlp, input_layernorm, post_attention_layernorm)
};

struct Llama {
    Embedding tokens;
    std::vector<LlamaBlock> layers;
    RmsNorm norm;
    Dense lm_head;
    EBB_FIELDS_AS("model.embed_tokens, model.layers, model.norm, lm_head", tokens, layers, norm, lm_head)

    explicit Llama(const LlamaConfig& c)
        : tokens(token_embedding(c)), norm(c.width, {.epsilon = c.epsilon}), lm_head(head_for(tokens, c.tied)) {
        for (Index i = 0; i < c.layers; ++i) layers.emplace_back(c);
    }

    Tensor hidden(const DecoderInput& input) const {
        Tensor x = tokens(input.ids);
        for (std::size_t i = 0; i < layers.size(); ++i) x = layers[i](x, input, input.cache(i));
        return norm(x);
    }

    static std::vector<std::string> lora_targets() { return {"q_proj", "v_proj"}; }
    SavedModel saved() const { return saved_with_head(*this, tokens, lm_head); }
};

}  // namespace

std::unique_ptr<Decoder> load_llama(const ModelFolder& folder, const LlamaConfig& config) {
    const Llama model = with_lazy_weights([&] { return Llama{config}; });
    freeze(model);
    // Older files store the frequencies, which transformers too computes afresh.
    const auto is_computed = [](std::string_view name) { return name.ends_with(".rotary_emb.inv_freq"); };
    folder.load_weights(model, {.skip = folder.names_where(is_computed)});
    return std::make_unique<DecoderOf<Llama>>(model);
}

}  // namespace ebb::detail
