#include "tokenizer/unicode.hpp"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <vector>

#include "ebb/core/error.hpp"

namespace ebb::detail::tokenizing {

namespace {

// The versions of Unicode behind the package's tables.
constexpr int categories_version = 8;
constexpr int normal_forms_version = 9;
constexpr int regex_version = 16;

bool is_as_old_as(int version, char32_t c) {
    if (c < 0x250) return true;
    UVersionInfo age;
    u_charAge(static_cast<UChar32>(c), age);
    return age[0] <= version;  // It is 0 for an unassigned one, which has no properties anyway.
}

bool has_category(char32_t c, std::uint32_t mask) { return (U_GET_GC_MASK(static_cast<UChar32>(c)) & mask) != 0; }

/// The same by the categories of Unicode 8. A few characters have changed theirs since.
bool had_category(char32_t c, std::uint32_t mask) {
    switch (c) {
        case 0x1734:
        case 0x1171E: return (mask & U_GC_MN_MASK) != 0;
        case 0x1CF2:
        case 0x1CF3:
        case 0xA9BD: return (mask & U_GC_MC_MASK) != 0;
        case 0x1885:
        case 0x1886: return (mask & U_GC_LO_MASK) != 0;
        case 0x166D:
        case 0x111C9: return (mask & U_GC_PO_MASK) != 0;
        default: return has_category(c, mask) && is_as_old_as(categories_version, c);
    }
}

/// Collects the characters between two that never combine with what precedes them, and normalises them.
class Normalising {
public:
    explicit Normalising(NormalForm form) : composes_(form == NormalForm::nfc || form == NormalForm::nfkc) {
        const bool compatible = form == NormalForm::nfkc || form == NormalForm::nfkd;
        icu_ = compatible ? icu::Normalizer2::getNFKCInstance(status_) : icu::Normalizer2::getNFCInstance(status_);
        check();
    }

    void add(UChar32 c) {
        icu::UnicodeString parts;
        if (c < 0x80 || !icu_->getDecomposition(c, parts)) return run_.push_back(c);
        for (int i = 0; i < parts.length(); i = parts.moveIndex32(i, 1)) run_.push_back(parts.char32At(i));
    }

    void flush(std::string& out) {
        if (run_.size() == 1) append_character(out, run_[0]);
        if (run_.size() > 1) {
            sort_marks();
            icu::UnicodeString text = icu::UnicodeString::fromUTF32(run_.data(), static_cast<int>(run_.size()));
            if (composes_) text = icu_->normalize(text, status_);
            check();
            text.toUTF8String(out);
        }
        run_.clear();
    }

private:
    // ICU would sort them by insertion, which is quadratic in a long run of marks.
    void sort_marks() {
        const auto is_starter = [&](UChar32 c) { return icu_->getCombiningClass(c) == 0; };
        const auto by_class = [&](UChar32 a, UChar32 b) {
            return icu_->getCombiningClass(a) < icu_->getCombiningClass(b);
        };
        for (auto end = run_.begin(); end != run_.end();) {
            const auto begin = std::find_if_not(end, run_.end(), is_starter);
            end = std::find_if(begin, run_.end(), is_starter);
            if (end - begin > 1) std::stable_sort(begin, end, by_class);
        }
    }

    void check() const {
        if (U_FAILURE(status_)) fail("encode: ICU cannot normalise the text: {}", u_errorName(status_));
    }

    bool composes_;
    UErrorCode status_ = U_ZERO_ERROR;
    const icu::Normalizer2* icu_;
    std::vector<UChar32> run_;
};

/// Visible characters of Latin-1 stand for themselves, and the other bytes take those from U+0100 on.
struct ByteSpelling {
    std::array<char32_t, 256> character{};
    std::array<int, 512> byte{};  ///< -1 for a character that spells none.

