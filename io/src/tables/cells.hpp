#pragma once

// What the text in one cell of a table means.

#include <optional>
#include <string>
#include <string_view>

namespace ebb::detail {

/// Without spaces, tabs, and no-break or zero-width spaces at either end.
std::string_view trim(std::string_view text);

/// Unicode's NFC, in which a letter with an accent has one spelling. Bytes that are not UTF-8 stay as they are.
std::string compose_accents(std::string_view text);
/// Unicode's NFKC_Casefold: the same without letter case, in any script, or variants such as full-width letters.
std::string fold_case(std::string_view text);

/// In quotes, on one line, and cut short if it is long: for messages.
std::string excerpt(std::string_view text);

/// Whether a cell is empty, or holds a mark such as NA. Among numbers its letter case does not matter, and a dash, a
/// dot or "None" is such a mark too. Among words, "Na" and "Null" are words.
bool is_missing(std::string_view cell, bool among_numbers);

/// Whether a cell is empty, or is a mark such as NA in any letter case.
bool is_missing_in_any_case(std::string_view cell);

struct Amount {
    double value;
    std::string_view unit;  ///< A currency sign, or empty.
    bool is_percentage = false;
};

/// A number as spreadsheets show them: -1.5e3, 1,234.5, 1 234, (12), $5, 5%. `decimal` is '.' or ','.
std::optional<Amount> parse_number(std::string_view cell, char decimal);

/// A number that has a decimal comma, with a point instead. Only the marks change, so no digit is lost.
std::string with_decimal_point(std::string_view number);

/// Whether a cell is a number with either decimal mark.
bool is_number(std::string_view cell);

/// Whether a spreadsheet would run `text` as a formula, once any apostrophes in front of it are gone.
bool resembles_formula(std::string_view text);

bool is_ascii(std::string_view text);

/// A cell as it is written to a file: quoted where it must be, and with an apostrophe if it resembles a formula.
std::string as_text(std::string_view cell);

/// Whether `text` is UTF-8 with no line end, tab, or other code below the space.
bool is_printable(std::string_view text);

}  // namespace ebb::detail
