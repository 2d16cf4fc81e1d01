#pragma once

// A model that predicts the next token: a Llama, with SmolLM2, Qwen2 and Qwen3, or a GPT-2.

#include <filesystem>
#include <memory>

#include "ebb/nn/attention.hpp"
#include "ebb/nn/summary.hpp"
#include "ebb/pretrained/options.hpp"

namespace ebb {

namespace detail {
class Decoder;
}

/// What a `LanguageModel` keeps of the tokens that it has seen. It is a value: a copy goes on by itself.
class LanguageModelCache {
public:
    /// How many positions it holds.
    Index length() const { return layers_.empty() ? 0 : layers_.front().length(); }

    /// Readies it for another sequence, batch size or model.
    void clear() { *this = {}; }

private:
    friend class LanguageModel;

    std::vector<KeyValueCache> layers_;
    std::vector<Tensor> weights_;  ///< Those that filled it.
};

/// What a `LanguageModel` takes besides the ids.
struct LanguageModelContext {
    /// `boolean`, in the shape of the ids: true at real tokens. Padding may be on either side, and takes no position.
    /// With a cache it covers the tokens there too.
    std::optional<Tensor> key_mask{};
    LanguageModelCache* cache = nullptr;  ///< The ids follow what it holds, and are added to it.
};

/// Both are `boolean`, in the shape of the ids.
struct NextTokenLossOptions {
    std::optional<Tensor> key_mask{};   ///< True at real tokens. Padding is never predicted.
    std::optional<Tensor> loss_mask{};  ///< True at the tokens that are to be predicted, such as a completion's.
};

/// A tree, with the paths that transformers has, and a layer. As with any layer, copies share their parameters.
///
/// `ids` are integers [batch, length], or [length] with results that lack the batch too. The functions throw for an id
/// outside the vocabulary, for more than `max_length()` positions, and for a cache that was filled by other weights or
/// outside the gradient call that tracks them.
class LanguageModel : public detail::BuiltInLayer {
public:
    LanguageModel(const LanguageModel& other);
    LanguageModel& operator=(const LanguageModel& other);
    ~LanguageModel();

    /// The logits of the token that follows each position: [batch, length, vocabulary].
    Tensor operator()(const Tensor& ids, const LanguageModelContext& context = {}) const;

    /// Those of the last position alone: [batch, vocabulary].
    [[nodiscard]] Tensor next_logits(const Tensor& ids, const LanguageModelContext& context = {}) const;

    /// What the logits are computed from: [batch, length, width].
    [[nodiscard]] Tensor hidden(const Tensor& ids, const LanguageModelContext& context = {}) const;

    /// The mean cross-entropy of each token but the first, given those before it. It never holds all the logits.
    /// Throws for a length below 2.
    [[nodiscard]] Real loss(const Tensor& ids, const NextTokenLossOptions& options = {}) const;

    Index width() const;
    Index vocabulary_size() const;
    Index max_length() const;
    /// The tokens that end a text, as the folder gives them.
    const std::vector<Index>& end_tokens() const;
    /// What `add_lora` adapts unless it is told: as in PEFT, the projections to queries and values.
    std::vector<std::string> lora_targets() const;

    std::string label() const;
    void ebb_walk(detail::Visitor& visitor);
    void ebb_outline(detail::Outline& outline) const;
    const detail::ModelFolder& ebb_folder() const { return *folder_; }

private:
    friend LanguageModel load_language_model(const std::filesystem::path& folder, const PretrainedOptions& options);
    friend void save_pretrained(const std::filesystem::path& folder, const LanguageModel& model);

    LanguageModel(std::shared_ptr<const detail::ModelFolder> folder, std::unique_ptr<detail::Decoder> decoder);
    void prepare(LanguageModelCache& cache) const;

    std::shared_ptr<const detail::ModelFolder> folder_;
    std::unique_ptr<detail::Decoder> decoder_;
};

/// Reads a Hugging Face folder: its config.json and its safetensors weights. The model is in eval mode, and nothing is
/// frozen. Throws, with the file and the name, for another architecture, for a field of the config that might change
/// the results and is not understood, and for a weight that is missing, extra or misshapen.
LanguageModel load_language_model(const std::filesystem::path& folder, const PretrainedOptions& options = {});

/// Writes a folder that ebb and transformers load, with the tokenizer's files from the model's own folder.
/// Throws for a model that still has adapters, and for a folder that holds an adapter or is in the hub's cache.
void save_pretrained(const std::filesystem::path& folder, const LanguageModel& model);

}  // namespace ebb
