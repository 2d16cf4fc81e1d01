// Each step works on a stream of tokens, so that decoding them one at a time and all at once is the same code.

#include <charconv>

#include "tokenizer/parts.hpp"
#include "tokenizer/pattern.hpp"
#include "tokenizer/unicode.hpp"

namespace ebb::detail::tokenizing {

namespace {

using Tokens = std::vector<std::string>;

/// A step in which `rewrite(token, is_first)` gives what each token becomes.
template <class Rewrite>
DecoderStep for_each_token(Rewrite rewrite) {
    return [rewrite, first = true](Tokens& tokens, bool) mutable {
        for (std::string& token : tokens) token = rewrite(token, std::exchange(first, false));
    };
}

/// For a step that must see the whole text as one token.
DecoderStep at_the_end(DecoderStep step) {
    return [step = std::move(step), text = std::string()](Tokens& tokens, bool last) mutable {
        for (const std::string& token : tokens) text += token;
        tokens.clear();
        if (!last) return;
        tokens.push_back(std::move(text));
        step(tokens, true);
    };
}

/// Byte-level tokens to text. The start of a character waits for its other bytes.
struct JoinBytes {
    std::string bytes;

    void operator()(Tokens& tokens, bool last) {
        for (const std::string& token : tokens) bytes += unspell_bytes(token);
        std::string text;
        std::size_t done = 0;
        for (std::size_t at = 0; at < bytes.size(); done = at) {
            const bool valid = next_character(bytes, at) != not_a_character;
            const auto lead = static_cast<std::uint8_t>(bytes[done]);
            if (!valid && !last && at == bytes.size() && lead >= 0xC2 && lead <= 0xF4) break;
            text += valid ? std::string_view(bytes).substr(done, at - done) : replacement_character;
        }
        bytes.erase(0, done);
        tokens = {std::move(text)};
    }
};

/// Runs of tokens such as "<0xE2>" to text. One bad byte spoils its whole run, so a run waits for its end.
struct JoinFallbackBytes {
    std::string run;

    void operator()(Tokens& tokens, bool last) {
        Tokens out;
        for (std::string& token : tokens) {
            std::uint8_t byte = 0;
            if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
                std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) {
                run += static_cast<char>(byte);
            } else {
                end_run(out);
                out.push_back(std::move(token));
            }
        }
        if (last) end_run(out);
        tokens = std::move(out);
    }

    void end_run(Tokens& out) {
        if (valid_length(run) < run.size()) {
            out.insert(out.end(), run.size(), std::string(replacement_character));
        } else if (!run.empty()) {
            out.push_back(run);
        }
        run.clear();
    }
};

/// Drops a character up to `start` times from the start of a text, and up to `stop` times from its end.
struct StripEnds {
    std::string character;
    Index start, stop;

