#include "tokenizer/pattern.hpp"

#include <unicode/regex.h>

#include <cctype>

#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

/// The files are written for Oniguruma. This refuses what ICU would accept with another meaning.
void require_common_syntax(const JsonValue& json) {
    const std::string_view regex = json.text();
    if (regex.size() > 4096) json.fail("expected at most 4096 bytes, got {}", regex.size());
    const auto refuse = [&](std::size_t at, std::size_t count) {
        json.fail("'{}' is not supported in a regular expression", regex.substr(at, count));
    };
    for (std::size_t at = 0; at + 1 < regex.size(); ++at) {
        const std::string_view rest = regex.substr(at);
        if (rest[0] == '\\') {
            const bool is_letter = std::isalpha(static_cast<unsigned char>(rest[1])) != 0;
            if (is_letter && std::string_view("AdDfnpPrsStuxz").find(rest[1]) == rest.npos) refuse(at, 2);
            const bool has_braces = is_letter && rest.substr(2).starts_with('{') && (rest[1] | ' ') == 'p';
            at += has_braces ? std::min(rest.find('}'), rest.size()) : 1;
        } else if (rest.starts_with("[:")) {
            refuse(at, 2);
        } else if (rest.starts_with("(?")) {  // Of the flags, only i means the same.
            const std::size_t end = rest.find_first_not_of("i-", 2);
            if (end != rest.npos && std::isalpha(static_cast<unsigned char>(rest[end]))) refuse(at, end + 1);
        } else if (rest[0] == '{') {  // To Oniguruma "{1,3}+" is a repeat of a repeat, and to ICU a possessive one.
            const std::size_t end = rest.find_first_not_of("0123456789,", 1);
            if (end > 1 && end != rest.npos && rest.substr(end).starts_with("}+")) refuse(at, end + 2);
        }
    }
}

void find_regex(const icu::RegexPattern& regex, std::string_view text, const OnMatch& found) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::LocalUTextPointer input(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
    const std::unique_ptr<icu::RegexMatcher> matcher(regex.matcher(status));
    if (U_SUCCESS(status)) {
        matcher->reset(input.getAlias());
        // ICU counts in ten thousands of steps. The expressions in use take under 20 steps a byte, and get 200.
        matcher->setTimeLimit(static_cast<int>(std::min<std::size_t>(10 + text.size() / 50, INT32_MAX)), status);
        matcher->setStackLimit(0, status);  // A long word is no error.
    }
    for (std::int64_t last_end = -1; U_SUCCESS(status) && matcher->find(status);) {
        const std::int64_t begin = matcher->start64(status), end = matcher->end64(status);
        if (end != last_end) found(begin, end);  // An empty match straight after another does not count.
        last_end = end;
    }
    if (U_SUCCESS(status)) return;
    std::string spelled;
    fail("tokenizer: the regular expression '{}' {} on a text of {} bytes", regex.pattern().toUTF8String(spelled),
         status == U_REGEX_TIME_OUT ? "backtracks too much" : fmt::format("failed with {}", u_errorName(status)),
         text.size());
}

}  // namespace

Pattern string_pattern(std::string wanted) {
    return [wanted = std::move(wanted)](std::string_view text, const OnMatch& found) {
        if (wanted.empty()) return;
        for (std::size_t at = 0; (at = text.find(wanted, at)) != text.npos; at += wanted.size()) {
            found(at, at + wanted.size());
        }
    };
}

Pattern character_pattern(bool (*is_wanted)(char32_t)) {
    return [is_wanted](std::string_view text, const OnMatch& found) {
        for (std::size_t at = 0; at < text.size();) {
            const std::size_t begin = at;
            if (is_wanted(next_character(text, at))) found(begin, at);
        }
    };
}

Pattern regex_pattern(const std::string& regex, const JsonValue& source) {
    UErrorCode status = U_ZERO_ERROR;
    const std::shared_ptr<const icu::RegexPattern> compiled(
        icu::RegexPattern::compile(icu::UnicodeString::fromUTF8(regex), UREGEX_MULTILINE | UREGEX_UNIX_LINES, status));
    if (U_FAILURE(status)) source.fail("cannot read the regular expression '{}': {}", regex, u_errorName(status));
    return [compiled](std::string_view text, const OnMatch& found) {
        find_regex(*compiled, hide_new_characters(text), found);
    };
}

Pattern read_pattern(const JsonValue& json) {
    json.allow_only({"String", "Regex"});
    if (const JsonValue regex = json["Regex"]) {
        require_common_syntax(regex);
        return regex_pattern(regex.text(), regex);
    }
    const JsonValue wanted = json["String"];
    if (wanted.text().empty()) wanted.expected("at least one character");
    return string_pattern(wanted.text());
}

std::string read_character(const JsonValue& json) {
    const std::string& text = json.text();
    std::size_t end = 0;
    if (!text.empty()) next_character(text, end);
    if (text.empty() || end != text.size()) json.expected("one character");
    return text;
}

std::string read_insertion(const JsonValue& json) {
    if (json.text().size() > 64) json.expected("at most 64 bytes");
    return json.text();
}

std::string replace_all(std::string_view text, const Pattern& pattern, std::string_view replacement) {
    std::string out;
    std::size_t done = 0;
    if (text.empty()) return out;
    pattern(text, [&](std::size_t begin, std::size_t end) {
        out.append(text.substr(done, begin - done)).append(replacement);
        done = end;
    });
    out.append(text.substr(done));
    return out;
}

}  // namespace ebb::detail::tokenizing
