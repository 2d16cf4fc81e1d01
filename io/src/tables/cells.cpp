#include "tables/cells.hpp"

#include <unicode/normalizer2.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

namespace ebb::detail {
namespace {

using Marks = std::span<const std::string_view>;
using namespace std::string_view_literals;

constexpr std::array blanks{" "sv, "\t"sv, "\u00A0"sv, "\u202F"sv, "\u3000"sv, "\u200B"sv, "\uFEFF"sv};
constexpr std::array minus_signs{"-"sv, "\u2212"sv, "\u2013"sv};
constexpr std::array currencies{"$"sv, "€"sv, "£"sv, "¥"sv, "₹"sv};
constexpr std::array group_marks{","sv, "."sv, " "sv, "'"sv, "\u00A0"sv, "\u202F"sv, "\u2009"sv, "\u2019"sv};
constexpr std::array missing_marks{""sv,    "NA"sv,  "N/A"sv,  "n/a"sv,  "#N/A"sv, "<NA>"sv,
                                   "NaN"sv, "nan"sv, "NULL"sv, "null"sv, "\\N"sv,  "?"sv};

bool is_one_of(std::string_view text, Marks marks) {
    return std::find(marks.begin(), marks.end(), text) != marks.end();
}

/// Removes one of `marks` from an end of `text`, and says which.
std::string_view take_prefix(std::string_view& text, Marks marks) {
    for (const std::string_view mark : marks) {
        if (!text.starts_with(mark)) continue;
        text.remove_prefix(mark.size());
        return mark;
    }
    return {};
}
std::string_view take_suffix(std::string_view& text, Marks marks) {
    for (const std::string_view mark : marks) {
        if (!text.ends_with(mark)) continue;
        text.remove_suffix(mark.size());
        return mark;
    }
    return {};
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string_view take_digits(std::string_view& text) {
    const std::string_view digits = text.substr(0, std::find_if_not(text.begin(), text.end(), is_digit) - text.begin());
    text.remove_prefix(digits.size());
    return digits;
}

std::optional<double> parse_plain(std::string_view text) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || end != text.data() + text.size() || std::isnan(number)) return {};
    return number;
}

/// An unsigned number with its thousands marks gone and a decimal point; empty if the digits are badly grouped.
std::string without_groups(std::string_view text, char decimal) {
    std::string plain(take_digits(text));
    const bool may_group = !plain.empty() && plain.size() <= 3 && plain[0] != '0';
    for (std::string_view first_mark; !text.starts_with(decimal);) {
        const std::string_view mark = take_prefix(text, group_marks);
        if (mark.empty()) break;
        if (first_mark.empty()) first_mark = mark;
        const std::string_view group = take_digits(text);
        if (!may_group || mark != first_mark || group.size() != 3) return {};
        plain += group;
    }
    if (text.starts_with(decimal)) return plain.append(".").append(text.substr(1));
    return plain.append(text);
}

std::string normalised(std::string_view text, const icu::Normalizer2* (*form)(UErrorCode&)) {
    std::string result;
    icu::StringByteSink sink(&result);
    UErrorCode status = U_ZERO_ERROR;
    if (const auto* normaliser = form(status)) normaliser->normalizeUTF8(0, text, sink, nullptr, status);
    return status > U_ZERO_ERROR ? std::string(text) : result;
}

}  // namespace

std::string_view trim(std::string_view text) {
    const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
    while (!text.empty() && !is_visible(text.front()) && !take_prefix(text, blanks).empty()) continue;
    while (!text.empty() && !is_visible(text.back()) && !take_suffix(text, blanks).empty()) continue;
    return text;
}

std::string compose_accents(std::string_view text) { return normalised(text, icu::Normalizer2::getNFCInstance); }
std::string fold_case(std::string_view text) { return normalised(text, icu::Normalizer2::getNFKCCasefoldInstance); }

