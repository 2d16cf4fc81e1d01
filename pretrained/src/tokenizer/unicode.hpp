#pragma once

// UTF-8, and Unicode's properties as the `tokenizers` package sees them. Its tables are of several ages, and a model
// knows only the ids that those gave, so a character newer than a table has no property here either.

#include <string>
#include <string_view>

namespace ebb::detail::tokenizing {

inline constexpr char32_t not_a_character = 0xFFFFFFFF;
inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

/// Reads the character at `at` and moves past it. For bytes that are not UTF-8 it gives `not_a_character`.
char32_t next_character(std::string_view text, std::size_t& at);
/// Moves `at` back over one character of valid text.
char32_t previous_character(std::string_view text, std::size_t& at);
void append_character(std::string& text, char32_t c);
/// The length of the longest start of `text` that is UTF-8.
std::size_t valid_length(std::string_view text);

/// Where the white space that starts at `at` ends, and where that which ends at `at` starts.
std::size_t skip_space(std::string_view text, std::size_t at);
std::size_t skip_space_backwards(std::string_view text, std::size_t at);

bool is_space(char32_t c);
bool is_number(char32_t c);
/// A letter, mark, digit or connector such as "_".
bool is_word_character(char32_t c);
/// All of ASCII's symbols count.
bool is_punctuation(char32_t c);
/// A control, format or private character.
bool is_invisible(char32_t c);
bool is_mark(char32_t c);
bool is_nonspacing_mark(char32_t c);

/// What a regular expression is to see: characters newer than its tables become unassigned ones, in the same bytes.
std::string hide_new_characters(std::string_view text);

/// Each character by itself, so a final sigma is not special.
std::string lower_case(std::string_view text);

enum class NormalForm { nfc, nfd, nfkc, nfkd };
std::string to_normal_form(std::string_view text, NormalForm form);

/// Byte-level vocabularies spell each byte as a visible character: a space is "Ġ".
std::string spell_bytes(std::string_view bytes);
/// The reverse. A token with any other character, as an added one may have, stands for itself.
std::string unspell_bytes(std::string_view token);

}  // namespace ebb::detail::tokenizing
