#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace ebb::detail::tokenizing {

using TokenId = std::int32_t;
inline constexpr TokenId max_token_id = 1 << 30;

struct StringHash : std::hash<std::string_view> {
    using is_transparent = void;
};
/// A map that a `string_view` can search.
template <class Value>
using StringMap = std::unordered_map<std::string, Value, StringHash, std::equal_to<>>;

/// Tokens and their ids, in both directions.
class Vocabulary {
public:
    Vocabulary() = default;
    Vocabulary(const Vocabulary&) = delete;  // One map points into the other.
    Vocabulary& operator=(const Vocabulary&) = delete;

    void add(std::string_view token, TokenId id) {
        tokens_[id] = &ids_.insert_or_assign(std::string(token), id).first->first;
        end_ = std::max(end_, id + 1);
        longest_ = std::max(longest_, token.size());
    }

    std::optional<TokenId> id(std::string_view token) const {
        const auto found = ids_.find(token);
        return found == ids_.end() ? std::nullopt : std::optional(found->second);
    }
    /// Null for an id that has none.
    const std::string* token(TokenId id) const {
        const auto found = tokens_.find(id);
        return found == tokens_.end() ? nullptr : found->second;
    }

    /// One more than the largest id.
    TokenId end() const { return end_; }
    /// The bytes of the longest token.
    std::size_t longest() const { return longest_; }

private:
    StringMap<TokenId> ids_;
    std::unordered_map<TokenId, const std::string*> tokens_;
    TokenId end_ = 0;
    std::size_t longest_ = 0;
};

}  // namespace ebb::detail::tokenizing
