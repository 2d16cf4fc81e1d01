// WordPiece: again and again, the longest token that the rest of the word starts with.

#include "tokenizer/parts.hpp"
#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

struct WordPiece {
    const Vocabulary* vocabulary;
    std::string prefix;  ///< Of each token but a word's first.
    TokenId unknown;
    Index max_characters;

    void operator()(std::string_view word, std::vector<TokenId>& ids) const {
        const std::size_t before = ids.size();
        if (is_too_long(word) || !append_pieces(word, ids)) {
            ids.resize(before);
            ids.push_back(unknown);
        }
    }

    bool is_too_long(std::string_view word) const {
        Index characters = 0;
        for (std::size_t at = 0; at < word.size(); next_character(word, at)) ++characters;
        return characters > max_characters;
    }

    /// False if some part of the word is in no token.
    bool append_pieces(std::string_view word, std::vector<TokenId>& ids) const {
        std::string token;
        for (std::size_t at = 0; at < word.size();) {
            token.assign(at > 0 ? prefix : std::string_view());
            const std::size_t start = token.size();
            token.append(word.substr(at, vocabulary->longest()));
            // Tokens are UTF-8, so a cut inside a character finds none.
            std::optional<TokenId> id;
            while (token.size() > start && !(id = vocabulary->id(token))) token.pop_back();
            if (!id) return false;
            ids.push_back(*id);
            at += token.size() - start;
        }
        return true;
    }
};

}  // namespace

WordModel read_word_piece(const JsonValue& json, const Vocabulary& vocabulary) {
    json.allow_only({"type", "vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
    const auto unknown = vocabulary.id(json["unk_token"].text());
    if (!unknown) json["unk_token"].expected("a token of the vocabulary");
    return WordPiece{&vocabulary, json["continuing_subword_prefix"].text(), *unknown,
                     json["max_input_chars_per_word"].integer(0, INT64_MAX)};
}

}  // namespace ebb::detail::tokenizing
