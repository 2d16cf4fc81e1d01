// The input is a tokenizer.json, a text and a tokenizer_config.json, with zero bytes between them. It gives ids or an
// `Error`. The ids decode to UTF-8, and to the same text one at a time as all at once.

#include "ebb/pretrained/tokenizer.hpp"

#include <unicode/ustring.h>

#include <cstdlib>
#include <sstream>

#include "support/files.hpp"

namespace {

bool is_utf8(const std::string& text) {
    UErrorCode status = U_ZERO_ERROR;
    u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<int>(text.size()), &status);
    return status != U_INVALID_CHAR_FOUND;
}

void check_decoding(const ebb::Tokenizer& tokenizer, const ebb::Tensor& ids, const ebb::DecodeOptions& options) {
    const std::string whole = tokenizer.decode(ids, options);
    ebb::TextStream stream(tokenizer, options);
    std::string streamed;
    for (const ebb::Index id : ids.data<std::int64_t>()) {
        const std::string piece = stream.push(id);
        if (!is_utf8(piece)) std::abort();
        streamed += piece;
    }
    if (streamed + stream.finish() != whole || !is_utf8(whole)) std::abort();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const TemporaryFolder folder;
    std::istringstream input(std::string(data, data + size));
    std::string parts, text, settings;
    for (std::string* next : {&parts, &text, &settings}) std::getline(input, *next, '\0');
    folder.write("tokenizer.json", parts);
    folder.write("tokenizer_config.json", settings.empty() ? "{}" : settings);
    try {
        const ebb::Tokenizer tokenizer = ebb::load_tokenizer(folder.path());
        check_decoding(tokenizer, tokenizer.encode(text, {.plain_text = size % 4 == 0}),
                       {.special_tokens = size % 3 == 0});
        const ebb::TokenBatch batch = tokenizer.encode_pairs({text, ""}, {"a", text}, {.max_length = size % 16});
        if (batch.ids.shape() != batch.mask.shape()) std::abort();
    } catch (const ebb::OutOfMemory&) {
        std::abort();
    } catch (const ebb::Error&) {  // A refusal is a right answer.
    }
    return 0;
}