    constexpr ByteSpelling() {
        byte.fill(-1);
        char32_t spare = 256;
        for (int b = 0; b < 256; ++b) {
            const bool visible = (b > 0x20 && b < 0x7F) || (b > 0xA0 && b != 0xAD);
            character[b] = visible ? b : spare++;
            byte[character[b]] = b;
        }
    }
};
constexpr ByteSpelling byte_spelling;

}  // namespace

char32_t next_character(std::string_view text, std::size_t& at) {
    UChar32 c = 0;
    U8_NEXT(text.data(), at, text.size(), c);
    return c < 0 ? not_a_character : c;
}

char32_t previous_character(std::string_view text, std::size_t& at) {
    UChar32 c = 0;
    U8_PREV_UNSAFE(text.data(), at, c);
    return c;
}

void append_character(std::string& text, char32_t c) {
    if (c < 0x80) return text.push_back(static_cast<char>(c));
    std::array<std::uint8_t, U8_MAX_LENGTH> bytes{};
    int count = 0;
    U8_APPEND_UNSAFE(bytes, count, c);
    text.append(reinterpret_cast<const char*>(bytes.data()), count);
}

std::size_t valid_length(std::string_view text) {
    std::size_t valid = 0;
    for (std::size_t at = 0; at < text.size() && next_character(text, at) != not_a_character;) valid = at;
    return valid;
}

std::size_t skip_space(std::string_view text, std::size_t at) {
    for (std::size_t next = at; next < text.size() && is_space(next_character(text, next));) at = next;
    return at;
}

std::size_t skip_space_backwards(std::string_view text, std::size_t at) {
    for (std::size_t next = at; next > 0 && is_space(previous_character(text, next));) at = next;
    return at;
}

bool is_space(char32_t c) { return u_isUWhiteSpace(static_cast<UChar32>(c)); }
bool is_number(char32_t c) { return has_category(c, U_GC_N_MASK); }

bool is_word_character(char32_t c) {
    const auto code = static_cast<UChar32>(c);
    return is_as_old_as(regex_version, c) &&
           (u_isUAlphabetic(code) || has_category(c, U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK) ||
            u_hasBinaryProperty(code, UCHAR_JOIN_CONTROL));
}

bool is_punctuation(char32_t c) { return had_category(c, c < 0x80 ? U_GC_P_MASK | U_GC_S_MASK : U_GC_P_MASK); }
bool is_invisible(char32_t c) { return had_category(c, U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK); }
bool is_nonspacing_mark(char32_t c) { return had_category(c, U_GC_MN_MASK); }

bool is_mark(char32_t c) {
    if (had_category(c, U_GC_M_MASK)) return true;
    return has_category(c, U_GC_M_MASK) && is_as_old_as(normal_forms_version, c) && !is_punctuation(c);
}

std::string hide_new_characters(std::string_view text) {
    constexpr std::array<std::string_view, 5> unassigned{"", "", "\u0378", "\uFFF0", "\U00050000"};  // By length.
    std::string out(text);
    for (std::size_t at = 0; at < text.size();) {
        const std::size_t begin = at;
        if (!is_as_old_as(regex_version, next_character(text, at)))
            unassigned[at - begin].copy(&out[begin], at - begin);
    }
    return out;
}

std::string lower_case(std::string_view text) {
    std::string out;
    for (std::size_t at = 0; at < text.size();) {
        const char32_t c = next_character(text, at);
        append_character(out, u_tolower(static_cast<UChar32>(c)));
        if (c == 0x130) append_character(out, 0x307);  // "İ" alone becomes two characters: it keeps its dot.
    }
    return out;
}

std::string to_normal_form(std::string_view text, NormalForm form) {
    std::string out;
    Normalising run(form);
    for (std::size_t at = 0; at < text.size();) {
        const char32_t c = next_character(text, at);
        const bool known = is_as_old_as(normal_forms_version, c);
        if (c < 0x80 || !known) run.flush(out);
        if (known) {
            run.add(static_cast<UChar32>(c));
        } else {
            append_character(out, c);
        }
    }
    run.flush(out);
    return out;
}

std::string spell_bytes(std::string_view bytes) {
    std::string out;
    for (const char byte : bytes) append_character(out, byte_spelling.character[static_cast<std::uint8_t>(byte)]);
    return out;
}

std::string unspell_bytes(std::string_view token) {
    std::string bytes;
    for (std::size_t at = 0; at < token.size();) {
        const char32_t c = next_character(token, at);
        if (c >= byte_spelling.byte.size() || byte_spelling.byte[c] < 0) return std::string(token);
        bytes += static_cast<char>(byte_spelling.byte[c]);
    }
    return bytes;
}

}  // namespace ebb::detail::tokenizing
