// A field that is left out has the default that transformers gives it.

#include "models/config.hpp"

#include <algorithm>
#include <numbers>

#include "ebb/core/math.hpp"
#include "models/fields.hpp"

namespace ebb::detail {
namespace {

// Far beyond any model, and low enough that building one from a wrong config cannot use up the memory.
constexpr Index most_layers = 1 << 10, most_width = 1 << 16, most_hidden_width = 1 << 18, most_tokens = 1 << 24;

/// Fields that any model may have and that do not change what it computes: notes, and settings for generation, for
/// other heads and for transformers' own code.
constexpr std::string_view harmless_fields =
    "bad_words_ids begin_suppress_tokens chunk_size_feed_forward classifier_dropout cross_attention_hidden_size "
    "diversity_penalty do_sample dtype early_stopping encoder_no_repeat_ngram_size finetuning_task "
    "gradient_checkpointing id2label initializer_range label2id length_penalty max_length min_length "
    "no_repeat_ngram_size num_beam_groups num_beams num_labels num_return_sequences output_attentions "
    "output_hidden_states output_past output_scores prefix problem_type remove_invalid_values repetition_penalty "
    "return_dict return_dict_in_generate sentence_transformers suppress_tokens task_specific_params temperature "
    "tf_legacy_loss tie_encoder_decoder tokenizer_class top_k top_p torch_dtype torchscript transformers.js_config "
    "typical_p unsloth_fixed use_bfloat16 use_cache";

Activation::Pointer read_activation(const JsonValue& field, std::string_view fallback) {
    const std::string name = field.text_or(fallback);
    if (name == "silu" || name == "swish") return silu;
    if (name == "gelu") return gelu;
    if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return gelu_tanh;
    if (name == "relu") return relu;
    field.expected("silu, gelu, gelu_new or relu");
}

void require_architecture(ConfigFields& config, std::string_view known) {
    const JsonValue field = config["architectures"];
    if (!field) return;
    for (const JsonValue& entry : field.list()) {
        if (!is_among(entry.text(), known)) entry.expected(known);
    }
}

Index read_heads(const JsonValue& field, Index whole, const char* what) {
    const Index heads = field.integer(1, whole);
    if (whole % heads != 0) field.expected(fmt::format("a divisor of {}, {}", what, whole));
    return heads;
}

std::optional<Index> read_padding_token(ConfigFields& config, Index vocabulary) {
    // Some configs write -1 for none.
    const Index token = config.integer("pad_token_id", -1, vocabulary - 1, -1);
    return token >= 0 ? std::optional(token) : std::nullopt;
}

/// Llama 3 slows the waves that are longer than its first training's context, and blends those near that length.
void scale_as_llama3(ConfigFields& rope, std::vector<double>& frequencies) {
    const double factor = rope.positive("factor"), low = rope.positive("low_freq_factor");
    const double high = rope.positive("high_freq_factor");
    const auto context = static_cast<double>(rope["original_max_position_embeddings"].integer(1, most_tokens));
    if (high <= low) rope["high_freq_factor"].expected("more than low_freq_factor");
    for (double& frequency : frequencies) {
        const double turns = context * frequency / (2 * std::numbers::pi);
        const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
        frequency *= kept + (1 - kept) / factor;
    }
}

/// transformers 5 writes rope_parameters, and earlier versions rope_theta and rope_scaling.
std::vector<double> read_frequencies(ConfigFields& config, Index head_width) {
    const JsonValue older = config["rope_scaling"], newer = config["rope_parameters"];
    if (older && newer) older.fail("expected this or rope_parameters, got both");
    ConfigFields rope(older ? older : newer);
    const double base = rope.positive("rope_theta", config.positive("rope_theta", 10'000));
    for (ConfigFields* place : {&config, &rope}) {
        if (place->positive("partial_rotary_factor", 1) != 1) (*place)["partial_rotary_factor"].expected("1");
    }
    std::vector<double> frequencies;
    for (Index i = 0; i < head_width; i += 2)
        frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(head_width)));

    const JsonValue older_type = rope["type"], type = rope["rope_type"] ? rope["rope_type"] : older_type;
    if (const std::string name = type.text_or("default"); name == "llama3") {
        scale_as_llama3(rope, frequencies);
    } else if (name == "linear") {
        const double factor = rope.positive("factor");
        for (double& frequency : frequencies) frequency /= factor;
    } else if (name != "default") {
        type.expected("default, linear or llama3");
    }
    rope.refuse_unread();
    const auto is_finite = [](double frequency) { return std::isfinite(frequency); };
    if (!std::all_of(frequencies.begin(), frequencies.end(), is_finite))
        config["rope_theta"].fail("the rotary frequencies overflow");
    return frequencies;
}

void require_full_attention(ConfigFields& config) {
    config.require_flag("use_sliding_window", false);
    config.ignore("sliding_window max_window_layers");
    if (const JsonValue types = config["layer_types"]) {
        for (const JsonValue& type : types.list()) {
            if (type.text() != "full_attention") type.expected("full_attention");
        }
    }
}

LlamaConfig read_llama(ConfigFields& config, const std::string& type) {
    const bool qwen2 = type == "qwen2", qwen3 = type == "qwen3";
    require_architecture(config, qwen2 ? "Qwen2ForCausalLM" : qwen3 ? "Qwen3ForCausalLM" : "LlamaForCausalLM");
    LlamaConfig llama{};
    llama.vocabulary = config["vocab_size"].integer(2, most_tokens);
    llama.width = config["hidden_size"].integer(1, most_width);
    llama.hidden_width = config["intermediate_size"].integer(1, most_hidden_width);
    llama.layers = config["num_hidden_layers"].integer(1, most_layers);
    llama.heads = config["num_attention_heads"].integer(1, llama.width);
    const JsonValue key_heads = config["num_key_value_heads"];
    llama.key_heads = key_heads ? read_heads(key_heads, llama.heads, "num_attention_heads") : llama.heads;
    llama.head_width = config.integer("head_dim", 1, most_width, qwen3 ? 128 : llama.width / llama.heads);
    if (llama.head_width % 2 != 0 || llama.heads * llama.head_width > most_hidden_width) {
        config["head_dim"].fail("expected heads of an even width, and {} columns at most, got {} heads of {}",
                                most_hidden_width, llama.heads, llama.head_width);
    }
    llama.max_length = config.integer("max_position_embeddings", 1, most_tokens, qwen2 || qwen3 ? 32'768 : 2048);
    llama.activation = read_activation(config["hidden_act"], "silu");
    llama.epsilon = config.positive("rms_norm_eps", 1e-6);
    llama.attention_dropout = config.share("attention_dropout", 0);
    llama.padding_token = read_padding_token(config, llama.vocabulary);
    llama.frequencies = read_frequencies(config, llama.head_width);
    llama.tied = config["tie_word_embeddings"].flag_or(false);
    llama.output_bias = !qwen2 && config["attention_bias"].flag_or(false);
    llama.input_bias = qwen2 || llama.output_bias;
    llama.mlp_bias = type == "llama" && config["mlp_bias"].flag_or(false);
    llama.head_norms = qwen3;

    if (qwen2 || qwen3) require_full_attention(config);
    config.require_flag("rope_interleaved", false);
    config.require_flag("use_mrope", false);
    config.ignore("is_llama_config pretraining_tp");
    return llama;
}

Gpt2Config read_gpt2(ConfigFields& config) {
    require_architecture(config, "GPT2LMHeadModel");
    Gpt2Config gpt2{};
    gpt2.vocabulary = config["vocab_size"].integer(2, most_tokens);
    gpt2.width = config["n_embd"].integer(1, most_width);
    gpt2.hidden_width = config.integer("n_inner", 1, most_hidden_width, 4 * gpt2.width);
    gpt2.layers = config["n_layer"].integer(1, most_layers);
    gpt2.heads = read_heads(config["n_head"], gpt2.width, "n_embd");
    gpt2.max_length = config.integer("n_positions", 1, most_tokens, 1024);
    gpt2.activation = read_activation(config["activation_function"], "gelu_new");
    gpt2.epsilon = config.positive("layer_norm_epsilon", 1e-5);
    gpt2.attention_dropout = config.share("attn_pdrop", 0.1);
    gpt2.embedding_dropout = config.share("embd_pdrop", 0.1);
    gpt2.residual_dropout = config.share("resid_pdrop", 0.1);
    gpt2.tied = config["tie_word_embeddings"].flag_or(true);
    gpt2.scales_by_width = config["scale_attn_weights"].flag_or(true);
    gpt2.scales_by_layer = config["scale_attn_by_inverse_layer_idx"].flag_or(false);
    config.ignore(
        "n_ctx n_special predict_special_tokens reorder_and_upcast_attn summary_activation summary_first_dropout "
        "summary_proj_to_labels summary_type summary_use_proj");
    return gpt2;
}

BertConfig read_bert(ConfigFields& config) {
    require_architecture(config,
                         "BertModel BertForMaskedLM BertForPreTraining BertForSequenceClassification "
                         "BertForTokenClassification BertForQuestionAnswering BertForMultipleChoice "
                         "BertForNextSentencePrediction");
    BertConfig bert{};
    bert.vocabulary = config["vocab_size"].integer(1, most_tokens);
    bert.width = config["hidden_size"].integer(1, most_width);
    bert.hidden_width = config["intermediate_size"].integer(1, most_hidden_width);
    bert.layers = config["num_hidden_layers"].integer(1, most_layers);
    bert.heads = read_heads(config["num_attention_heads"], bert.width, "hidden_size");
    bert.max_length = config.integer("max_position_embeddings", 1, most_tokens, 512);
    bert.activation = read_activation(config["hidden_act"], "gelu");
    bert.epsilon = config.positive("layer_norm_eps", 1e-12);
    bert.attention_dropout = config.share("attention_probs_dropout_prob", 0.1);
    bert.padding_token = read_padding_token(config, bert.vocabulary);
    bert.token_types = config.integer("type_vocab_size", 1, most_tokens, 2);
    bert.dropout = config.share("hidden_dropout_prob", 0.1);

    config.require_flag("is_decoder", false);
    if (const JsonValue positions = config["position_embedding_type"]; positions.text_or("absolute") != "absolute")
        positions.expected("absolute");
    config.ignore(
        "directionality pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers pooler_size_per_head "
        "pooler_type sbert_ce_default_activation_function tie_word_embeddings");
    return bert;
}

TextPooling read_pooling(const JsonValue& file) {
    ConfigFields config(file);
    std::vector<TextPooling> chosen;
    const JsonValue mode = config["pooling_mode"];
    for (const auto& [name, flag, pooling] : {std::tuple{"cls", "pooling_mode_cls_token", TextPooling::first},
                                              std::tuple{"mean", "pooling_mode_mean_tokens", TextPooling::mean},
                                              std::tuple{"max", "pooling_mode_max_tokens", TextPooling::max}}) {
        const bool flagged = config[flag].flag_or(pooling == TextPooling::mean);
        if (mode ? mode.text() == name : flagged) chosen.push_back(pooling);
    }
    for (const char* flag :
         {"pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"}) {
        config.require_flag(flag, false);
    }
    if (chosen.size() != 1) mode.fail("expected one pooling mode of cls, mean and max, got {}", chosen.size());
    config.ignore("embedding_dimension include_prompt word_embedding_dimension");
    config.refuse_unread();
    return chosen[0];
}

/// sentence-transformers lists a model's steps in modules.json: the encoder, a pooling, and perhaps a normalisation.
void read_sentence_modules(const char* op, const std::filesystem::path& folder, ModelConfig& model) {
    std::error_code ignored;
    if (!exists(symlink_status(folder / "modules.json", ignored))) return;
    const JsonValue file = JsonValue::read_any(op, folder / "modules.json");
    const std::vector<JsonValue> modules = file.list();
    constexpr std::array steps{".Transformer", ".Pooling", ".Normalize"};
    for (std::size_t i = 0; i < modules.size(); ++i) {
        const JsonValue type = modules[i]["type"];
        if (i >= steps.size() || !type.text().starts_with("sentence_transformers.") || !type.text().ends_with(steps[i]))
            type.expected("the modules Transformer, Pooling and perhaps Normalize, in that order");
    }
    if (modules.size() < 2) file.fail("expected the modules Transformer and Pooling");
    const JsonValue place = modules[1]["path"];
    if (place.text().find_first_of(std::string_view("/.\0", 3)) != std::string::npos || place.text().empty())
        place.expected("the name of a folder beside this file");
    model.module_files = {"modules.json", std::filesystem::path(place.text()) / "config.json"};
    auto& bert = std::get<BertConfig>(model.family);
    bert.pooling = read_pooling(JsonValue::read(op, folder / model.module_files[1]));
    bert.normalises = modules.size() == 3;
}

std::vector<Index> read_tokens(const JsonValue& field) {
    std::vector<Index> tokens;
    if (!field) return tokens;
    for (const JsonValue& token : field.is_list() ? field.list() : std::vector{field})
        tokens.push_back(token.integer(-1, most_tokens));
    return tokens;
}

}  // namespace

ModelConfig read_model_config(const char* op, const std::filesystem::path& folder, const PretrainedOptions& options) {
    const JsonValue file = JsonValue::read(op, folder / "config.json");
    ConfigFields config(file);
    ModelConfig model{config["model_type"].text(), {}, {}, {}};
    if (is_among(model.type, "llama qwen2 qwen3")) {
        model.family = read_llama(config, model.type);
    } else if (model.type == "gpt2") {
        model.family = read_gpt2(config);
    } else if (model.type == "bert") {
        model.family = read_bert(config);
        read_sentence_modules(op, folder, model);
    } else {
        config["model_type"].expected("llama, qwen2, qwen3, gpt2 or bert");
    }
    const JsonValue stated = JsonValue::read_if_present(op, folder / "generation_config.json")["eos_token_id"];
    model.end_tokens = read_tokens(stated ? stated : config["eos_token_id"]);

    config.require_flag("add_cross_attention", false);
    config.require_flag("is_encoder_decoder", false);
    config.require_empty("pruned_heads");
    if (const JsonValue method = config["quantization_config"]) method.fail("quantised weights are not supported");
    config.ignore(harmless_fields);
    config.ignore("is_decoder");  // Only a BERT reads it.
    for (const auto& [name, field] : file.fields()) {
        if (name.starts_with('_') || name.ends_with("_token_id") || name.ends_with("_version")) config.ignore_one(name);
    }
    for (const std::string& name : options.ignored_fields) config.ignore_one(name);
    config.refuse_unread("; if you know that it does not, name it in .ignored_fields");
    return model;
}

}  // namespace ebb::detail
