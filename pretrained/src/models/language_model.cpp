#include "ebb/pretrained/language_model.hpp"

#include <algorithm>

#include "ebb/core/detail/tape/snapshot.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/nn/linear_cross_entropy.hpp"
#include "models/decoder.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr const char* language_model = "LanguageModel";

const TransformerConfig& common_config(const ModelFolder& folder) {
    return std::visit(
        [](const TransformerConfig& config) -> const auto& { return config; }, folder.config().family);
}

/// The positions of the last `length` tokens. Only real tokens count, so padding changes nothing wherever it is.
Tensor token_positions(Index earlier, Index length, const std::optional<Tensor>& key_mask) {
    if (!key_mask) return arange(length) + tensor({earlier}, i64);
    const Tensor real = cast(*key_mask, i64);
    return slice(cumsum(real, 1) - real, 1, earlier, earlier + length);
}

}  // namespace

LanguageModel::LanguageModel(std::shared_ptr<const ModelFolder> folder, std::unique_ptr<Decoder> decoder)
    : folder_(std::move(folder)), decoder_(std::move(decoder)) {}
LanguageModel::LanguageModel(const LanguageModel& other) : LanguageModel(other.folder_, other.decoder_->copy()) {}
LanguageModel::~LanguageModel() = default;

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment): the copy is made first.
LanguageModel& LanguageModel::operator=(const LanguageModel& other) {
    decoder_ = other.decoder_->copy();
    folder_ = other.folder_;
    return *this;
}

void LanguageModel::prepare(LanguageModelCache& cache) const {
    std::vector<Tensor> weights;
    for (const Cell* cell : param_cells(decoder_->tree())) weights.push_back(read_cell(*cell));
    if (cache.length() == 0) {
        cache.layers_.assign(common_config(*folder_).layers, {});
        cache.weights_ = std::move(weights);
    } else if (!std::equal(cache.weights_.begin(), cache.weights_.end(), weights.begin(), weights.end(), stands_for)) {
        fail(
            "{}: the cache was filled by another model, before the weights changed, or outside this gradient call; "
            "clear it, and give the sequence again",
            language_model);
    } else if (cache.layers_.back().length() != cache.length()) {
        fail("{}: a call that failed half way has left the cache incomplete; clear it", language_model);
    }
}

Tensor LanguageModel::hidden(const Tensor& ids, const LanguageModelContext& context) const {
    LanguageModelCache* const cache = context.cache;
    const Index earlier = cache != nullptr ? cache->length() : 0;
    const Tensor batch = ids_as_batch(language_model, ids, earlier, max_length());
    const auto key_mask = option_as_batch(language_model, ".key_mask", context.key_mask, boolean, ids, earlier);
    if (cache != nullptr) prepare(*cache);
    const Tensor states = decoder_->hidden({batch, token_positions(earlier, batch.shape(1), key_mask), key_mask,
                                            cache != nullptr ? cache->layers_.data() : nullptr});
    return ids.rank() == 1 ? squeeze(states, 0) : states;
}

Tensor LanguageModel::operator()(const Tensor& ids, const LanguageModelContext& context) const {
    return decoder_->head()(hidden(ids, context));
}

Tensor LanguageModel::next_logits(const Tensor& ids, const LanguageModelContext& context) const {
    const Tensor states = hidden(ids, context);
    return decoder_->head()(squeeze(slice(states, -2, ids.shape(-1) - 1, ids.shape(-1)), -2));
}

Real LanguageModel::loss(const Tensor& ids, const NextTokenLossOptions& options) const {
    // The last token is only predicted, so it takes no position.
    const Tensor batch = cast(ids_as_batch(language_model, ids, 0, max_length() + 1), i64);
    const auto key_mask = option_as_batch(language_model, ".key_mask", options.key_mask, boolean, ids);
    const auto loss_mask = option_as_batch(language_model, ".loss_mask", options.loss_mask, boolean, ids);
    const Index length = batch.shape(1);
    if (length < 2) fail("{}: expected two tokens or more for a loss, got the shape {}", language_model, ids.shape());
    const auto given = [&](const Tensor& x) { return slice(x, 1, 0, length - 1); };
    const auto predicted = [&](const Tensor& x) { return slice(x, 1, 1, length); };

    Tensor counts = loss_mask ? predicted(*loss_mask) : ones({batch.shape(0), length - 1}, boolean);
    LanguageModelContext context;
    if (key_mask) {
        context.key_mask = given(*key_mask);
        counts = counts & given(*key_mask) & predicted(*key_mask);
    }
    constexpr Index no_label = std::numeric_limits<Index>::min();
    return linear_cross_entropy(hidden(given(batch), context), decoder_->head(),
                                where(counts, predicted(batch), tensor({no_label}, i64)), {.ignore_label = no_label});
}

Index LanguageModel::width() const { return common_config(*folder_).width; }
Index LanguageModel::vocabulary_size() const { return common_config(*folder_).vocabulary; }
Index LanguageModel::max_length() const { return common_config(*folder_).max_length; }
const std::vector<Index>& LanguageModel::end_tokens() const { return folder_->config().end_tokens; }
std::vector<std::string> LanguageModel::lora_targets() const { return decoder_->lora_targets(); }

std::string LanguageModel::label() const { return fmt::format("LanguageModel{{{}}}", folder_->config().type); }
void LanguageModel::ebb_walk(Visitor& visitor) { decoder_->tree().walk(visitor); }
void LanguageModel::ebb_outline(Outline& outline) const { outline.parts = decoder_->outline().parts; }

LanguageModel load_language_model(const std::filesystem::path& folder, const PretrainedOptions& options) {
    constexpr const char* op = "load_language_model";
    const auto source = std::make_shared<const ModelFolder>(op, folder, options);
    const auto& family = source->config().family;
    if (const auto* llama = std::get_if<LlamaConfig>(&family)) return {source, load_llama(*source, *llama)};
    if (const auto* gpt2 = std::get_if<Gpt2Config>(&family)) return {source, load_gpt2(*source, *gpt2)};
    fail("{}: {}: a {} does not predict the next token; use load_text_encoder", op, folder.string(),
         source->config().type);
}

void save_pretrained(const std::filesystem::path& folder, const LanguageModel& model) {
    model.folder_->save_like(folder, model.decoder_->saved());
}

}  // namespace ebb
