#pragma once

// The parts of a tokenizer, under the names that tokenizer.json gives them. A text passes through them in this order:
// added tokens are cut out, the normalizer rewrites the rest, the pre-tokenizer splits that into words, the model
// turns each word into ids, and the post-processor puts special tokens around them. The decoder leads back to text.

#include <unordered_set>

#include "ebb/pretrained/tokenizer.hpp"
#include "json_value.hpp"
#include "tokenizer/added_tokens.hpp"

namespace ebb::detail::tokenizing {

/// A stretch of the text. Some tokenizers put a space before the one that starts the whole text.
struct Piece {
    std::string_view text;
    bool starts_text;
};

/// Rewrites `text`. It clears `starts_text` if it drops the first character.
using Normalizer = std::function<void(std::string& text, bool& starts_text)>;

using OnPiece = std::function<void(Piece)>;
/// Hands over the words of a piece. Neither the piece nor any word is empty.
using PreTokenizer = std::function<void(Piece, const OnPiece&)>;

/// Appends the ids of a word.
using WordModel = std::function<void(std::string_view word, std::vector<TokenId>& ids)>;

/// A place in the result: for one of the texts, or for special tokens.
struct Slot {
    std::optional<int> text;  ///< 0 or 1.
    std::vector<TokenId> ids;
    Index type_id;
};
struct PostProcessor {
    std::vector<Slot> single, pair;
};

/// Rewrites the next `tokens` of a text, and may hold some back until the `last` call. A step keeps its state in
/// itself, so each text needs a fresh copy.
using DecoderStep = std::function<void(std::vector<std::string>& tokens, bool last)>;

// `settings` is tokenizer_config.json, which overrules a few fields. A model refers to its vocabulary.
Normalizer read_normalizer(const JsonValue& json, const JsonValue& settings);
PreTokenizer read_pre_tokenizer(const JsonValue& json, const JsonValue& settings);
WordModel read_bpe(const JsonValue& json, const Vocabulary& vocabulary);
WordModel read_word_piece(const JsonValue& json, const Vocabulary& vocabulary);
PostProcessor read_post_processor(const JsonValue& json);
std::vector<DecoderStep> read_decoder(const JsonValue& json);

/// A part's steps: itself, or those under `key` if it is a Sequence, or none if it is null.
std::vector<JsonValue> steps_of(const JsonValue& part, std::string_view key);
[[noreturn]] void refuse_type(const JsonValue& part, std::string_view supported);

/// SentencePiece's sign for a space, and where one is put before a piece.
struct Metaspace {
    enum class Prepend { always, first, never };
    std::string sign;
    Prepend prepend;
};
Metaspace read_metaspace(const JsonValue& json);

}  // namespace ebb::detail::tokenizing

namespace ebb::detail {

struct TokenizerParts {
    tokenizing::Vocabulary vocabulary, added;  ///< The model sees only the first.
    tokenizing::AddedTokenFinder raw_tokens, normalized_tokens;
    tokenizing::Normalizer normalizer;
    tokenizing::PreTokenizer pre_tokenizer;
    tokenizing::WordModel model;
    tokenizing::PostProcessor post_processor;
    std::vector<tokenizing::DecoderStep> decoder;

    std::unordered_map<tokenizing::TokenId, std::string> normalized_spellings;  ///< What such tokens decode to.
    std::unordered_set<tokenizing::TokenId> special_ids;
    SpecialTokens roles;
    std::optional<Index> max_length;
    Index embedding_rows = 0;  ///< A model may have more ids than there are tokens.
    bool truncates_left = false, always_plain_text = false;

    std::optional<tokenizing::TokenId> id(std::string_view token) const {
        const auto found = added.id(token);
        return found ? found : vocabulary.id(token);
    }
    /// Null for an id that has none.
    const std::string* token(Index id) const {
        if (id < 0 || id >= size()) return nullptr;
        const std::string* found = added.token(static_cast<tokenizing::TokenId>(id));
        return found ? found : vocabulary.token(static_cast<tokenizing::TokenId>(id));
    }
    tokenizing::TokenId size() const { return std::max(vocabulary.end(), added.end()); }
};

}  // namespace ebb::detail
