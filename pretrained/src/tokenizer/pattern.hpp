#pragma once

// What a tokenizer looks for in a text: a string, a kind of character or a regular expression.

#include <functional>

#include "json_value.hpp"

namespace ebb::detail::tokenizing {

using OnMatch = std::function<void(std::size_t begin, std::size_t end)>;
/// Reports each match in a text, from the left and without overlap.
using Pattern = std::function<void(std::string_view text, const OnMatch&)>;

Pattern string_pattern(std::string wanted);
Pattern character_pattern(bool (*is_wanted)(char32_t));
/// In ICU's syntax. Errors name `source`.
Pattern regex_pattern(const std::string& regex, const JsonValue& source);

/// From {"String": ...} or {"Regex": ...}.
Pattern read_pattern(const JsonValue& json);
/// A string of exactly one character.
std::string read_character(const JsonValue& json);
/// A string that is put into the text, and so may not be long.
std::string read_insertion(const JsonValue& json);

std::string replace_all(std::string_view text, const Pattern& pattern, std::string_view replacement);

}  // namespace ebb::detail::tokenizing
