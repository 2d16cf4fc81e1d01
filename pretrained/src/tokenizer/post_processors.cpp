#include "tokenizer/parts.hpp"

namespace ebb::detail::tokenizing {

namespace {

Slot text_slot(int text, Index type_id) { return {text, {}, type_id}; }
Slot token_slot(TokenId id, Index type_id) { return {std::nullopt, {id}, type_id}; }

TokenId read_id(const JsonValue& json) { return static_cast<TokenId>(json.integer(0, max_token_id)); }

/// From ["[CLS]", 101].
TokenId read_named_id(const JsonValue& json) {
    const std::vector<JsonValue> pair = json.list();
    if (pair.size() != 2) json.expected("a token and its id");
    return read_id(pair[1]);
}

std::vector<Slot> read_template(const JsonValue& json, const JsonValue& special_tokens, int texts) {
    std::vector<Slot> slots;
    for (const JsonValue& entry : json.list()) {
        entry.allow_only({"Sequence", "SpecialToken"});
        const JsonValue fields = entry["Sequence"] ? entry["Sequence"] : entry["SpecialToken"];
        const std::string name = fields["id"].text();
        Slot slot{std::nullopt, {}, fields["type_id"].integer(0, max_token_id)};
        if (entry["Sequence"]) {
            if (name != "A" && (name != "B" || texts == 1)) fields["id"].expected(texts == 1 ? "A" : "A or B");
            slot.text = name == "A" ? 0 : 1;
        } else {
            for (const JsonValue& id : special_tokens[name]["ids"].list()) slot.ids.push_back(read_id(id));
        }
        slots.push_back(std::move(slot));
    }
    return slots;
}

PostProcessor read_templates(const JsonValue& json) {
    const std::string type = json["type"].text();
    if (type == "TemplateProcessing") {
        json.allow_only({"type", "single", "pair", "special_tokens"});
        return {read_template(json["single"], json["special_tokens"], 1),
                read_template(json["pair"], json["special_tokens"], 2)};
    }
    if (type != "BertProcessing" && type != "RobertaProcessing") {
        refuse_type(json, "BertProcessing, ByteLevel, RobertaProcessing and TemplateProcessing");
    }
    json.allow_only({"type", "cls", "sep", "trim_offsets", "add_prefix_space"});
    const TokenId separator = read_named_id(json["sep"]);
    const Slot cls = token_slot(read_named_id(json["cls"]), 0), first = text_slot(0, 0), sep = token_slot(separator, 0);
    if (type == "RobertaProcessing") return {{cls, first, sep}, {cls, first, sep, sep, text_slot(1, 0), sep}};
    return {{cls, first, sep}, {cls, first, sep, text_slot(1, 1), token_slot(separator, 1)}};
}

}  // namespace

PostProcessor read_post_processor(const JsonValue& json) {
    std::optional<PostProcessor> found;
    for (const JsonValue& step : steps_of(json, "processors")) {
        if (step["type"].text() == "ByteLevel") continue;  // It changes only the tokens' offsets in the text.
        PostProcessor templates = read_templates(step);
        if (found) step.fail("a second step that adds special tokens is not supported");
        found = std::move(templates);
    }
    return found.value_or(PostProcessor{{text_slot(0, 0)}, {text_slot(0, 0), text_slot(1, 1)}});
}

}  // namespace ebb::detail::tokenizing
