// BERT, and the sentence models that pool its hidden states.

#include "ebb/core/reduce.hpp"
#include "ebb/pretrained/text_encoder.hpp"
#include "models/parts.hpp"

namespace ebb {
namespace detail {

struct BertEmbeddings {
    explicit BertEmbeddings(const BertConfig& c)
        : words(token_embedding(c)),
          positions(c.max_length, c.width),
          types(c.token_types, c.width),
          norm(c.width, {.epsilon = c.epsilon}),
          dropout(c.dropout) {}

    Tensor operator()(const Tensor& ids, const Tensor& type_ids) const {
        return dropout(norm(words(ids) + types(type_ids) + positions(arange(ids.shape(1)))));
    }

    Embedding words, positions, types;
    LayerNorm norm;
    Dropout dropout;
    EBB_FIELDS_AS("word_embeddings, position_embeddings, token_type_embeddings, LayerNorm, dropout", words, positions,
                  types, norm, dropout)
};

/// How each half of a block ends: a projection, the residual connection and a norm.
struct BertOutput {
    BertOutput(const BertConfig& c, Index in)
        : dense(in, c.width), norm(c.width, {.epsilon = c.epsilon}), dropout(c.dropout) {}

    Tensor operator()(const Tensor& x, const Tensor& residual) const { return norm(dropout(dense(x)) + residual); }

    Dense dense;
    LayerNorm norm;
    Dropout dropout;
    EBB_FIELDS_AS("dense, LayerNorm, dropout", dense, norm, dropout)
};

struct BertBlock {
    explicit BertBlock(const BertConfig& c)
        : heads(c.heads),
          query(c.width, c.width),
          key(c.width, c.width),
          value(c.width, c.width),
          attention_dropout(c.attention_dropout),
          attention_output(c, c.width),
          intermediate(c.width, c.hidden_width, c.activation),
          output(c, c.hidden_width) {}

    Tensor operator()(const Tensor& x, const std::optional<Tensor>& key_mask) const {
        const AttentionOptions options{.key_mask = key_mask, .dropout = rate_now(attention_dropout), .heads = heads};
        const Tensor h = attention_output(attention(query(x), key(x), value(x), options), x);
        return output(intermediate(h), h);
    }

    Index heads;
    Dense query, key, value;
    Dropout attention_dropout;
    BertOutput attention_output;
    Dense intermediate;
    BertOutput output;
    EBB_FIELDS_AS(
        "attention.self.query, attention.self.key, attention.self.value, attention.self.dropout, attention.output, "
        "intermediate.dense, output",
        query, key, value, attention_dropout, attention_output, intermediate, output)
};

struct Bert {
    Bert(const BertConfig& c, bool has_pooler) : embeddings(c) {
        for (Index i = 0; i < c.layers; ++i) blocks.emplace_back(c);
        if (has_pooler) pooler = Dense{c.width, c.width, tanh};
    }

