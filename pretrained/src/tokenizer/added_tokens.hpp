#pragma once

#include <bitset>
#include <functional>
#include <vector>

#include "tokenizer/vocabulary.hpp"

namespace ebb::detail::tokenizing {

/// A token that is cut out of the text whole, before the model sees the rest.
struct AddedToken {
    std::string content;
    TokenId id = 0;
    bool special = true;
    bool normalized = false;   ///< It is looked for in the normalised text.
    bool single_word = false;  ///< It does not count inside a word.
    bool lstrip = false;       ///< It takes the white space on its left,
    bool rstrip = false;       ///< and on its right.
};

/// Finds added tokens in a text: the leftmost, and of those the longest.
class AddedTokenFinder {
public:
    /// `spelling` is the token as it would stand in the text.
    void add(std::string_view spelling, const AddedToken& token);

    /// Hands over the tokens and the texts between them, in order. No text is empty.
    void split(std::string_view text, bool find_special, const std::function<void(std::string_view)>& on_text,
               const std::function<void(TokenId)>& on_token) const;

private:
    /// The longest token that starts at `at`, which moves past it; or null.
    const AddedToken* longest_at(std::string_view text, std::size_t& at) const;

    // A trie of bytes, whose root is node 0.
    std::unordered_map<std::size_t, std::size_t> children_;  ///< By 256 * node + byte.
    std::unordered_map<std::size_t, AddedToken> tokens_;     ///< By the node at which they end.
    std::bitset<256> first_bytes_;
};

}  // namespace ebb::detail::tokenizing
