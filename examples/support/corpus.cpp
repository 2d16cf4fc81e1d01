#include "support/corpus.hpp"

#include <set>

#include "ebb/core/create.hpp"
#include "ebb/io/text.hpp"
#include "support/cache.hpp"

namespace examples {
namespace {

/// Calls `visit` with the bytes of each character.
void for_each_character(std::string_view text, auto visit) {
    for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
        for (++end; end < text.size() && (text[end] & 0xC0) == 0x80;) ++end;
        visit(text.substr(begin, end - begin));
    }
}

/// The text, and what to call it.
std::pair<std::string, std::string> find_text(const std::filesystem::path& file, const std::string& encoding) {
    // Each character will take eight bytes, twice over.
    if (!file.empty()) return {ebb::read_text(file, {.encoding = encoding, .max_bytes = 1 << 28}), file.string()};
    const std::filesystem::path cached = cache_folder() / "shakespeare/input.txt";
    if (std::error_code error; !cache_folder().empty() && exists(cached, error)) {
        return {ebb::read_text(cached), cached.string() + " (the cache)"};
    }
    std::string manual;
    for (const auto& page : std::set<std::filesystem::path>(std::filesystem::directory_iterator(EBB_MANUAL), {})) {
        if (page.extension() == ".md") manual += ebb::read_text(page);
    }
    return {manual, "ebb's manual (./run data gets the tiny Shakespeare)"};
}

}  // namespace

Corpus::Corpus(const std::filesystem::path& file, const std::string& encoding) {
    const auto [text, origin] = find_text(file, encoding);
    for_each_character(text, [&](std::string_view character) { numbers_.try_emplace(std::string(character)); });
    for (auto& [character, number] : numbers_) {
        number = std::ssize(alphabet_);
        alphabet_.push_back(character);
    }
    codes_ = ebb::tensor(encode(text, "--data"), ebb::i64);
    fmt::print("data: {} characters of {} kinds from {}\n", codes_.size(), alphabet_.size(), origin);
}

std::vector<ebb::Index> Corpus::encode(std::string_view text, std::string_view flag) const {
    std::vector<ebb::Index> codes;
    for_each_character(text, [&](std::string_view character) {
        const auto found = numbers_.find(character);
        if (found == numbers_.end()) {
            throw ebb::Error(
                fmt::format("{}: expected only characters that the text has, got \"{}\"", flag, character));
        }
        codes.push_back(found->second);
    });
    return codes;
}

}  // namespace examples
