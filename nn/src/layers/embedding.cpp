#include "ebb/nn/embedding.hpp"

#include "ebb/core/create.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

Embedding::Embedding(AnyInteger count, AnyInteger width, const EmbeddingOptions& options)
    : Embedding(
          initial_weight("Embedding",
                         {positive("Embedding", "count", count.value), positive("Embedding", "width", width.value)},
                         options.dtype, options.init, options.rng),
          options) {
    if (padding_index_) weight.scatter(tensor({*padding_index_}, i64), zeros({}, options.dtype));
}

Embedding::Embedding(const GivenParam& table, const EmbeddingOptions& options)
    : weight(table), padding_index_(options.padding_index), sparse_(options.sparse) {
    prepare();
}

void Embedding::prepare() const {
    if (weight.rank() != 2 || weight.size() == 0) {
        layer_failed("Embedding", identity(weight),
                     fmt::format("expected a weight of shape [count, width] with elements, got {}", weight.shape()));
    }
    if (padding_index_ && (*padding_index_ < 0 || *padding_index_ >= weight.shape(0))) {
        layer_failed(
            label(), identity(weight),
            fmt::format("expected a padding_index from 0 to {}, got {}", weight.shape(0) - 1, *padding_index_));
    }
    // It is written only once, so that threads serving one model write to no shared line.
    if (std::atomic<bool>& marked = cell_of(weight).sparse; sparse_ && !marked) marked = true;
}

Tensor Embedding::operator()(const Tensor& indices) const {
    prepare();  // The weight may have been replaced.
    try {
        return computable(look_up(*Reading(weight), indices, padding_index_.value_or(-1), cell_of(weight).sparse));
    } catch (const OutOfMemory&) {
        throw;
    } catch (const Error& error) {
        layer_failed(label(), identity(weight), error.what());
    }
}

std::string Embedding::label() const {
    if (weight.rank() != 2) return "Embedding";
    return fmt::format("Embedding{{{}, {}{}{}{}}}", weight.shape(0), weight.shape(1),
                       padding_index_ ? fmt::format(", padding index {}", *padding_index_) : "",
                       sparse_ ? ", sparse" : "", label_options(nullptr, true, weight.dtype()));
}

}  // namespace ebb
