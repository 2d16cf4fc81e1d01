#pragma once

// What the JSON files of a model's folder say about the model.

#include <optional>
#include <variant>

#include "ebb/core/activation.hpp"
#include "ebb/pretrained/options.hpp"
#include "json_value.hpp"

namespace ebb::detail {

/// What all the families have.
struct TransformerConfig {
    Index vocabulary, width, hidden_width, layers, heads, max_length;
    Activation::Pointer activation;
    double epsilon;  ///< Of the norms.
    double attention_dropout;
    std::optional<Index> padding_token;  ///< Its embedding gets no gradient.
};

struct LlamaConfig : TransformerConfig {
    Index key_heads, head_width;
    std::vector<double> frequencies;  ///< For `rotary`.
    bool tied;                        ///< Whether the head's weight is the embedding.
    bool input_bias, output_bias;     ///< Of the attention's projections.
    bool mlp_bias;
    bool head_norms;  ///< Whether each query and key is normalised, as in Qwen3.
};

struct Gpt2Config : TransformerConfig {
    double embedding_dropout, residual_dropout;
    bool tied;
    bool scales_by_width, scales_by_layer;  ///< What the attention's scores are divided by.
};

/// How a text's hidden states become one vector.
enum class TextPooling : unsigned char { pooler, first, mean, max };

struct BertConfig : TransformerConfig {
    Index token_types;
    double dropout;
    TextPooling pooling;
    bool normalises;  ///< Whether that vector is scaled to a length of 1.
};

struct ModelConfig {
    std::string type;  ///< As in "qwen2".
    std::variant<LlamaConfig, Gpt2Config, BertConfig> family;
    std::vector<Index> end_tokens;
    std::vector<std::filesystem::path> module_files;  ///< Those of a sentence model, within its folder.
};

/// Throws, naming the file and the field, for whatever might change the model's results and is not understood.
ModelConfig read_model_config(const char* op, const std::filesystem::path& folder, const PretrainedOptions& options);

}  // namespace ebb::detail
