#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>

#include "ebb/io/text.hpp"
#include "tables/reading.hpp"

namespace ebb::detail {
namespace {

void unify_line_ends(std::string& text) {
    std::size_t kept = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
    }
    text.resize(kept);
    // The end-of-file mark of DOS, which ICU turns into 1C in IBM's code pages.
    if (text.ends_with('\x1A') || text.ends_with('\x1C')) text.pop_back();
}

void refuse_other_formats(std::string_view bytes, const FileName& file) {
    constexpr std::array<std::array<std::string_view, 2>, 4> formats{{{"PK\3\4", "a zip archive or a workbook"},
                                                                      {"\xD0\xCF\x11\xE0", "an Excel workbook"},
                                                                      {"\x1F\x8B", "gzip data"},
                                                                      {"\x93NUMPY", "a NumPy array"}}};
    for (const auto& [signature, name] : formats) {
        if (bytes.starts_with(signature))
            file.fail("expected text, got {}; unpack it, or save it as CSV or plain text", name);
    }
}

/// The encoding that a byte-order mark states, or else the one that is `named`, or else UTF-8.
const char* stated_encoding(std::string_view bytes, const std::string& named) {
    using namespace std::string_view_literals;
    if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
    if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return "UTF-16";
    return named.empty() || bytes.starts_with("\uFEFF") ? "UTF-8" : named.c_str();
}

}  // namespace

std::string decode_text(const std::string& bytes, const std::string& named, const FileName& file) {
    refuse_other_formats(bytes, file);
    UErrorCode status = U_ZERO_ERROR;
    const char* encoding = stated_encoding(bytes, named);
    const icu::LocalUConverterPointer converter(ucnv_open(encoding, &status));
    ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
    if (status > U_ZERO_ERROR) file.fail("expected an encoding such as 'windows-1250', got '{}'", encoding);

    std::string text;
    text.reserve(bytes.size());
    std::array<char16_t, 8192> units{};  // Room for all that 1024 bytes can stand for.
    for (const char *next = bytes.data(), *last = next + bytes.size(); next != last && status <= U_ZERO_ERROR;) {
        const char* stop = next + std::min<std::size_t>(last - next, 1024);
        char16_t* end = units.data();
        ucnv_toUnicode(converter.getAlias(), &end, units.end(), &next, stop, nullptr, stop == last ? 1 : 0, &status);
        icu::UnicodeString(units.data(), static_cast<int>(end - units.data())).toUTF8String(text);
    }
    unify_line_ends(text);
    const std::size_t zero = std::min(text.find('\0'), text.size());
    const auto line = [&] { return 1 + std::count(text.data(), text.data() + zero, '\n'); };
    if (zero < text.size()) {
        file.fail("line {}: expected text, got a zero byte; if it is UTF-16, set .encoding to UTF-16LE or UTF-16BE",
                  line());
    }
    if (status > U_ZERO_ERROR) {
        file.fail(
            "line {}: broken {}; set .encoding to the file's code page, such as windows-1252, or save it as UTF-8",
            line(), encoding);
    }
    if (text.starts_with("\uFEFF")) text.erase(0, 3);
    return text;
}

}  // namespace ebb::detail

std::string ebb::read_text(const std::filesystem::path& path, const TextOptions& options) {
    const detail::FileName file{"read_text", path};
    return detail::decode_text(detail::read_file(file.op, path, options.max_bytes), options.encoding, file);
}