std::string excerpt(std::string_view text) {
    std::size_t length = std::min<std::size_t>(text.size(), 40);
    while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
    std::string shown = "'";
    for (const char c : text.substr(0, length)) shown += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    return shown + (length < text.size() ? "...'" : "'");
}

bool is_missing(std::string_view cell, bool among_numbers) {
    constexpr std::array number_marks{"-"sv, "--"sv, "\u2013"sv, "\u2014"sv, "."sv, "none"sv, "-nan"sv};
    if (cell.size() > 4 || (!cell.empty() && is_digit(cell.back()))) return false;
    if (!among_numbers) return is_one_of(cell, missing_marks);
    return is_missing_in_any_case(cell) || is_one_of(fold_case(cell), number_marks);
}

bool is_missing_in_any_case(std::string_view cell) {
    constexpr std::array folded_marks{""sv, "na"sv, "n/a"sv, "#n/a"sv, "<na>"sv, "nan"sv, "null"sv, "\\n"sv, "?"sv};
    return cell.size() <= 4 && is_one_of(fold_case(cell), folded_marks);
}

std::optional<Amount> parse_number(std::string_view cell, char decimal) {
    if (decimal == '.' || cell.find('.') == std::string_view::npos) {
        if (const auto plain = parse_plain(cell)) return Amount{*plain, {}};
    }
    int minuses = 0;
    if (cell.starts_with('(') && cell.ends_with(')')) {
        cell = cell.substr(1, cell.size() - 2);
        ++minuses;
    } else if (cell.starts_with('+')) {
        cell.remove_prefix(1);
    }
    minuses += take_prefix(cell, minus_signs).empty() ? 0 : 1;
    minuses += take_suffix(cell, minus_signs).empty() ? 0 : 1;
    std::string_view unit = take_prefix(cell, currencies);
    if (unit.empty()) unit = take_suffix(cell, currencies);
    const bool percent = unit.empty() && cell.ends_with('%');
    cell = trim(cell.substr(0, cell.size() - (percent ? 1 : 0)));
    minuses += take_prefix(cell, minus_signs).empty() ? 0 : 1;
    if (minuses > 1 || cell.empty() || !(is_digit(cell[0]) || cell[0] == decimal)) return {};

    // An exponent, unlike a division, makes 0.7% the very number that 0.007 is.
    const auto size = parse_plain(without_groups(cell, decimal) + (percent ? "e-2" : ""));
    if (!size) return {};
    return Amount{minuses == 1 ? -*size : *size, unit, percent};
}

std::string with_decimal_point(std::string_view number) {
    std::string text(number);
    std::erase(text, '.');
    std::replace(text.begin(), text.end(), ',', '.');
    return text;
}

bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

bool resembles_formula(std::string_view text) {
    constexpr std::array starts{"="sv, "+"sv, "-"sv, "@"sv, "\r"sv, "\n"sv, "＝"sv, "＋"sv, "－"sv, "＠"sv};
    text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
    if (text.starts_with('\t')) return true;
    text = trim(text);
    return !take_prefix(text, starts).empty();
}

bool is_ascii(std::string_view text) {
    return std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; });
}

// Quotes guard against every common separator, since a spreadsheet may split at another than ours; and against control
// characters, with which a file could start like one of another format.
std::string as_text(std::string_view cell) {
    const bool is_negative = cell.starts_with('-') && is_number(cell);
    std::string text = resembles_formula(cell) && !is_negative ? "'" : "";
    for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
    const bool is_bare =
        cell.find_first_of(",;|\"") == std::string_view::npos && is_printable(cell) && trim(cell) == cell;
    return is_bare ? text : '"' + text + '"';
}

bool is_printable(std::string_view text) {
    for (std::size_t at = 0; at < text.size();) {
        UChar32 code = 0;
        U8_NEXT(text, at, text.size(), code);
        if (code < ' ') return false;  // What is not UTF-8 comes as a negative code.
    }
    return true;
}

}  // namespace ebb::detail
