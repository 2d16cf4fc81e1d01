#include "tables/encoding.hpp"

#include <algorithm>
#include <array>

#include "ebb/core/log.hpp"

namespace ebb::detail {
namespace {

using namespace std::string_view_literals;

std::ptrdiff_t line_at(std::string_view text, std::size_t position) {
    return 1 + std::count(text.begin(), text.begin() + position, '\n');
}

void append_utf8(std::string& text, char32_t code) {
    const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::array<char32_t, 4> leads{0, 0xC0, 0xE0, 0xF0};
    text += static_cast<char>(leads[following] | code >> (6 * following));
    for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

bool is_character(char32_t code) { return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF); }

/// The length of the UTF-8 sequence of several bytes that `text` starts with, or 0 if there is none.
std::size_t sequence_length(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const std::size_t length = lead >= 0xF8 ? 0 : lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 0;
    if (length == 0 || length > text.size()) return 0;
    char32_t code = lead & (0x7F >> length);
    for (const char c : text.substr(1, length - 1)) {
        if ((c & 0xC0) != 0x80) return 0;
        code = code << 6 | (c & 0x3F);
    }
    constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
    return code >= least[length] && is_character(code) ? length : 0;
}

/// UTF-16 or UTF-32.
struct WideEncoding {
    std::string_view mark;
    bool big_endian;

    std::size_t width() const { return mark.size(); }
    char32_t unit(std::string_view bytes, std::size_t at) const {
        char32_t code = 0;
        for (std::size_t i = 0; i < width(); ++i) {
            code = code << 8 | static_cast<unsigned char>(bytes[at + (big_endian ? i : width() - 1 - i)]);
        }
        return code;
    }

    /// By the byte-order mark, or else by the zeros that pad the ASCII characters of a header.
    bool fits(std::string_view bytes) const {
        if (bytes.starts_with(mark)) return true;
        const std::size_t units = std::min<std::size_t>(bytes.size() / width(), 256);
        std::size_t ascii = 0;
        for (std::size_t i = 0; i < units; ++i) ascii += unit(bytes, i * width()) - 1 < 0x7F ? 1 : 0;
        return 2 * ascii > units;
    }

    std::string decode(std::string_view bytes, const FileName& file) const {
        std::string text;
        for (std::size_t at = 0; at < bytes.size(); at += width()) {
            char32_t code = at + width() <= bytes.size() ? unit(bytes, at) : ~char32_t{0};
            if (width() == 2 && code >> 10 == 0x36 && at + 4 <= bytes.size() && unit(bytes, at + 2) >> 10 == 0x37) {
                at += 2;
                code = 0x10000 + ((code & 0x3FF) << 10 | (unit(bytes, at) & 0x3FF));
            }
            if (!is_character(code)) file.fail("line {}: broken UTF-{}", line_at(text, text.size()), 8 * width());
            append_utf8(text, code);
        }
        return text;
    }
};

constexpr std::array<WideEncoding, 4> wide_encodings{
    {{"\xFF\xFE\0\0"sv, false}, {"\0\0\xFE\xFF"sv, true}, {"\xFF\xFE"sv, false}, {"\xFE\xFF"sv, true}}};

/// Latin-1 as Windows writes it. Any bytes can be read so, but Western words have few accents in a row, and other
/// scripts' code pages have nothing else.
std::string decode_western(std::string_view bytes, const FileName& file) {
    constexpr std::u32string_view windows_extras = U"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
    std::string text;
    int run = 0;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
        const auto byte = static_cast<unsigned char>(bytes[at]);
        const char32_t code = byte >= 0x80 && byte < 0xA0 ? windows_extras[byte - 0x80] : byte;
        run = byte < 0x80 ? 0 : run + 1;
        if (run > 3 || (run > 0 && code == '?')) {
            file.fail("line {}: the encoding is neither Unicode nor Latin-1; save it as UTF-8", line_at(bytes, at));
        }
        append_utf8(text, code);
    }
    write_log(LogLevel::warning, fmt::format("{}: {}: not UTF-8, so read as Latin-1", file.op, file.path.string()));
    return text;
}

void unify_line_ends(std::string& text) {
    std::size_t kept = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
    }
    text.resize(kept);
    if (text.ends_with('\x1A')) text.pop_back();  // The end-of-file mark of DOS.
}

void refuse_other_formats(std::string_view bytes, const FileName& file) {
    constexpr std::array<std::array<std::string_view, 2>, 4> formats{{{"PK\3\4", "a zip archive or a workbook"},
                                                                      {"\xD0\xCF\x11\xE0", "an Excel workbook"},
                                                                      {"\x1F\x8B", "gzip data"},
                                                                      {"\x93NUMPY", "a NumPy array"}}};
    for (const auto& [signature, name] : formats) {
        if (bytes.starts_with(signature)) file.fail("expected text, got {}; unpack it, or save it as CSV", name);
    }
}

}  // namespace

std::string decode_text(std::string bytes, const FileName& file) {
    refuse_other_formats(bytes, file);
    const auto* wide = std::find_if(wide_encodings.begin(), wide_encodings.end(),
                                    [&](const WideEncoding& encoding) { return encoding.fits(bytes); });
    if (wide != wide_encodings.end()) bytes = wide->decode(bytes, file);
    unify_line_ends(bytes);

    std::size_t first_invalid = std::string::npos;
    bool has_sequences = false;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
        if (bytes[at] == 0) file.fail("line {}: expected text, got a zero byte", line_at(bytes, at));
        if ((bytes[at] & 0x80) == 0) continue;
        if (const std::size_t length = sequence_length(std::string_view(bytes).substr(at)); length != 0) {
            has_sequences = true;
            at += length - 1;
        } else {
            first_invalid = std::min(first_invalid, at);
        }
    }
    if (first_invalid == std::string::npos) {
        if (bytes.starts_with("\uFEFF")) bytes.erase(0, 3);
        return bytes;
    }
    if (has_sequences) {
        file.fail("line {}: the encoding is only partly UTF-8; save it as UTF-8", line_at(bytes, first_invalid));
    }
    return decode_western(bytes, file);
}

}  // namespace ebb::detail
