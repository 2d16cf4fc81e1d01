#include "ebb/nn/embedding.hpp"

#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

void require_table(const Param& weight) {
    if (weight.rank() != 2 || weight.size() == 0) {
        layer_failed("Embedding", identity(weight),
                     fmt::format("expected a weight of shape [count, width] with elements, got {}", weight.shape()));
    }
}

}  // namespace

Embedding::Embedding(AnyInteger count, AnyInteger width, const EmbeddingOptions& options)
    : weight(initial_weight("Embedding",
                            {positive("Embedding", "count", count.value), positive("Embedding", "width", width.value)},
                            options.dtype, options.init, options.rng)) {}

Embedding::Embedding(const GivenParam& table) : weight(table) { require_table(weight); }

Tensor Embedding::operator()(const Tensor& indices) const {
    require_table(weight);
    try {
        return gather(*Reading(weight), indices);
    } catch (const OutOfMemory&) {
        throw;
    } catch (const Error& error) {
        layer_failed(label(), identity(weight), error.what());
    }
}

std::string Embedding::label() const {
    if (weight.rank() != 2) return "Embedding";
    return fmt::format("Embedding{{{}, {}{}}}", weight.shape(0), weight.shape(1),
                       label_options(nullptr, true, weight.dtype()));
}

}  // namespace ebb
