#include "ebb/prob/discrete.hpp"

#include "densities/first_order.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "models/geometry.hpp"

namespace ebb {
namespace {

using detail::Domain, detail::in, detail::out;

constexpr const char *chances = ".probability and .logits", *rates = ".rate and .log_rate";

Tensor class_weights(const char* name, Domain domain, const Argument& given) {
    if (given.shape().empty() || given.shape()[-1] == 0) {
        detail::fail("Categorical: expected {} as [..., classes], got {}", name, given.shape());
    }
    detail::require("Categorical", name, domain, given);
    return detail::widened(given);
}

Tensor log_probabilities(const detail::Chance& named) {
    detail::require_one_of("Categorical", chances, int{named.probability.has_value()} + int{named.logits.has_value()});
    if (named.logits) {
        const Tensor logits = class_weights("logits", Domain::log_weight, *named.logits);
        detail::require("Categorical", "the greatest logit", Domain::finite, max(stop_gradient(logits), -1));
        return log_softmax(logits);
    }
    const Tensor probabilities = class_weights("probability", Domain::probability, named.probability.value_or(0));
    for (const double total : sum(stop_gradient(probabilities), -1).to_vector()) {
        if (detail::is_one(total)) continue;
        throw InvalidParameter(fmt::format("Categorical: expected probabilities that sum to 1, got {}", total));
    }
    return log(probabilities);
}

bool is_class(double label, Index classes) {
    return detail::allows(Domain::count, label) && label < static_cast<double>(classes);
}

/// Throws for the first of the labels that is no class.
[[noreturn]] void bad_labels(const Tensor& labels, Index classes) {
    const std::vector<double> all = labels.to_vector();
    const auto bad = std::find_if(all.begin(), all.end(), [&](double label) { return !is_class(label, classes); });
    const std::string where =
        labels.rank() == 0 ? "" : fmt::format(" at element {} of {}", bad - all.begin(), labels.shape());
    detail::fail("Categorical: expected a class from 0 to {}, got {}{}", classes - 1, *bad, where);
}

/// For each element of `shape`, where its row of the `table` [..., classes] begins.
Tensor row_starts(const Tensor& table, const Shape& shape) {
    const Shape batch = detail::sub_shape(table.shape(), 0, table.rank() - 1);
    Tensor starts = detail::uninitialised(batch, i64);
    for (Index i = 0; i < starts.size(); ++i) out<std::int64_t>(starts)[i] = i * table.shape(-1);
    return broadcast_to(starts, detail::broadcast_shapes("Categorical", batch, shape));
}

/// Where in the `table` each of the labels is.
Tensor positions_of(const Tensor& labels, const Tensor& table) {
    Tensor positions = row_starts(table, labels.shape());
    const Tensor classes = broadcast_to(detail::constant(labels), positions.shape());
    const double* label = in<double>(classes);
    for (std::int64_t& position : positions.mutable_data<std::int64_t>()) {
        if (!is_class(*label, table.shape(-1))) bad_labels(labels, table.shape(-1));
        position += static_cast<Index>(*label++);
    }
    return positions;
}

}  // namespace

Bernoulli::Bernoulli(Argument probability) : Counts(chances, std::move(probability), {}) {}
Bernoulli::Bernoulli(detail::Chance named) : Counts(chances, std::move(named.probability), std::move(named.logits)) {}

Binomial::Binomial(Argument trials, Argument probability)
    : Binomial(std::move(trials), detail::Chance{.probability = std::move(probability)}) {}
Binomial::Binomial(Argument trials, detail::Chance named)
    : Counts(chances, std::move(named.probability), std::move(named.logits), std::move(trials)) {}

Poisson::Poisson(Argument rate) : Counts(rates, std::move(rate), {}) {}
Poisson::Poisson(detail::Intensity named) : Counts(rates, std::move(named.rate), std::move(named.log_rate)) {}

Categorical::Categorical(const Tensor& probabilities) : Categorical(detail::Chance{.probability = probabilities}) {}
Categorical::Categorical(const detail::Chance& named) : log_probabilities_(log_probabilities(named)) {}

Shape Categorical::shape() const {
    return detail::sub_shape(log_probabilities_.shape(), 0, log_probabilities_.rank() - 1);
}

Real Categorical::logpdf(const Real& x) const {
    if (log_probabilities_.rank() > 1 || !is_class(value(x), log_probabilities_.size()))
        return logpdf(full({}, value(x), f64));
    const Real term = log_probabilities_[static_cast<Index>(value(x))];
    return term == -detail::infinity ? stop_gradient(term) : term;
}

Real Categorical::logpdf(const Tensor& x) const {
    const Tensor positions = positions_of(x, log_probabilities_);
    double total = 0;
    for (const std::int64_t position : positions.data<std::int64_t>())
        total += in<double>(log_probabilities_)[position];
    detail::FirstOrder node;
    node.operand(log_probabilities_, [&] {
        Tensor counts = zeros_like(log_probabilities_);
        const std::span<double> count = counts.mutable_data<double>();
        for (const std::int64_t position : positions.data<std::int64_t>()) ++count[position];
        return counts;
    });
    return std::move(node).result("Categorical", total);
}

Tensor Categorical::pointwise_logpdf(const Tensor& x) const {
    return gather(reshape(log_probabilities_, {log_probabilities_.size()}), positions_of(x, log_probabilities_));
}

detail::Labels Categorical::sample(Rng& rng) const { return detail::Labels(sample(shape(), rng)); }

Tensor Categorical::sample(const Shape& size, Rng& rng) const {
    detail::require_broadcasts("Categorical", shape(), size);
    const Tensor cumulative = cumsum(exp(stop_gradient(log_probabilities_)), -1);
    Tensor draws = row_starts(cumulative, size);
    for (std::int64_t& draw : draws.mutable_data<std::int64_t>()) {
        const double *first = in<double>(cumulative) + draw, *last = first + cumulative.shape(-1) - 1;
        draw = std::lower_bound(first, last, laws::draw_uniform(rng) * *last) - first;
    }
    return draws;
}

}  // namespace ebb
