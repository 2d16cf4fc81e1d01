// Any bytes give an `Error`, or a config whose sizes fit together. Zero bytes divide the input into a folder's files.

#include <cmath>
#include <cstdlib>

#include "models/config.hpp"
#include "support/files.hpp"

namespace {

using namespace ebb::detail;

bool is_sound(const TransformerConfig& c) {
    return c.vocabulary > 0 && c.width > 0 && c.hidden_width > 0 && c.layers > 0 && c.heads > 0 && c.max_length > 0 &&
           c.activation != nullptr && c.epsilon > 0 && c.padding_token.value_or(0) < c.vocabulary;
}

bool heads_fit(const TransformerConfig& c) { return c.width % c.heads == 0; }

bool heads_fit(const LlamaConfig& c) {
    for (const double frequency : c.frequencies) {
        if (!std::isfinite(frequency)) return false;
    }
    return c.heads % c.key_heads == 0 && 2 * std::ssize(c.frequencies) == c.head_width;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const TemporaryFolder folder;
    std::string rest(data, data + size);
    for (const char* name : {"config.json", "generation_config.json", "modules.json", "1_Pooling/config.json"}) {
        const std::string content = rest.substr(0, rest.find('\0'));
        rest.erase(0, content.size() + 1);
        std::filesystem::remove(folder / name);
        if (!content.empty()) folder.write(name, content);
    }
    try {
        const ModelConfig config = read_model_config("fuzz", folder.path(), {});
        if (!std::visit([](const auto& c) { return is_sound(c) && heads_fit(c); }, config.family)) std::abort();
    } catch (const ebb::Error&) {
        return 0;
    }
    return 0;
}
