#include <array>

#include "tokenizer/parts.hpp"
#include "tokenizer/pattern.hpp"
#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

/// A normalizer in which `write(c, out)` appends what each character becomes.
template <class Write>
Normalizer map_characters(Write write) {
    return [write](std::string& text, bool& starts_text) {
        std::string out;
        for (std::size_t at = 0; at < text.size();) {
            write(next_character(text, at), out);
            if (out.empty()) starts_text = false;
        }
        text = std::move(out);
    };
}

Normalizer drop_characters(bool (*is_dropped)(char32_t)) {
    return map_characters([is_dropped](char32_t c, std::string& out) {
        if (!is_dropped(c)) append_character(out, c);
    });
}

Normalizer rewrite_with(std::string (*rewrite)(std::string_view)) {
    return [rewrite](std::string& text, bool&) { text = rewrite(text); };
}

Normalizer normal_form(NormalForm form) {
    return [form](std::string& text, bool&) { text = to_normal_form(text, form); };
}

void clean_for_bert(char32_t c, std::string& out) {
    const bool is_layout = c == '\t' || c == '\n' || c == '\r';
    if (c == 0xFFFD || (is_invisible(c) && !is_layout)) return;
    append_character(out, is_space(c) ? ' ' : c);
}

void isolate_ideograph(char32_t c, std::string& out) {
    // Unicode's block starts at 2B820, not at 2B920. The package has it so, and its ids are the ones to give.
    static constexpr std::array<std::pair<char32_t, char32_t>, 7> blocks{{{0x3400, 0x4DBF},
                                                                          {0x4E00, 0x9FFF},
                                                                          {0xF900, 0xFAFF},
                                                                          {0x20000, 0x2A6DF},
                                                                          {0x2A700, 0x2B81F},
                                                                          {0x2B920, 0x2CEAF},
                                                                          {0x2F800, 0x2FA1F}}};
    const auto holds = [c](const auto& block) { return block.first <= c && c <= block.second; };
    const bool is_ideograph = c >= blocks[0].first && std::any_of(blocks.begin(), blocks.end(), holds);
    if (is_ideograph) out += ' ';
    append_character(out, c);
    if (is_ideograph) out += ' ';
}

void add_bert_steps(const JsonValue& json, const JsonValue& settings, std::vector<Normalizer>& steps) {
    json.allow_only({"type", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
    const bool lowers = settings["do_lower_case"].flag_or(json["lowercase"].flag());
    if (json["clean_text"].flag()) steps.push_back(map_characters(clean_for_bert));
    if (settings["tokenize_chinese_chars"].flag_or(json["handle_chinese_chars"].flag())) {
        steps.push_back(map_characters(isolate_ideograph));
    }
    if (settings["strip_accents"].flag_or(json["strip_accents"].flag_or(lowers))) {
        steps.push_back(normal_form(NormalForm::nfd));
        steps.push_back(drop_characters(is_nonspacing_mark));
    }
    if (lowers) steps.push_back(rewrite_with(lower_case));
}

Normalizer read_strip(const JsonValue& json) {
    json.allow_only({"type", "strip_left", "strip_right"});
    return
        [left = json["strip_left"].flag(), right = json["strip_right"].flag()](std::string& text, bool& starts_text) {
            if (right) text.erase(skip_space_backwards(text, text.size()));
            const std::size_t begin = left ? skip_space(text, 0) : 0;
            text.erase(0, begin);
            if (begin > 0) starts_text = false;
        };
}

Normalizer read_replace(const JsonValue& json) {
    json.allow_only({"type", "pattern", "content"});
    return [pattern = read_pattern(json["pattern"]), content = read_insertion(json["content"])](std::string& text,
                                                                                                bool& starts_text) {
        // A replacement stands where the last character of its match stood.
        const auto watched = [&](std::string_view whole, const OnMatch& found) {
            pattern(whole, [&](std::size_t begin, std::size_t end) {
                std::size_t last = end;
                if (end > 0) previous_character(whole, last);
                if (begin == 0 && end > 0 && (last > 0 || content.empty())) starts_text = false;
                found(begin, end);
            });
        };
        text = replace_all(text, watched, content);
    };
}

Normalizer read_prepend(const JsonValue& json) {
    json.allow_only({"type", "prepend"});
    return [prefix = read_insertion(json["prepend"])](std::string& text, bool&) {
        if (!text.empty()) text.insert(0, prefix);
    };
}

Normalizer read_normalizer_step(const JsonValue& json) {
    const std::string type = json["type"].text();
    if (type == "Strip") return read_strip(json);
    if (type == "Replace") return read_replace(json);
    if (type == "Prepend") return read_prepend(json);

    const StringMap<Normalizer> without_fields{
        {"NFC", normal_form(NormalForm::nfc)},     {"NFD", normal_form(NormalForm::nfd)},
        {"NFKC", normal_form(NormalForm::nfkc)},   {"NFKD", normal_form(NormalForm::nfkd)},
        {"Lowercase", rewrite_with(lower_case)},   {"ByteLevel", rewrite_with(spell_bytes)},
        {"StripAccents", drop_characters(is_mark)}};
    const auto found = without_fields.find(type);
    if (found == without_fields.end()) {
        refuse_type(json,
                    "BertNormalizer, ByteLevel, Lowercase, NFC, NFD, NFKC, NFKD, Prepend, Replace, Strip and "
                    "StripAccents");
    }
    json.allow_only({"type"});
    return found->second;
}

}  // namespace

Normalizer read_normalizer(const JsonValue& json, const JsonValue& settings) {
    std::vector<Normalizer> steps;
    for (const JsonValue& step : steps_of(json, "normalizers")) {
        if (step["type"].text() == "BertNormalizer") {
            add_bert_steps(step, settings, steps);
        } else {
            steps.push_back(read_normalizer_step(step));
        }
    }
    return [steps = std::move(steps)](std::string& text, bool& starts_text) {
        const std::size_t limit = 64 * text.size() + 1024;  // Replacements that feed each other would fill the memory.
        for (const Normalizer& step : steps) {
            step(text, starts_text);
            if (text.size() > limit) fail("tokenizer: the normalizer makes a text more than 64 times as long");
        }
    };
}

}  // namespace ebb::detail::tokenizing
