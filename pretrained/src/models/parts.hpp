#pragma once

// What the families share.

#include "ebb/core/math.hpp"
#include "ebb/nn/attention.hpp"
#include "ebb/nn/dense.hpp"
#include "ebb/nn/dropout.hpp"
#include "ebb/nn/embedding.hpp"
#include "ebb/nn/normalisation.hpp"
#include "models/folder.hpp"

/// `EBB_FIELDS` for a flat struct whose members have longer paths in transformers. `paths` lists those, in order.
#define EBB_FIELDS_AS(paths, ...)                         \
    auto ebb_fields() { return ::std::tie(__VA_ARGS__); } \
    static constexpr const char* ebb_field_names() { return paths; }

namespace ebb::detail {

/// The rate to give `attention`, which drops weights whatever the mode.
inline double rate_now(const Dropout& dropout) { return dropout.mode.training() ? dropout.rate : 0; }

/// Given the padding index at once, an `Embedding` would draw its weights to clear that row.
inline Embedding token_embedding(const TransformerConfig& config) {
    return Embedding{Embedding{config.vocabulary, config.width}.weight, {.padding_index = config.padding_token}};
}

/// `ids` as [batch, length]. Throws, naming `model`, unless they are integers with one axis or two, and a length from 1
/// to what `earlier` positions leave of `max_length`.
inline Tensor ids_as_batch(const char* model, const Tensor& ids, Index earlier, Index max_length) {
    if ((ids.dtype() != i64 && ids.dtype() != u8) || ids.rank() < 1 || ids.rank() > 2 || ids.shape(-1) == 0) {
        fail("{}: expected integer ids of shape [batch, length] or [length], with a token at least, got {} {}", model,
             ids.dtype(), ids.shape());
    }
    if (ids.shape(-1) > max_length - earlier) {
        fail("{}: expected {} positions at most, got {}; shorten the text, as .max_length does in the tokenizer", model,
             max_length, earlier + ids.shape(-1));
    }
    return ids.rank() == 1 ? unsqueeze(ids, 0) : ids;
}

/// The same for an option that goes with `ids`, and with the positions before them.
inline std::optional<Tensor> option_as_batch(const char* model, const char* name, const std::optional<Tensor>& option,
                                             DType dtype, const Tensor& ids, Index earlier = 0) {
    if (!option) return std::nullopt;
    Shape expected = ids.shape();
    expected[-1] += earlier;
    if (option->dtype() != dtype || option->shape() != expected) {
        fail("{}: expected a {} of {} {}, got {} {}", model, name, dtype, expected, option->dtype(), option->shape());
    }
    return ids.rank() == 1 ? unsqueeze(*option, 0) : *option;
}

}  // namespace ebb::detail
