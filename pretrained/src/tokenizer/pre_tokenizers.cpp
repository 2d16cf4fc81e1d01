#include "tokenizer/parts.hpp"
#include "tokenizer/pattern.hpp"
#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

/// What becomes of a delimiter.
enum class Delimiter { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Delimiter read_delimiter(const JsonValue& json) {
    const std::string& name = json.text();
    if (name == "Removed") return Delimiter::removed;
    if (name == "Isolated") return Delimiter::isolated;
    if (name == "MergedWithPrevious") return Delimiter::merged_with_previous;
    if (name == "MergedWithNext") return Delimiter::merged_with_next;
    if (name == "Contiguous") return Delimiter::contiguous;
    json.expected("Removed, Isolated, MergedWithPrevious, MergedWithNext or Contiguous");
}

/// Whether two neighbouring stretches, each a delimiter or not, belong to one word.
bool stay_together(Delimiter rule, bool left_delimits, bool right_delimits) {
    switch (rule) {
        case Delimiter::merged_with_previous: return !left_delimits && right_delimits;
        case Delimiter::merged_with_next: return left_delimits && !right_delimits;
        case Delimiter::contiguous: return left_delimits == right_delimits;
        default: return false;
    }
}

/// The delimiters are the pattern's matches or, if `invert`, what lies between them.
PreTokenizer split_at(Pattern pattern, Delimiter rule, bool invert = false) {
    return [pattern = std::move(pattern), rule, invert](Piece piece, const OnPiece& on_word) {
        std::size_t begin = 0, end = 0;  // Of the word so far.
        bool delimits = false;           // Its last stretch.
        const auto end_word = [&] {
            if (end > begin && !(delimits && rule == Delimiter::removed)) {
                on_word({piece.text.substr(begin, end - begin), piece.starts_text && begin == 0});
            }
            begin = end;
        };
        const auto add_stretch = [&](std::size_t until, bool matches) {
            if (!stay_together(rule, delimits, matches != invert)) end_word();
            end = until;
            delimits = matches != invert;
        };
        pattern(piece.text, [&](std::size_t match_begin, std::size_t match_end) {
            if (match_begin > end) add_stretch(match_begin, false);
            add_stretch(match_end, true);
        });
        if (end < piece.text.size()) add_stretch(piece.text.size(), false);
        end_word();
    };
}

PreTokenizer chain(PreTokenizer first, PreTokenizer second) {
    if (!first) return second;
    return [first = std::move(first), second = std::move(second)](Piece piece, const OnPiece& on_word) {
        first(piece, [&](Piece part) { second(part, on_word); });
    };
}

PreTokenizer split_at_spaces() { return split_at(character_pattern(is_space), Delimiter::removed); }

PreTokenizer read_byte_level(const JsonValue& json, bool adds_space) {
    json.allow_only({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    PreTokenizer steps;
    if (adds_space) {
        steps = [](Piece piece, const OnPiece& on_word) {
            if (piece.text.starts_with(' ')) return on_word(piece);
            on_word({std::string(" ").append(piece.text), piece.starts_text});
        };
    }
    if (json["use_regex"].flag_or(true)) {
        const std::string gpt2_words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
        steps = chain(steps, split_at(regex_pattern(gpt2_words, json), Delimiter::isolated));
    }
    return chain(steps, [](Piece piece, const OnPiece& on_word) {
        on_word({spell_bytes(piece.text), piece.starts_text});
    });
}

PreTokenizer read_metaspace_splitter(const JsonValue& json) {
    const Metaspace meta = read_metaspace(json);
    PreTokenizer mark = [meta, space = string_pattern(" ")](Piece piece, const OnPiece& on_word) {
        std::string text = replace_all(piece.text, space, meta.sign);
        const bool prepends = meta.prepend == Metaspace::Prepend::always ||
                              (meta.prepend == Metaspace::Prepend::first && piece.starts_text);
        if (prepends && !text.starts_with(meta.sign)) text.insert(0, meta.sign);
        on_word({text, piece.starts_text});
    };
    if (!json["split"].flag_or(true)) return mark;
    return chain(mark, split_at(string_pattern(meta.sign), Delimiter::merged_with_next));
}

PreTokenizer read_splitter(const JsonValue& json) {
    const std::string type = json["type"].text();
    if (type == "Metaspace") return read_metaspace_splitter(json);
    if (type == "Split") {
        json.allow_only({"type", "pattern", "behavior", "invert"});
        return split_at(read_pattern(json["pattern"]), read_delimiter(json["behavior"]), json["invert"].flag());
    }
    if (type == "Digits") {
        json.allow_only({"type", "individual_digits"});
        const Delimiter rule = json["individual_digits"].flag() ? Delimiter::isolated : Delimiter::contiguous;
        return split_at(character_pattern(is_number), rule);
    }
    if (type == "Punctuation") {
        json.allow_only({"type", "behavior"});
        const Delimiter rule = json["behavior"] ? read_delimiter(json["behavior"]) : Delimiter::isolated;
        return split_at(character_pattern(is_punctuation), rule);
    }
    if (type == "CharDelimiterSplit") {
        json.allow_only({"type", "delimiter"});
        return split_at(string_pattern(read_character(json["delimiter"])), Delimiter::removed);
    }

    PreTokenizer without_fields;
    if (type == "WhitespaceSplit") {
        without_fields = split_at_spaces();
    } else if (type == "Whitespace") {
        without_fields =
            chain(split_at_spaces(), split_at(character_pattern(is_word_character), Delimiter::contiguous));
    } else if (type == "BertPreTokenizer") {
        without_fields = chain(split_at_spaces(), split_at(character_pattern(is_punctuation), Delimiter::isolated));
    } else {
        refuse_type(json,
                    "BertPreTokenizer, ByteLevel, CharDelimiterSplit, Digits, Metaspace, Punctuation, Split, "
                    "Whitespace and WhitespaceSplit");
    }
    json.allow_only({"type"});
    return without_fields;
}

}  // namespace

Metaspace read_metaspace(const JsonValue& json) {
    json.allow_only({"type", "replacement", "prepend_scheme", "split", "add_prefix_space", "str_rep"});
    const JsonValue scheme = json["prepend_scheme"];
    const std::string name = scheme.text_or(json["add_prefix_space"].flag_or(true) ? "always" : "never");
    const std::string sign = read_character(json["replacement"]);
    if (name == "always") return {sign, Metaspace::Prepend::always};
    if (name == "first") return {sign, Metaspace::Prepend::first};
    if (name == "never") return {sign, Metaspace::Prepend::never};
    scheme.expected("always, first or never");
}

PreTokenizer read_pre_tokenizer(const JsonValue& json, const JsonValue& settings) {
    const std::vector<JsonValue> steps = steps_of(json, "pretokenizers");
    if (steps.empty()) return [](Piece piece, const OnPiece& on_word) { on_word(piece); };
    PreTokenizer all;
    bool spells_bytes = false;
    for (const JsonValue& step : steps) {
        if (step["type"].text() != "ByteLevel") {
            all = chain(std::move(all), read_splitter(step));
            continue;
        }
        if (std::exchange(spells_bytes, true)) step.fail("a second ByteLevel is not supported");
        // In a longer sequence the space would go before every word, which the setting does not mean.
        const bool adds_space = step["add_prefix_space"].flag();
        const bool overruled = steps.size() == 1 ? settings["add_prefix_space"].flag_or(adds_space) : adds_space;
        all = chain(std::move(all), read_byte_level(step, overruled));
    }
    return all;
}

}  // namespace ebb::detail::tokenizing
