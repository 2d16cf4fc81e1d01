#pragma once

// Text to token ids and back, as a model's tokenizer.json describes.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ebb/core/tensor.hpp"

namespace ebb {

namespace detail {
struct TokenizerParts;
}

struct EncodeOptions {
    bool special_tokens = true;  ///< Add those that the folder asks for, such as [CLS] and [SEP].
    /// Drop tokens from the end of the text, or its start if the folder says so, until this many are left.
    /// The special tokens count, and stay.
    std::optional<Index> max_length{};
    /// Read "<|endoftext|>" and the like in the text as ordinary characters, not as the special token.
    bool plain_text = false;
};

struct DecodeOptions {
    bool special_tokens = false;  ///< Write them out too.
};

/// Texts as rows, padded on the right to the longest. Each tensor is [batch, length].
struct TokenBatch {
    Tensor ids;       ///< i64.
    Tensor mask;      ///< `boolean`: true at real tokens, as `key_mask` wants.
    Tensor type_ids;  ///< i64. For BERT, 1 in the second text of a pair and 0 elsewhere.
};

/// The ids of the tokens that have a role. Each is empty if the folder names none.
struct SpecialTokens {
    std::optional<Index> begin{}, end{}, pad{}, unknown{}, mask{};
};

/// Made by `load_tokenizer`. It never changes, so copies are cheap and threads may share one.
class Tokenizer {
public:
    /// i64 [length]. Throws if `text` is not UTF-8.
    [[nodiscard]] Tensor encode(std::string_view text, const EncodeOptions& options = {}) const;
    /// Pads with the pad token, or with id 0 if there is none.
    [[nodiscard]] TokenBatch encode_batch(const std::vector<std::string>& texts,
                                          const EncodeOptions& options = {}) const;
    /// Each row joins a text of `first` and one of `second`. `max_length` shortens the longer of the two first.
    [[nodiscard]] TokenBatch encode_pairs(const std::vector<std::string>& first, const std::vector<std::string>& second,
                                          const EncodeOptions& options = {}) const;

    /// The UTF-8 text of i64 [length] or [1, length]. Bytes that form no character become U+FFFD.
    /// Throws for an id that neither the tokenizer nor its model has.
    [[nodiscard]] std::string decode(const Tensor& ids, const DecodeOptions& options = {}) const;

    /// One more than the largest id. A model's embedding may have more rows.
    Index vocabulary_size() const;
    /// The id of a token as the vocabulary spells it, such as "##ing" or "<|im_end|>".
    std::optional<Index> id(std::string_view token) const;
    /// The reverse. Throws for an id that has no token.
    std::string token(Index id) const;
    const SpecialTokens& special() const;
    /// The longest input that the model was made for, if the folder says. Only `EncodeOptions` truncates.
    std::optional<Index> max_length() const;

private:
    friend class TextStream;
    friend Tokenizer load_tokenizer(const std::filesystem::path& folder);
    explicit Tokenizer(std::shared_ptr<const detail::TokenizerParts> parts) : parts_(std::move(parts)) {}

    std::shared_ptr<const detail::TokenizerParts> parts_;
};

/// Reads a folder's tokenizer.json, and its other settings where they name special tokens or change the ids.
/// Throws, with the file and the field, for a part that it does not know.
Tokenizer load_tokenizer(const std::filesystem::path& folder);

/// Decodes one token at a time, as a model generates them. The pieces add up to what `decode` gives for all the ids.
class TextStream {
public:
    explicit TextStream(const Tokenizer& tokenizer, const DecodeOptions& options = {});
    TextStream(TextStream&&) noexcept;
    TextStream& operator=(TextStream&&) noexcept;
    ~TextStream();

    /// The text that `id` completes: whole characters only, so it may be empty.
    std::string push(Index id);
    /// What was held back for a token that never came. The next `push` starts a new text.
    std::string finish();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace ebb
