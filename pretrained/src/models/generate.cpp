#include "ebb/pretrained/generate.hpp"

#include <algorithm>

#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/core/sorting.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr const char* generate_op = "generate";

void require_eval_mode(const LanguageModel& model) {
    struct Modes final : Visitor {
        void mode(Mode& mode) override { training |= mode.training(); }
        bool training = false;
    } modes;
    TreeRef(model).walk(modes);
    if (modes.training) fail("{}: the model is in train mode, so its dropout is on; call eval_mode first", generate_op);
}

void require_generation(const LanguageModel& model, const Tensor& prompt, const GenerateOptions& options) {
    if (prompt.rank() < 1 || prompt.rank() > 2 || prompt.size() != prompt.shape(-1) || prompt.size() == 0) {
        fail("{}: expected one prompt with a token at least, of shape [length] or [1, length], got {}", generate_op,
             prompt.shape());
    }
    require_at_least(generate_op, "max_tokens", options.max_tokens, 0);
    // The last token is never given to the model.
    if (options.max_tokens - 1 > model.max_length() - prompt.size()) {
        fail(
            "{}: the model has {} positions, too few for a prompt of {} tokens and {} more; lower .max_tokens, or "
            "shorten the prompt",
            generate_op, model.max_length(), prompt.size(), options.max_tokens);
    }
    if (options.temperature) require_not_negative(generate_op, "temperature", *options.temperature);
    if (options.top_k) require_at_least(generate_op, "top_k", *options.top_k, 1);
    if (options.top_p && !(*options.top_p > 0 && *options.top_p <= 1))
        fail("{}: expected top_p in (0, 1], got {}", generate_op, *options.top_p);
    require_eval_mode(model);
}

/// How many of the first `logits`, which are in descending order, have a probability of `share` together.
Index nucleus_size(const Tensor& logits, double share) {
    const Tensor totals = cumsum(softmax(logits), 0);
    const std::span<const double> all = totals.data<double>();
    return std::lower_bound(all.begin(), all.end() - 1, share) - all.begin() + 1;
}

Index choose_token(const Tensor& logits, const GenerateOptions& options) {
    // A NaN counts as the largest.
    const Index likeliest = argmax(logits);
    const double largest = value(logits(likeliest));
    if (!std::isfinite(largest)) fail("{}: the model gave a logit of {}", generate_op, largest);
    if (options.temperature ? *options.temperature == 0 : !options.top_k && !options.top_p) return likeliest;

    Rng& rng = options.rng != nullptr ? *options.rng : default_rng();
    const Tensor scaled = (cast(logits, f64) - largest) / options.temperature.value_or(1);
    if (!options.top_k && !options.top_p) return static_cast<Index>(value(sample_classes(scaled, rng)));
    const Tensor order = topk(logits, std::min(options.top_k.value_or(logits.size()), logits.size())).indices;
    Tensor kept = gather(scaled, order);
    if (options.top_p) kept = slice(kept, 0, 0, nucleus_size(kept, *options.top_p));
    return static_cast<Index>(value(gather(order, sample_classes(kept, rng))));
}

}  // namespace

Tensor generate(const LanguageModel& model, const Tensor& prompt, const GenerateOptions& options) {
    require_generation(model, prompt, options);
    const std::vector<Index>& ends = options.end_tokens ? *options.end_tokens : model.end_tokens();
    LanguageModelCache cache;
    std::vector<Index> tokens;
    Tensor unseen = reshape(prompt, {prompt.size()});
    while (std::ssize(tokens) < options.max_tokens) {
        const Index token = choose_token(stop_gradient(model.next_logits(unseen, {.cache = &cache})), options);
        if (std::find(ends.begin(), ends.end(), token) != ends.end()) break;
        tokens.push_back(token);
        if (options.on_token.goes_on && !options.on_token.goes_on(token)) break;
        unseen = tensor({token}, i64);
    }
    return tensor(tokens, i64);
}

}  // namespace ebb
