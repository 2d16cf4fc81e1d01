#include "tokenizer/added_tokens.hpp"

#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

bool touches_word(std::string_view text, std::size_t begin, std::size_t end) {
    return (begin > 0 && is_word_character(previous_character(text, begin))) ||
           (end < text.size() && is_word_character(next_character(text, end)));
}

}  // namespace

void AddedTokenFinder::add(std::string_view spelling, const AddedToken& token) {
    if (spelling.empty()) return;
    first_bytes_.set(static_cast<std::uint8_t>(spelling[0]));
    std::size_t node = 0;
    for (const char byte : spelling) {
        node = children_.try_emplace(256 * node + static_cast<std::uint8_t>(byte), children_.size() + 1).first->second;
    }
    tokens_.try_emplace(node, token);
}

const AddedToken* AddedTokenFinder::longest_at(std::string_view text, std::size_t& at) const {
    if (!first_bytes_[static_cast<std::uint8_t>(text[at])]) return nullptr;
    const AddedToken* longest = nullptr;
    for (std::size_t node = 0, next = at; next < text.size();) {
        const auto child = children_.find(256 * node + static_cast<std::uint8_t>(text[next++]));
        if (child == children_.end()) break;
        node = child->second;
        if (const auto token = tokens_.find(node); token != tokens_.end()) {
            longest = &token->second;
            at = next;
        }
    }
    return longest;
}

void AddedTokenFinder::split(std::string_view text, bool find_special,
                             const std::function<void(std::string_view)>& on_text,
                             const std::function<void(TokenId)>& on_token) const {
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size();) {
        const std::size_t begin = at;
        const AddedToken* token = longest_at(text, at);
        if (token == nullptr) {
            ++at;
            continue;
        }
        if ((token->special && !find_special) || (token->single_word && touches_word(text, begin, at))) continue;

        std::string_view before = text.substr(done, std::max(begin, done) - done);
        if (token->lstrip) before = before.substr(0, skip_space_backwards(before, before.size()));
        if (!before.empty()) on_text(before);
        on_token(token->id);
        done = token->rstrip ? skip_space(text, std::max(at, done)) : at;
    }
    if (done < text.size()) on_text(text.substr(done));
}

}  // namespace ebb::detail::tokenizing
