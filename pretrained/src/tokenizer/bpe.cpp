// Byte-pair encoding: a word starts as its characters, and neighbours merge in the order in which training found them.

#include <array>
#include <queue>

#include "tokenizer/parts.hpp"
#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

class Bpe {
public:
    Bpe(const JsonValue& json, const Vocabulary& vocabulary)
        : vocabulary_(&vocabulary),
          prefix_(json["continuing_subword_prefix"].text_or("")),
          suffix_(json["end_of_word_suffix"].text_or("")),
          fuses_unknown_(json["fuse_unk"].flag_or(false)),
          takes_whole_words_(json["ignore_merges"].flag_or(false)) {
        if (json["unk_token"]) unknown_ = json["unk_token"].text();
        if (json["byte_fallback"].flag_or(false)) {
            for (int byte = 0; byte < 256; ++byte) byte_ids_[byte] = vocabulary.id(fmt::format("<0x{:02X}>", byte));
        }
        const std::vector<JsonValue> merges = json["merges"].list();
        merges_.reserve(merges.size());
        for (std::size_t rank = 0; rank < merges.size(); ++rank) read_merge(merges[rank], static_cast<int>(rank));
    }

    void operator()(std::string_view word, std::vector<TokenId>& ids) const {
        if (const auto whole = takes_whole_words_ ? vocabulary_->id(word) : std::nullopt) return ids.push_back(*whole);
        merge(characters_of(word), ids);
    }

private:
    struct Merge {
        int rank;
        TokenId result;
    };

    static std::uint64_t key(TokenId left, TokenId right) { return std::uint64_t(left) << 32 | std::uint32_t(right); }

    const Merge* find_merge(TokenId left, TokenId right) const {
        const auto found = merges_.find(key(left, right));
        return found == merges_.end() ? nullptr : &found->second;
    }

    /// "a b", or ["a", "b"].
    void read_merge(const JsonValue& json, int rank) {
        std::string_view left, right;
        if (json.is_list()) {
            const std::vector<JsonValue> pair = json.list();
            if (pair.size() != 2) json.fail("expected two tokens, got {}", pair.size());
            left = pair[0].text();
            right = pair[1].text();
        } else {
            const std::string_view line = json.text();
            if (line.starts_with("#version")) return;
            if (std::count(line.begin(), line.end(), ' ') != 1) json.expected("two tokens with a space between them");
            left = line.substr(0, line.find(' '));
            right = line.substr(left.size() + 1);
        }
        if (!right.starts_with(prefix_)) json.fail("expected '{}' to start with '{}'", right, prefix_);
        const auto id = [&](std::string_view token) {
            const auto found = vocabulary_->id(token);
            if (!found) json.fail("'{}' is not in the vocabulary", token);
            return *found;
        };
        const std::uint64_t pair = key(id(left), id(right));
        merges_[pair] = {rank, id(std::string(left).append(right.substr(prefix_.size())))};
    }

    /// A character that the vocabulary lacks becomes its bytes, or else the unknown token, or else nothing.
    std::vector<TokenId> characters_of(std::string_view word) const {
        const auto byte_id = [&](char byte) { return byte_ids_[static_cast<std::uint8_t>(byte)]; };
        std::vector<TokenId> ids;
        std::string token;
        bool after_unknown = false;
        for (std::size_t at = 0; at < word.size();) {
            const std::size_t begin = at;
            next_character(word, at);
            token.assign(begin > 0 ? prefix_ : std::string_view()).append(word.substr(begin, at - begin));
            if (at == word.size()) token += suffix_;

            const bool fuses = std::exchange(after_unknown, false) && fuses_unknown_;
            if (const auto id = vocabulary_->id(token)) {
                ids.push_back(*id);
            } else if (std::all_of(token.begin(), token.end(), [&](char byte) { return byte_id(byte).has_value(); })) {
                for (const char byte : token) ids.push_back(*byte_id(byte));
            } else if (unknown_) {
                const auto unknown = vocabulary_->id(*unknown_);
                if (!unknown) fail("encode: the vocabulary has neither '{}' nor its unk_token '{}'", token, *unknown_);
                if (!fuses) ids.push_back(*unknown);
                after_unknown = true;
            }
        }
        return ids;
    }

    /// A linked list of tokens and a heap of possible merges keep this at n log n: a word may be the whole text.
    void merge(std::vector<TokenId> tokens, std::vector<TokenId>& ids) const {
        if (tokens.size() > INT32_MAX) fail("encode: expected a word of under 2^31 tokens, got {}", tokens.size());
        const int count = static_cast<int>(tokens.size());
        constexpr TokenId merged_away = -1;
        struct Links {
            int previous, next;
        };
        std::vector<Links> links(count);
        for (int i = 0; i < count; ++i) links[i] = {i - 1, i + 1};

        const auto merge_at = [&](int left) -> const Merge* {
            if (left < 0 || tokens[left] == merged_away || links[left].next == count) return nullptr;
            return find_merge(tokens[left], tokens[links[left].next]);
        };
        using Candidate = std::pair<int, int>;  // The rank, and the place of the left token.
        std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
        const auto offer = [&](int left) {
            if (const Merge* possible = merge_at(left)) candidates.emplace(possible->rank, left);
        };

        for (int i = 0; i < count; ++i) offer(i);
        while (!candidates.empty()) {
            const auto [rank, left] = candidates.top();
            candidates.pop();
            const Merge* possible = merge_at(left);
            if (possible == nullptr || possible->rank != rank) continue;  // An earlier merge took one of the two.
            const int right = links[left].next, next = links[right].next;
            tokens[left] = possible->result;
            tokens[right] = merged_away;
            links[left].next = next;
            if (next < count) links[next].previous = left;
            offer(links[left].previous);
            offer(left);
        }
        for (int i = 0; i < count; i = links[i].next) ids.push_back(tokens[i]);
    }

    const Vocabulary* vocabulary_;
    std::string prefix_, suffix_;
    std::optional<std::string> unknown_;
    bool fuses_unknown_, takes_whole_words_;
    std::array<std::optional<TokenId>, 256> byte_ids_{};
    std::unordered_map<std::uint64_t, Merge> merges_;
};

}  // namespace

WordModel read_bpe(const JsonValue& json, const Vocabulary& vocabulary) {
    json.allow_only({"type", "vocab", "merges", "dropout", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges",
                     "continuing_subword_prefix", "end_of_word_suffix"});
    const JsonValue dropout = json["dropout"];
    if (dropout && dropout.number() != 0) dropout.fail("skipping merges at random is not supported; set this to null");
    return Bpe(json, vocabulary);
}

}  // namespace ebb::detail::tokenizing
