#pragma once

// What a `LanguageModel` needs of a family.

#include "models/parts.hpp"

namespace ebb::detail {

/// A call's inputs, all checked.
struct DecoderInput {
    Tensor ids;        ///< [batch, length]
    Tensor positions;  ///< That shape, or [length].
    std::optional<Tensor> key_mask;
    KeyValueCache* caches;  ///< One for each layer, or null.

    KeyValueCache* cache(std::size_t layer) const { return caches != nullptr ? caches + layer : nullptr; }
};

class Decoder {
public:
    virtual ~Decoder() = default;

    virtual std::unique_ptr<Decoder> copy() const = 0;
    virtual TreeRef tree() const = 0;
    virtual Outline outline() const = 0;

    /// [batch, length, width]
    virtual Tensor hidden(const DecoderInput& input) const = 0;
    virtual const Dense& head() const = 0;

    virtual std::vector<std::string> lora_targets() const = 0;
    /// As transformers stores it.
    virtual SavedModel saved() const = 0;
};

/// Does what is the same for each family. `Model` is a tree with a `lm_head` and the other functions.
template <class Model>
class DecoderOf final : public Decoder {
public:
    explicit DecoderOf(const Model& model) : model_(model) {}

    std::unique_ptr<Decoder> copy() const override { return std::make_unique<DecoderOf>(model_); }
    TreeRef tree() const override { return model_; }
    Outline outline() const override { return outline_of(model_); }
    Tensor hidden(const DecoderInput& input) const override { return model_.hidden(input); }
    const Dense& head() const override { return model_.lm_head; }
    std::vector<std::string> lora_targets() const override { return Model::lora_targets(); }
    SavedModel saved() const override { return model_.saved(); }

private:
    Model model_;
};

inline Dense head_for(const Embedding& tokens, bool tied) {
    return tied ? Dense{tokens.weight} : Dense{tokens.weight.shape(1), tokens.weight.shape(0), {.bias = false}};
}

/// transformers stores a tied head's weight only as the embedding.
inline SavedModel saved_with_head(TreeRef model, const Embedding& tokens, const Dense& head) {
    SavedModel saved{weights_to_save(model), same_cell(tokens.weight, head.weight)};
    if (*saved.tied) saved.tensors.erase("lm_head.weight");
    return saved;
}

std::unique_ptr<Decoder> load_llama(const ModelFolder& folder, const LlamaConfig& config);
std::unique_ptr<Decoder> load_gpt2(const ModelFolder& folder, const Gpt2Config& config);

}  // namespace ebb::detail
