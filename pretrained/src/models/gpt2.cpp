// GPT-2. Its files hold the weights of each block's four projections as [in, out], where a `Dense` has [out, in].

#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/detail/ops/postponed.hpp"
#include "models/decoder.hpp"

namespace ebb::detail {
namespace {

struct Gpt2Block {
    Gpt2Block(const Gpt2Config& c, Index layer)
        : heads(c.heads),
          scale((c.scales_by_width ? std::sqrt(static_cast<double>(c.heads) / static_cast<double>(c.width)) : 1) /
                (c.scales_by_layer ? static_cast<double>(layer + 1) : 1)),
          ln_1(c.width, {.epsilon = c.epsilon}),
          ln_2(c.width, {.epsilon = c.epsilon}),
          attention_in(c.width, 3 * c.width),
          attention_out(c.width, c.width),
          mlp_in(c.width, c.hidden_width, c.activation),
          mlp_out(c.hidden_width, c.width),
          attention_dropout(c.attention_dropout),
          dropout(c.residual_dropout) {}

    Tensor operator()(const Tensor& x, const DecoderInput& input, KeyValueCache* cache) const {
        const std::vector<Tensor> qkv = split(attention_in(ln_1(x)), 3, -1);
        const Tensor mixed = attention(qkv[0], qkv[1], qkv[2],
                                       {.key_mask = input.key_mask,
                                        .causal = true,
                                        .scale = scale,
                                        .dropout = rate_now(attention_dropout),
                                        .heads = heads,
                                        .cache = cache});
        const Tensor h = x + dropout(attention_out(mixed));
        return h + dropout(mlp_out(mlp_in(ln_2(h))));
    }

    Index heads;
    double scale;
    LayerNorm ln_1, ln_2;
    Dense attention_in, attention_out, mlp_in, mlp_out;
    Dropout attention_dropout, dropout;
    EBB_FIELDS_AS("ln_1, attn.c_attn, attn.c_proj, ln_2, mlp.c_fc, mlp.c_proj, attn.attn_dropout, dropout", ln_1,
                  attention_in, attention_out, ln_2, mlp_in, mlp_out, attention_dropout, dropout)
};

struct Gpt2 {
    Embedding tokens, positions;
    Dropout dropout;
    std::vector<Gpt2Block> blocks;
    LayerNorm norm;
    Dense lm_head;
    EBB_FIELDS_AS("transformer.wte, transformer.wpe, transformer.drop, transformer.h, transformer.ln_f, lm_head",
                  tokens, positions, dropout, blocks, norm, lm_head)

    explicit Gpt2(const Gpt2Config& c)
        : tokens(c.vocabulary, c.width),
          positions(c.max_length, c.width),
          dropout(c.embedding_dropout),
          norm(c.width, {.epsilon = c.epsilon}),
          lm_head(head_for(tokens, c.tied)) {
        for (Index i = 0; i < c.layers; ++i) blocks.emplace_back(c, i);
    }

    Tensor hidden(const DecoderInput& input) const {
        Tensor x = dropout(tokens(input.ids) + positions(input.positions));
        for (std::size_t i = 0; i < blocks.size(); ++i) x = blocks[i](x, input, input.cache(i));
        return norm(x);
    }

    static std::vector<std::string> lora_targets() { return {"c_attn"}; }

    SavedModel saved() const {
        Gpt2 stored = *this;
        stored.transpose_projections(true);
        return saved_with_head(stored, tokens, lm_head);
    }

    /// Gives each projection a new cell, not frozen, with its weight transposed: at once, or only if that is read.
    void transpose_projections(bool at_once) {
        for (Gpt2Block& block : blocks) {
            for (Dense* layer : {&block.attention_in, &block.attention_out, &block.mlp_in, &block.mlp_out}) {
                const Tensor old = stop_gradient(layer->weight.tensor());
                const auto transposed = [old] { return reorder(old, {1, 0}); };
                layer->weight =
                    Param{at_once ? transposed() : postponed({old.shape(1), old.shape(0)}, old.dtype(), transposed)};
            }
        }
    }
};

}  // namespace

std::unique_ptr<Decoder> load_gpt2(const ModelFolder& folder, const Gpt2Config& config) {
    Gpt2 model = with_lazy_weights([&] { return Gpt2{config}; });
    freeze(model);
    model.transpose_projections(false);

    // The first files lack the prefix, and older ones store each block's causal mask.
    const bool prefixed = folder.has_name_starting("transformer.");
    const auto is_mask = [](std::string_view name) {
        return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
    };
    LoadOptions options;
    if (!prefixed) options.rename[""] = "transformer";
    if (!prefixed && folder.has_name_starting("lm_head.")) options.rename["lm_head"] = "lm_head";
    for (const std::string& name : folder.names_where(is_mask))
        options.skip.push_back(prefixed ? name : "transformer." + name);
    folder.load_weights(model, options);

    model.transpose_projections(true);
    return std::make_unique<DecoderOf<Gpt2>>(model);
}

}  // namespace ebb::detail
