// Puts a tokenizer together from the files of a folder.

#include "require_folder.hpp"
#include "tokenizer/parts.hpp"

namespace ebb::detail::tokenizing {

namespace {

constexpr std::size_t max_steps = 64;

void collect_steps(const JsonValue& part, std::string_view key, std::size_t& seen, std::vector<JsonValue>& steps) {
    if (++seen > max_steps) part.fail("expected at most {} steps, got more", max_steps);
    if (part["type"].text() != "Sequence") return steps.push_back(part);
    part.allow_only({"type", key});
    for (const JsonValue& step : part[key].list()) collect_steps(step, key, seen, steps);
}

struct TokenizerFiles {
    JsonValue tokenizer;  ///< tokenizer.json. The others may be null.
    JsonValue settings;   ///< tokenizer_config.json.
    JsonValue names;      ///< special_tokens_map.json, which is older and says less.
    JsonValue model;      ///< config.json.

    JsonValue named(std::string_view key) const { return settings[key] ? settings[key] : names[key]; }
};

TokenizerFiles read_files(const std::filesystem::path& folder) {
    constexpr const char* op = "load_tokenizer";
    require_folder(op, folder, "tokenizer.json");
    const JsonValue tokenizer = JsonValue::read_if_present(op, folder / "tokenizer.json");
    if (!tokenizer) {
        fail(
            "{}: {}: the folder has no tokenizer.json. If the model comes without one, transformers writes it with "
            "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
            op, folder.string());
    }
    return {tokenizer, JsonValue::read_if_present(op, folder / "tokenizer_config.json"),
            JsonValue::read_if_present(op, folder / "special_tokens_map.json"),
            JsonValue::read_if_present(op, folder / "config.json")};
}

void read_model(const JsonValue& json, TokenizerParts& parts) {
    if (!json) json.expected("an object");
    // Early files give no type.
    const std::string type = json["type"].text_or(json["merges"]                     ? "BPE"
                                                  : json["max_input_chars_per_word"] ? "WordPiece"
                                                  : json["vocab"].is_list()          ? "Unigram"
                                                                                     : "WordLevel");
    if (type != "BPE" && type != "WordPiece") json.fail("{} is not supported; ebb has BPE and WordPiece", type);
    for (const auto& [token, entry] : json["vocab"].fields()) {
        const auto id = static_cast<TokenId>(entry.integer(0, max_token_id));
        if (const std::string* other = parts.vocabulary.token(id)) entry.fail("'{}' has the id {} too", *other, id);
        parts.vocabulary.add(token, id);
    }
    parts.model = type == "BPE" ? read_bpe(json, parts.vocabulary) : read_word_piece(json, parts.vocabulary);
}

/// A token is given by its text alone, or by an object.
const std::string& content_of(const JsonValue& token) {
    return token.is_text() ? token.text() : token["content"].text();
}

/// Does nothing for a token that has been added already.
void add_token(const JsonValue& json, bool special, TokenizerParts& parts) {
    AddedToken token{.content = content_of(json)};
    if (token.content.empty() || parts.added.id(token.content)) return;
    if (token.content.size() > 1024) json.fail("expected a token of at most 1024 bytes, got {}", token.content.size());
    if (!json.is_text()) {
        json.allow_only({"id", "content", "special", "normalized", "single_word", "lstrip", "rstrip", "__type"});
        token.special = special || json["special"].flag_or(false);
        token.normalized = json["normalized"].flag_or(!token.special);
        token.single_word = json["single_word"].flag_or(false);
        token.lstrip = json["lstrip"].flag_or(false);
        token.rstrip = json["rstrip"].flag_or(false);
    }
    // The package numbers new tokens in order, whatever id the file gives them.
    token.id = parts.vocabulary.id(token.content).value_or(parts.size());
    parts.added.add(token.content, token.id);
    if (token.special) parts.special_ids.insert(token.id);

    if (!token.normalized) return parts.raw_tokens.add(token.content, token);
    std::string& spelling = parts.normalized_spellings[token.id] = token.content;
    bool starts_text = true;
    parts.normalizer(spelling, starts_text);
    parts.normalized_tokens.add(spelling, token);
}

void read_added_tokens(const TokenizerFiles& files, TokenizerParts& parts) {
    if (const JsonValue listed = files.tokenizer["added_tokens"]) {
        for (const JsonValue& token : listed.list()) add_token(token, false, parts);
    }
    if (const JsonValue by_id = files.settings["added_tokens_decoder"]) {
        auto tokens = by_id.fields();
        std::stable_sort(tokens.begin(), tokens.end(),  // From the order of text to that of numbers.
                         [](const auto& a, const auto& b) { return a.first.size() < b.first.size(); });
        for (const auto& entry : tokens) add_token(entry.second, false, parts);
    }
    for (const char* role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"}) {
        if (const JsonValue token = files.named(std::string(role) + "_token")) add_token(token, true, parts);
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
        const JsonValue extra = files.named(key);
        if (extra.is_list()) {
            for (const JsonValue& token : extra.list()) add_token(token, true, parts);
        } else if (extra) {
            for (const auto& entry : extra.fields()) add_token(entry.second, true, parts);
        }
    }
}

/// The token that the settings name for one of `roles`, or else the model's config does, or else one of the `usual`
/// spellings: the folders of BERT and RoBERTa leave those unsaid.
std::optional<Index> find_role(const TokenizerFiles& files, const TokenizerParts& parts,
                               std::initializer_list<std::string> roles, std::initializer_list<const char*> usual) {
    for (const std::string& role : roles) {
        if (const JsonValue token = files.named(role + "_token")) return parts.id(content_of(token));
    }
    for (const std::string& role : roles) {
        JsonValue id = files.model[role + "_token_id"];
        if (id.is_list() && !id.list().empty()) id = id.list()[0];
        if (!id.is_integer()) continue;
        if (const Index number = id.integer(INT64_MIN, INT64_MAX); parts.token(number)) return number;
    }
    for (const char* spelling : usual) {
        if (const auto id = parts.added.id(spelling); id && parts.special_ids.contains(*id)) return id;
    }
    return std::nullopt;
}

void read_settings(const TokenizerFiles& files, TokenizerParts& parts) {
    parts.roles = {.begin = find_role(files, parts, {"bos", "cls"}, {"[CLS]", "<s>"}),
                   .end = find_role(files, parts, {"eos", "sep"}, {"[SEP]", "</s>", "<|endoftext|>"}),
                   .pad = find_role(files, parts, {"pad"}, {"[PAD]", "<pad>"}),
                   .unknown = find_role(files, parts, {"unk"}, {"[UNK]", "<unk>"}),
                   .mask = find_role(files, parts, {"mask"}, {"[MASK]", "<mask>"})};
    // 1e30 stands for no limit.
    if (const JsonValue most = files.settings["model_max_length"]; most && most.number() >= 1 && most.number() < 1e12) {
        parts.max_length = static_cast<Index>(most.number());
    }
    if (const JsonValue rows = files.model["vocab_size"]) parts.embedding_rows = rows.integer(0, max_token_id);

    const JsonValue side = files.settings["truncation_side"];
    if (side && side.text() != "left" && side.text() != "right") side.expected("left or right");
    parts.truncates_left =
        side ? side.text() == "left" : files.tokenizer["truncation"]["direction"].text_or("") == "Left";
    parts.always_plain_text = files.settings["split_special_tokens"].flag_or(false);
}

std::shared_ptr<const TokenizerParts> read_parts(const TokenizerFiles& files) {
    const JsonValue& json = files.tokenizer;
    json.allow_only({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "model",
                     "post_processor", "decoder"});
    if (json["version"].text_or("1.0") != "1.0") json["version"].expected("\"1.0\"");

    auto parts = std::make_shared<TokenizerParts>();
    read_model(json["model"], *parts);
    parts->normalizer = read_normalizer(json["normalizer"], files.settings);
    parts->pre_tokenizer = read_pre_tokenizer(json["pre_tokenizer"], files.settings);
    parts->post_processor = read_post_processor(json["post_processor"]);
    parts->decoder = read_decoder(json["decoder"]);
    read_added_tokens(files, *parts);
    read_settings(files, *parts);
    return parts;
}

}  // namespace

std::vector<JsonValue> steps_of(const JsonValue& part, std::string_view key) {
    std::vector<JsonValue> steps;
    std::size_t seen = 0;
    if (part) collect_steps(part, key, seen, steps);
    return steps;
}

void refuse_type(const JsonValue& part, std::string_view supported) {
    part.fail("{} is not supported; ebb has {}", part["type"].text(), supported);
}

}  // namespace ebb::detail::tokenizing

namespace ebb {

Tokenizer load_tokenizer(const std::filesystem::path& folder) {
    return Tokenizer(detail::tokenizing::read_parts(detail::tokenizing::read_files(folder)));
}

}  // namespace ebb
