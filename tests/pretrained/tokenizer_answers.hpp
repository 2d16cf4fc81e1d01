#pragma once

// ebb's answers to the questions of tools/tokenizer_cases.py, which has the `tokenizers` package's.

#include <nlohmann/json.hpp>

#include "ebb/core/create.hpp"
#include "ebb/pretrained/tokenizer.hpp"

inline nlohmann::json tokenizer_answer(const ebb::Tokenizer& tokenizer, const nlohmann::json& question) {
    using Ids = std::vector<std::int64_t>;
    using Texts = std::vector<std::string>;
    const bool special_tokens = question.value("special_tokens", true);
    if (question.contains("decode")) {
        const Ids ids = question["decode"];
        const std::string whole = tokenizer.decode(ebb::tensor(ids), {.special_tokens = special_tokens});
        ebb::TextStream stream(tokenizer, {.special_tokens = special_tokens});
        std::string streamed;
        for (const ebb::Index id : ids) streamed += stream.push(id);
        streamed += stream.finish();
        return streamed == whole ? nlohmann::json(whole) : nlohmann::json{{"whole", whole}, {"streamed", streamed}};
    }

    ebb::EncodeOptions options{.special_tokens = special_tokens, .plain_text = question.value("plain_text", false)};
    if (question.contains("max_length")) options.max_length = question["max_length"].get<ebb::Index>();
    if (question.contains("encode")) {
        return tokenizer.encode(question["encode"].get<std::string>(), options).to_vector<std::int64_t>();
    }
    const Texts first = question["first"];
    const ebb::TokenBatch batch = question.contains("second")
                                      ? tokenizer.encode_pairs(first, question["second"].get<Texts>(), options)
                                      : tokenizer.encode_batch(first, options);
    return {{"ids", batch.ids.to_vector<std::int64_t>()},
            {"mask", batch.mask.to_vector<std::int64_t>()},
            {"type_ids", batch.type_ids.to_vector<std::int64_t>()}};
}
