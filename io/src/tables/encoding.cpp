#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>

#include "ebb/core/log.hpp"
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

/// UTF-16 and UTF-32 show by the zeros that pad a header's ASCII. Any bytes pass for Latin-1, but Western words have
/// few accents in a row, where other scripts' code pages have nothing else.
const char* unmarked_encoding(const std::string& bytes, const FileName& file) {
    for (const auto& [name, width] : {std::pair{"UTF-32LE", 4}, {"UTF-32BE", 4}, {"UTF-16LE", 2}, {"UTF-16BE", 2}}) {
        const int units = static_cast<int>(std::min<std::size_t>(bytes.size() / width, 256));
        const icu::UnicodeString text(bytes.data(), units * width, name);
        const auto is_plain = [](char16_t unit) { return unit > 0 && unit < 0x80; };
        if (2 * std::count_if(text.getBuffer(), text.getBuffer() + text.length(), is_plain) > units) return name;
    }
    std::size_t accents = 0;
    for (std::size_t at = 0, run = 0; at < bytes.size(); accents += run) {
        const std::size_t start = at;
        UChar32 code = 0;
        U8_NEXT(bytes, at, bytes.size(), code);
        run = code < 0 ? run + at - start : 0;
        if (run > 3 || code >= 0x80) return "UTF-8";
    }
    if (accents == 0 || bytes.find_first_of("\x81\x8D\x8F\x90\x9D") != std::string::npos) return "UTF-8";
    write_log(LogLevel::warning, fmt::format("{}: {}: not UTF-8, so read as Latin-1, unless .encoding is set", file.op,
                                             file.path.string()));
    return "windows-1252";
}

}  // namespace

std::string decode_text(const std::string& bytes, const std::string& named, const FileName& file) {
    refuse_other_formats(bytes, file);
    UErrorCode status = U_ZERO_ERROR;
    const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), bytes.size() < 4 ? -1 : 4, nullptr, &status);
    if (encoding == nullptr) encoding = named.empty() ? unmarked_encoding(bytes, file) : named.c_str();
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
    if (zero < text.size()) file.fail("line {}: expected text, got a zero byte", line());
    if (status > U_ZERO_ERROR) file.fail("line {}: broken {}; set .encoding, or save it as UTF-8", line(), encoding);
    if (text.starts_with("\uFEFF")) text.erase(0, 3);
    return text;
}

}  // namespace ebb::detail

std::string ebb::read_text(const std::filesystem::path& path, const TextOptions& options) {
    const detail::FileName file{"read_text", path};
    return detail::decode_text(detail::read_file(file.op, path, options.max_bytes), options.encoding, file);
}