    /// `text` may be one part of several. Then `start` carries over, and `stop` must be 0.
    std::string operator()(std::string_view text) {
        for (; start > 0 && text.starts_with(character); --start) text.remove_prefix(character.size());
        if (!text.empty()) start = 0;
        for (; stop > 0 && text.ends_with(character); --stop) text.remove_suffix(character.size());
        return std::string(text);
    }
};

DecoderStep read_strip_decoder(const JsonValue& json, bool fused) {
    json.allow_only({"type", "content", "start", "stop"});
    StripEnds strip{read_character(json["content"]), json["start"].integer(0, INT64_MAX),
                    json["stop"].integer(0, INT64_MAX)};
    if (fused && strip.stop == 0) {
        return [strip](Tokens& parts, bool) mutable {
            for (std::string& part : parts) part = strip(part);
        };
    }
    const DecoderStep step =
        for_each_token([strip](const std::string& token, bool) { return StripEnds(strip)(token); });
    return fused ? at_the_end(step) : step;
}

/// `growth` bounds how much longer the steps so far can make a text.
DecoderStep read_replace_decoder(const JsonValue& json, bool fused, std::size_t& growth) {
    json.allow_only({"type", "pattern", "content"});
    const Pattern pattern = read_pattern(json["pattern"]);
    const std::string content = read_insertion(json["content"]), wanted = json["pattern"]["String"].text_or("");
    if (content.size() > wanted.size()) growth *= content.size() + 1;
    if (growth > 256) json.fail("replacements that can make a text over 256 times as long are not supported");

    const DecoderStep step =
        for_each_token([=](const std::string& token, bool) { return replace_all(token, pattern, content); });
    std::size_t first_end = 0;
    if (!wanted.empty()) next_character(wanted, first_end);
    const bool is_one_character = !wanted.empty() && first_end == wanted.size();
    return fused && !is_one_character ? at_the_end(step) : step;
}

DecoderStep read_word_piece_decoder(const JsonValue& json) {
    json.allow_only({"type", "prefix", "cleanup"});
    std::vector<std::pair<Pattern, std::string>> cleanup;
    if (json["cleanup"].flag()) {
        const auto add = [&](const char* from, const char* to) { cleanup.emplace_back(string_pattern(from), to); };
        for (const char* spaced : {" .", " ?", " !", " ,"}) add(spaced, spaced + 1);
        add(" ' ", "'");
        for (const char* spaced : {" n't", " 'm"}) add(spaced, spaced + 1);
        add(" do not", " don't");
        for (const char* spaced : {" 's", " 've", " 're"}) add(spaced, spaced + 1);
    }
    return for_each_token([prefix = json["prefix"].text(), cleanup](std::string token, bool first) {
        if (!first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
        for (const auto& [from, to] : cleanup) token = replace_all(token, from, to);
        return token;
    });
}

DecoderStep read_metaspace_decoder(const JsonValue& json) {
    const Metaspace meta = read_metaspace(json);
    const bool was_prepended = meta.prepend != Metaspace::Prepend::never;
    return for_each_token([sign = string_pattern(meta.sign), was_prepended](const std::string& token, bool first) {
        return replace_all(token, sign, first && was_prepended ? "" : " ");
    });
}

/// The sign for a word's end becomes a space, except in the last token. So each token waits for the next.
DecoderStep read_suffix_decoder(const JsonValue& json) {
    json.allow_only({"type", "suffix"});
    if (json["suffix"].text().empty()) json["suffix"].expected("at least one character");
    return [suffix = string_pattern(json["suffix"].text()), held = Tokens()](Tokens& tokens, bool last) mutable {
        tokens.insert(tokens.begin(), held.begin(), held.end());
        if (tokens.empty()) return;
        held = {std::move(tokens.back())};
        tokens.pop_back();
        for (std::string& token : tokens) token = replace_all(token, suffix, " ");
        if (last) tokens.push_back(replace_all(held[0], suffix, ""));
    };
}

DecoderStep read_decoder_of_tokens(const JsonValue& json) {
    const std::string type = json["type"].text();
    if (type == "WordPiece") return read_word_piece_decoder(json);
    if (type == "Metaspace") return read_metaspace_decoder(json);
    if (type == "BPEDecoder") return read_suffix_decoder(json);
    if (type == "ByteLevel") {
        json.allow_only({"type", "add_prefix_space", "trim_offsets", "use_regex"});
        return JoinBytes{};
    }
    if (type != "ByteFallback") {
        refuse_type(json, "BPEDecoder, ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Strip and WordPiece");
    }
    json.allow_only({"type"});
    return JoinFallbackBytes{};
}

}  // namespace

std::vector<DecoderStep> read_decoder(const JsonValue& json) {
    if (!json)
        return {for_each_token([](const std::string& token, bool first) { return first ? token : ' ' + token; })};
    std::vector<DecoderStep> steps;
    bool fused = false;  // Whether the tokens have become one, of which later steps are given parts.
    std::size_t growth = 1;
    for (const JsonValue& step : steps_of(json, "decoders")) {
        const std::string type = step["type"].text();
        if (type == "Fuse") {
            step.allow_only({"type"});
        } else if (type == "Strip") {
            steps.push_back(read_strip_decoder(step, fused));
        } else if (type == "Replace") {
            steps.push_back(read_replace_decoder(step, fused, growth));
        } else {
            steps.push_back(fused ? at_the_end(read_decoder_of_tokens(step)) : read_decoder_of_tokens(step));
        }
        fused = fused || type == "Fuse" || type == "ByteLevel";
    }
    return steps;
}

}  // namespace ebb::detail::tokenizing
