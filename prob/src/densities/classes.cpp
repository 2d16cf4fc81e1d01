#include "densities/classes.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "models/geometry.hpp"

namespace ebb::detail {
namespace {

Tensor class_weights(const char* owner, const char* name, Domain domain, const Argument& given) {
    if (given.shape().empty() || given.shape()[-1] == 0) {
        fail("{}: expected {} as [..., classes], got {}", owner, name, given.shape());
    }
    require(owner, name, domain, given);
    return widened(given);
}

Tensor is_at_edge(const Tensor& probabilities) {
    return cast(stop_gradient(probabilities), f64) < std::numeric_limits<double>::min();
}

[[noreturn]] void bad_labels(const char* owner, const Tensor& labels, Index classes) {
    const std::vector<double> all = labels.to_vector();
    const auto bad = std::find_if(all.begin(), all.end(), [&](double label) { return !is_class(label, classes); });
    const std::string where =
        labels.rank() == 0 ? "" : fmt::format(" at element {} of {}", bad - all.begin(), labels.shape());
    fail("{}: expected a class from 0 to {}, got {}{}", owner, classes - 1, *bad, where);
}

}  // namespace

void require_vectors(const char* owner, const char* what, const Shape& shape, Index n) {
    if (shape.empty() || shape[-1] != n) fail("{}: expected {} as [..., {}], got {}", owner, what, n, shape);
}

Tensor log_probabilities(const char* owner, const Chance& named) {
    require_one_of(owner, chances, int{named.probability.has_value()} + int{named.logits.has_value()});
    if (named.logits) {
        const Tensor logits = class_weights(owner, "logits", Domain::log_weight, *named.logits);
        require(owner, "the greatest logit", Domain::finite, max(stop_gradient(logits), -1));
        return log_softmax(logits);
    }
    const Tensor probabilities =
        class_weights(owner, "probability", Domain::probability, named.probability.value_or(0));
    for (const double total : sum(stop_gradient(probabilities), -1).to_vector()) {
        if (is_one(total)) continue;
        throw InvalidParameter(fmt::format("{}: expected probabilities that sum to 1, got {}", owner, total));
    }
    return log(probabilities);
}

std::optional<Tensor> probabilities_at_edge(const Chance& named) {
    if (!named.probability) return std::nullopt;
    const Tensor& given = named.probability->tensor();
    if (!is_tracked(given) || !any_true(is_at_edge(given))) return std::nullopt;
    return cast(given, f64);
}

Tensor fixed_at_edge(const Tensor& log_probabilities, const std::optional<Tensor>& at_edge) {
    return at_edge ? where(is_at_edge(*at_edge), stop_gradient(log_probabilities), log_probabilities)
                   : log_probabilities;
}

Tensor change_at_edge(const Tensor& probabilities) {
    return where(is_at_edge(probabilities), probabilities - stop_gradient(probabilities), 0);
}

Tensor log_total(const Tensor& log_probabilities, const std::optional<Tensor>& at_edge) {
    return at_edge ? log(sum(*at_edge, -1)) : logsumexp(log_probabilities, -1);
}

DType dtype_of_chances(const Chance& named) {
    const Choice& given = named.logits ? named.logits : named.probability;
    return given && given->tensor().dtype() == f32 ? f32 : f64;
}

Tensor row_starts(const char* owner, const Tensor& table, const Shape& shape) {
    const Shape batch = batch_of(table);
    Tensor starts = uninitialised(batch, i64);
    for (Index i = 0; i < starts.size(); ++i) out<std::int64_t>(starts)[i] = i * table.shape(-1);
    return broadcast_to(starts, matched_shapes(owner, {shape, batch}));
}

Tensor positions_of(const char* owner, const Tensor& labels, const Tensor& table) {
    Tensor positions = row_starts(owner, table, labels.shape());
    const Tensor classes = broadcast_to(constant(labels), positions.shape());
    const double* label = in<double>(classes);
    for (std::int64_t& position : positions.mutable_data<std::int64_t>()) {
        if (!is_class(*label, table.shape(-1))) bad_labels(owner, labels, table.shape(-1));
        position += static_cast<Index>(*label++);
    }
    return positions;
}

}  // namespace ebb::detail
