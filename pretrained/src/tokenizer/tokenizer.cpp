// Runs texts and ids through the parts of a tokenizer.

#include <array>

#include "ebb/core/create.hpp"
#include "tokenizer/parts.hpp"
#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

/// Turns one text into ids, without the post-processor's tokens.
class TextEncoding {
public:
    TextEncoding(const TokenizerParts& parts, const EncodeOptions& options)
        : parts_(parts), finds_special_(!options.plain_text && !parts.always_plain_text) {}

    std::vector<TokenId> run(std::string_view text) && {
        split(parts_.raw_tokens, {text, true}, [&](Piece raw) {
            std::string normal(raw.text);
            parts_.normalizer(normal, raw.starts_text);
            split(parts_.normalized_tokens, {normal, raw.starts_text},
                  [&](Piece piece) { parts_.pre_tokenizer(piece, [&](Piece word) { add_word(word.text); }); });
        });
        return std::move(ids_);
    }

private:
    void split(const AddedTokenFinder& tokens, Piece whole, const OnPiece& on_piece) {
        const auto on_text = [&](std::string_view text) {
            on_piece({text, whole.starts_text && text.data() == whole.text.data()});
        };
        tokens.split(whole.text, finds_special_, on_text, [&](TokenId id) { ids_.push_back(id); });
    }

    /// Most words of a long text have come before, and their ids are copied from there.
    void add_word(std::string_view word) {
        constexpr std::size_t max_remembered = 1 << 16, max_word_bytes = 64;
        if (const auto found = seen_.find(word); found != seen_.end()) {
            for (std::size_t i = found->second.first; i < found->second.second; ++i) ids_.push_back(ids_[i]);
            return;
        }
        const std::size_t begin = ids_.size();
        parts_.model(word, ids_);
        if (seen_.size() < max_remembered && word.size() <= max_word_bytes) {
            seen_.emplace(word, std::pair(begin, ids_.size()));
        }
    }

    const TokenizerParts& parts_;
    bool finds_special_;
    std::vector<TokenId> ids_;
    StringMap<std::pair<std::size_t, std::size_t>> seen_;
};

/// `name` says which text it is, for errors.
std::vector<TokenId> encode_text(const char* op, const TokenizerParts& parts, std::string_view text,
                                 const std::string& name, const EncodeOptions& options) {
    constexpr std::size_t max_bytes = std::size_t{1} << 30;
    if (text.size() > max_bytes) fail("{}: expected at most {} bytes in {}, got {}", op, max_bytes, name, text.size());
    if (const std::size_t valid = valid_length(text); valid < text.size()) {
        fail("{}: expected UTF-8, got 0x{:02X} at byte {} of {}; read_text converts a file from other encodings", op,
             static_cast<std::uint8_t>(text[valid]), valid, name);
    }
    return TextEncoding(parts, options).run(text);
}

struct EncodedRow {
    std::vector<std::int64_t> ids, type_ids;
};

/// The ids of a text and of its partner, which are none if it has no partner.
using TextIds = std::array<std::vector<TokenId>, 2>;

/// The shorter text keeps up to half of the room, and the longer one gets the rest.
void truncate_texts(TextIds& texts, std::size_t room, bool from_left) {
    const auto keep = [&](std::vector<TokenId>& ids, std::size_t most) {
        if (ids.size() <= most) return;
        if (from_left) ids.erase(ids.begin(), ids.end() - static_cast<std::ptrdiff_t>(most));
        ids.resize(most);
    };
    const std::size_t shorter = texts[0].size() <= texts[1].size() ? 0 : 1;
    keep(texts[shorter], room / 2);
    keep(texts[1 - shorter], room - texts[shorter].size());
}

EncodedRow fill_slots(const char* op, const TokenizerParts& parts, const std::vector<Slot>& slots, TextIds texts,
                      const EncodeOptions& options) {
    if (options.max_length) {
        Index added = 0;
        for (const Slot& slot : slots) added += options.special_tokens ? std::ssize(slot.ids) : 0;
        if (*options.max_length < added) {
            fail("{}: expected a max_length of at least {}, for the special tokens, got {}", op, added,
                 *options.max_length);
        }
        truncate_texts(texts, *options.max_length - added, parts.truncates_left);
    }
    EncodedRow row;
    for (const Slot& slot : slots) {
        if (!slot.text && !options.special_tokens) continue;
        const std::vector<TokenId>& ids = slot.text ? texts[*slot.text] : slot.ids;
        row.ids.insert(row.ids.end(), ids.begin(), ids.end());
        row.type_ids.resize(row.ids.size(), slot.type_id);
    }
    return row;
}

