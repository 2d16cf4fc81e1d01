#pragma once

// A model that turns a text into vectors: a BERT, or a sentence model that is built on one, such as MiniLM.

#include <filesystem>
#include <memory>

#include "ebb/nn/summary.hpp"
#include "ebb/pretrained/options.hpp"

namespace ebb {

namespace detail {
struct Bert;
}

/// What a `TextEncoder` takes besides the ids. Both have their shape.
struct TextEncoderContext {
    std::optional<Tensor> key_mask{};  ///< `boolean`: true at real tokens. Padding goes on the right.
    std::optional<Tensor> type_ids{};  ///< 1 in the second text of a pair. By default, all are 0.
};

/// A tree, with the paths of transformers' `BertModel`, and a layer. As with any layer, copies share their parameters.
///
/// `ids` are integers [batch, length], or [length] with results that lack the batch too. The functions throw for an id
/// outside the vocabulary, and for more than `max_length()` positions.
class TextEncoder : public detail::BuiltInLayer {
public:
    TextEncoder(const TextEncoder& other);
    TextEncoder& operator=(const TextEncoder& other);
    ~TextEncoder();

    /// The hidden states: [batch, length, width].
    Tensor operator()(const Tensor& ids, const TextEncoderContext& context = {}) const;

    /// One vector for each text: [batch, width]. A sentence model pools and normalises as its folder says, and any
    /// other uses BERT's pooler. Throws if it has none.
    [[nodiscard]] Tensor pooled(const Tensor& ids, const TextEncoderContext& context = {}) const;

    Index width() const;
    Index max_length() const;
    /// What `add_lora` adapts unless it is told: as in PEFT, the projections to queries and values.
    std::vector<std::string> lora_targets() const { return {"query", "value"}; }

    std::string label() const;
    void ebb_walk(detail::Visitor& visitor);
    void ebb_outline(detail::Outline& outline) const;
    const detail::ModelFolder& ebb_folder() const { return *folder_; }

private:
    friend TextEncoder load_text_encoder(const std::filesystem::path& folder, const PretrainedOptions& options);

    TextEncoder(std::shared_ptr<const detail::ModelFolder> folder, std::unique_ptr<detail::Bert> bert);

    std::shared_ptr<const detail::ModelFolder> folder_;
    std::unique_ptr<detail::Bert> bert_;
};

/// As `load_language_model`. A head that the file has on top of the encoder, such as a classifier, is left out.
TextEncoder load_text_encoder(const std::filesystem::path& folder, const PretrainedOptions& options = {});

/// As for a `LanguageModel`.
void save_pretrained(const std::filesystem::path& folder, const TextEncoder& model);

}  // namespace ebb