    BertEmbeddings embeddings;
    std::vector<BertBlock> blocks;
    std::optional<Dense> pooler;
    EBB_FIELDS_AS("embeddings, encoder.layer, pooler.dense", embeddings, blocks, pooler)
};

namespace {

constexpr const char* text_encoder = "TextEncoder";

const BertConfig& bert_config(const ModelFolder& folder) { return std::get<BertConfig>(folder.config().family); }

/// A file with a head has the encoder under `prefix`. The first files call a norm's weight gamma, and its bias beta.
LoadOptions bert_names(const ModelFolder& folder, const std::string& prefix) {
    LoadOptions options;
    options.skip = folder.names_where([&](std::string_view name) { return !name.starts_with(prefix); });
    for (const std::string buffer : {"embeddings.position_ids", "embeddings.token_type_ids"}) {
        if (folder.has_name_starting(prefix + buffer)) options.skip.push_back(buffer);
    }
    if (!prefix.empty()) options.rename[prefix] = "";
    if (folder.has_name_starting(prefix + "embeddings.LayerNorm.gamma")) {
        options.rename[prefix + "**.gamma"] = "**.weight";
        options.rename[prefix + "**.beta"] = "**.bias";
    }
    return options;
}

/// [batch, width] of `hidden` [batch, length, width].
Tensor pool_text(const Bert& bert, TextPooling pooling, const Tensor& hidden, const std::optional<Tensor>& key_mask) {
    if (pooling == TextPooling::mean || pooling == TextPooling::max) {
        const Tensor real = unsqueeze(key_mask.value_or(ones({hidden.shape(0), hidden.shape(1)}, boolean)), 2);
        if (pooling == TextPooling::max) return max(where(real, hidden, -1e9), 1);
        return sum(where(real, hidden, 0), 1) / maximum(sum(cast(real, hidden.dtype()), 1), 1);
    }
    Tensor first = squeeze(slice(hidden, 1, 0, 1), 1);
    if (pooling == TextPooling::first) return first;
    if (!bert.pooler) fail("{}: the model's file has no pooler; pool its hidden states yourself", text_encoder);
    return (*bert.pooler)(first);
}

}  // namespace
}  // namespace detail

using namespace detail;

TextEncoder::TextEncoder(std::shared_ptr<const ModelFolder> folder, std::unique_ptr<Bert> bert)
    : folder_(std::move(folder)), bert_(std::move(bert)) {}
TextEncoder::TextEncoder(const TextEncoder& other) : TextEncoder(other.folder_, std::make_unique<Bert>(*other.bert_)) {}
TextEncoder::~TextEncoder() = default;

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment): the copy is made first.
TextEncoder& TextEncoder::operator=(const TextEncoder& other) {
    bert_ = std::make_unique<Bert>(*other.bert_);
    folder_ = other.folder_;
    return *this;
}

Tensor TextEncoder::operator()(const Tensor& ids, const TextEncoderContext& context) const {
    const Tensor batch = ids_as_batch(text_encoder, ids, 0, max_length());
    const auto key_mask = option_as_batch(text_encoder, ".key_mask", context.key_mask, boolean, ids);
    const auto type_ids = option_as_batch(text_encoder, ".type_ids", context.type_ids, i64, ids);
    Tensor x = bert_->embeddings(batch, type_ids.value_or(zeros({1}, i64)));
    for (const BertBlock& block : bert_->blocks) x = block(x, key_mask);
    return ids.rank() == 1 ? squeeze(x, 0) : x;
}

Tensor TextEncoder::pooled(const Tensor& ids, const TextEncoderContext& context) const {
    const BertConfig& config = bert_config(*folder_);
    const Tensor hidden = (*this)(ids, context);
    Tensor vectors = pool_text(*bert_, config.pooling, ids.rank() == 1 ? unsqueeze(hidden, 0) : hidden,
                               option_as_batch(text_encoder, ".key_mask", context.key_mask, boolean, ids));
    if (config.normalises) vectors /= sqrt(maximum(sum(square(vectors), 1, {.keep_dims = true}), 1e-24));
    return ids.rank() == 1 ? squeeze(vectors, 0) : vectors;
}

Index TextEncoder::width() const { return bert_config(*folder_).width; }
Index TextEncoder::max_length() const { return bert_config(*folder_).max_length; }

std::string TextEncoder::label() const { return "TextEncoder{bert}"; }
void TextEncoder::ebb_walk(Visitor& visitor) { walk(*bert_, visitor); }
void TextEncoder::ebb_outline(Outline& outline) const { add_parts(outline, *bert_); }

TextEncoder load_text_encoder(const std::filesystem::path& folder, const PretrainedOptions& options) {
    constexpr const char* op = "load_text_encoder";
    auto source = std::make_shared<const ModelFolder>(op, folder, options);
    if (!std::holds_alternative<BertConfig>(source->config().family))
        fail("{}: {}: expected a bert, got a {}; use load_language_model", op, folder.string(), source->config().type);
    const std::string prefix = source->has_name_starting("bert.") ? "bert." : "";
    auto bert = with_lazy_weights(
        [&] { return std::make_unique<Bert>(bert_config(*source), source->has_name_starting(prefix + "pooler.")); });
    freeze(*bert);
    source->load_weights(*bert, bert_names(*source, prefix));
    return {std::move(source), std::move(bert)};
}

void save_pretrained(const std::filesystem::path& folder, const TextEncoder& model) {
    model.ebb_folder().save_like(folder, {.tensors = weights_to_save(model), .architecture = "BertModel"});
}

}  // namespace ebb