/// `second` is null for single texts.
TokenBatch encode_rows(const char* op, const TokenizerParts& parts, const std::vector<std::string>& first,
                       const std::vector<std::string>* second, const EncodeOptions& options) {
    const std::vector<Slot>& slots = second ? parts.post_processor.pair : parts.post_processor.single;
    std::vector<EncodedRow> rows;
    Index length = 0;
    for (std::size_t i = 0; i < first.size(); ++i) {
        TextIds texts{encode_text(op, parts, first[i], fmt::format("text {}", i), options), {}};
        if (second) texts[1] = encode_text(op, parts, (*second)[i], fmt::format("second text {}", i), options);
        rows.push_back(fill_slots(op, parts, slots, std::move(texts), options));
        length = std::max(length, std::ssize(rows.back().ids));
    }

    const Shape shape{std::ssize(rows), length};
    TokenBatch batch{full(shape, static_cast<double>(parts.roles.pad.value_or(0)), i64), zeros(shape, boolean),
                     zeros(shape, i64)};
    std::int64_t* ids = batch.ids.mutable_data<std::int64_t>().data();
    std::int64_t* type_ids = batch.type_ids.mutable_data<std::int64_t>().data();
    bool* mask = batch.mask.mutable_data<bool>().data();
    for (Index i = 0; i < std::ssize(rows); ++i) {
        std::copy(rows[i].ids.begin(), rows[i].ids.end(), ids + i * length);
        std::copy(rows[i].type_ids.begin(), rows[i].type_ids.end(), type_ids + i * length);
        std::fill_n(mask + i * length, rows[i].ids.size(), true);
    }
    return batch;
}

}  // namespace

/// Turns the ids of one text, given in any number of calls, into that text.
class TextDecoding {
public:
    TextDecoding(std::shared_ptr<const TokenizerParts> parts, const DecodeOptions& options)
        : parts_(std::move(parts)), options_(options), steps_(parts_->decoder) {}

    std::string run(std::span<const std::int64_t> ids, bool last) {
        std::vector<std::string> tokens;
        for (const Index id : ids) {
            if (const std::string* token = spelling(id)) tokens.push_back(*token);
        }
        for (DecoderStep& step : steps_) step(tokens, last);
        if (last) steps_ = parts_->decoder;
        std::string text;
        for (const std::string& token : tokens) text += token;
        return text;
    }

private:
    /// Null for an id that gives no text.
    const std::string* spelling(Index id) const {
        const Index end = std::max<Index>(parts_->size(), parts_->embedding_rows);
        if (id < 0 || id >= end) fail("decode: expected ids from 0 to {}, got {}", end - 1, id);
        if (!options_.special_tokens && parts_->special_ids.contains(static_cast<TokenId>(id))) return nullptr;
        const auto normalized = parts_->normalized_spellings.find(static_cast<TokenId>(id));
        return normalized == parts_->normalized_spellings.end() ? parts_->token(id) : &normalized->second;
    }

    std::shared_ptr<const TokenizerParts> parts_;
    DecodeOptions options_;
    std::vector<DecoderStep> steps_;
};

}  // namespace ebb::detail::tokenizing

namespace ebb {

namespace tokenizing = detail::tokenizing;

Tensor Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
    tokenizing::TextIds texts{tokenizing::encode_text("encode", *parts_, text, "the text", options), {}};
    return tensor(
        tokenizing::fill_slots("encode", *parts_, parts_->post_processor.single, std::move(texts), options).ids);
}

TokenBatch Tokenizer::encode_batch(const std::vector<std::string>& texts, const EncodeOptions& options) const {
    return tokenizing::encode_rows("encode_batch", *parts_, texts, nullptr, options);
}

TokenBatch Tokenizer::encode_pairs(const std::vector<std::string>& first, const std::vector<std::string>& second,
                                   const EncodeOptions& options) const {
    if (first.size() != second.size()) {
        detail::fail("encode_pairs: expected as many second texts as first, got {} and {}", second.size(),
                     first.size());
    }
    return tokenizing::encode_rows("encode_pairs", *parts_, first, &second, options);
}

std::string Tokenizer::decode(const Tensor& ids, const DecodeOptions& options) const {
    const Shape& shape = ids.shape();
    if (ids.dtype() != i64 || !(shape.size() == 1 || (shape.size() == 2 && shape[0] == 1))) {
        detail::fail("decode: expected i64 [length] or [1, length], got {} {}", ids.dtype(), shape);
    }
    return tokenizing::TextDecoding(parts_, options).run(ids.data<std::int64_t>(), true);
}

Index Tokenizer::vocabulary_size() const { return parts_->size(); }

std::optional<Index> Tokenizer::id(std::string_view token) const { return parts_->id(token); }

std::string Tokenizer::token(Index id) const {
    const std::string* found = parts_->token(id);
    if (found == nullptr) detail::fail("token: none has the id {}; the vocabulary's size is {}", id, parts_->size());
    return *found;
}

const SpecialTokens& Tokenizer::special() const { return parts_->roles; }

std::optional<Index> Tokenizer::max_length() const { return parts_->max_length; }

struct TextStream::State {
    tokenizing::TextDecoding decoding;
};

TextStream::TextStream(const Tokenizer& tokenizer, const DecodeOptions& options)
    : state_(std::make_unique<State>(State{{tokenizer.parts_, options}})) {}
TextStream::TextStream(TextStream&&) noexcept = default;
TextStream& TextStream::operator=(TextStream&&) noexcept = default;
TextStream::~TextStream() = default;

std::string TextStream::push(Index id) { return state_->decoding.run({&id, 1}, false); }

std::string TextStream::finish() { return state_->decoding.run({}, true); }

}  // namespace ebb
