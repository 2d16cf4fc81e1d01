#include "ebb/prob/discrete.hpp"

#include "densities/classes.hpp"
#include "densities/first_order.hpp"
#include "densities/log_chances.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"

namespace ebb {
namespace {

using detail::chances, detail::in, detail::infinity, detail::is_class;

constexpr const char* rates = ".rate and .log_rate";

/// A class that is ruled out adds nothing to a sum, nor to its derivatives.
Tensor where_possible(const Tensor& log_probabilities, const Tensor& terms) {
    return where(log_probabilities == -infinity, 0, terms);
}

/// Terms p (log p + c) have the slope log p + c + 1, and so fall infinitely steeply from p = 0. `gaps` is log p + c.
Tensor with_edge_derivatives(const Tensor& terms, const Tensor& gaps, const std::optional<Tensor>& at_edge) {
    if (!at_edge) return terms;
    return terms + strong_product(detail::change_at_edge(*at_edge), where(*at_edge == 0, -infinity, gaps + 1));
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

NegativeBinomial::NegativeBinomial(detail::Overdispersion named)
    : Counts(".mean and .log_mean", std::move(named.mean), std::move(named.log_mean), std::move(named.concentration)) {}

Categorical::Categorical(const Tensor& probabilities) : Categorical(detail::Chance{.probability = probabilities}) {}
Categorical::Categorical(const detail::Chance& named)
    : log_probabilities_(detail::log_probabilities("Categorical", named)),
      at_edge_(detail::probabilities_at_edge(named)),
      dtype_(detail::dtype_of_chances(named)) {}

Shape Categorical::shape() const { return detail::batch_of(log_probabilities_); }

Real Categorical::logpdf(const Real& x) const {
    source_.require_current(log_probabilities_);
    if (log_probabilities_.rank() > 1 || !is_class(value(x), log_probabilities_.size()))
        return logpdf(full({}, value(x), f64));
    return detail::settled(log_probabilities_[static_cast<Index>(value(x))]);
}

Real Categorical::logpdf(const Tensor& x) const {
    source_.require_current(log_probabilities_);
    const Tensor positions = detail::positions_of("Categorical", x, log_probabilities_);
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
    source_.require_current(log_probabilities_);
    return gather(reshape(log_probabilities_, {log_probabilities_.size()}),
                  detail::positions_of("Categorical", x, log_probabilities_));
}

Tensor Categorical::sample(const Shape& size, Rng& rng) const {
    detail::require_broadcasts("Categorical", shape(), size);
    const Tensor cumulative = cumsum(exp(stop_gradient(log_probabilities_)), -1);
    Tensor draws = detail::row_starts("Categorical", cumulative, size);
    for (std::int64_t& draw : draws.mutable_data<std::int64_t>()) {
        const double *first = in<double>(cumulative) + draw, *last = first + cumulative.shape(-1) - 1;
        draw = std::lower_bound(first, last, laws::draw_uniform(rng) * *last) - first;
    }
    return draws;
}

Real Categorical::log_tail(laws::Side side, const Real& x) const {
    detail::require_one_tail("Categorical", shape());
    return log_tail(side, detail::constant(x))();
}

Tensor Categorical::log_tail(laws::Side side, const Tensor& x) const {
    source_.require_current(log_probabilities_);
    detail::matched_shapes("Categorical", {x.shape(), shape()});
    const Tensor at = detail::constant(x), reached = arange(log_probabilities_.shape(-1), f64) <= unsqueeze(at, -1);
    const Tensor log_total = detail::log_total(log_probabilities_, at_edge_);
    const auto log_chance = [&](const Tensor& classes) {
        if (at_edge_) return log(sum(where(classes, *at_edge_, 0), -1)) - log_total;
        return logsumexp(where(classes, log_probabilities_, -infinity), -1) - log_total;
    };
    return where(isnan(at), at, detail::from_smaller(side, log_chance(reached), log_chance(!reached)));
}

Tensor Categorical::entropy() const {
    source_.require_current(log_probabilities_);
    const Tensor log_p = detail::fixed_at_edge(log_probabilities_, at_edge_), gaps = where_possible(log_p, log_p);
    return cast(-sum(with_edge_derivatives(exp(log_p) * gaps, gaps, at_edge_), -1), dtype_);
}

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
    p.source_.require_current(p.log_probabilities_);
    const Tensor log_p = detail::fixed_at_edge(p.log_probabilities_, p.at_edge_), &log_q = q.log_probabilities_;
    q.source_.require_current(log_q);
    if (log_p.shape(-1) != log_q.shape(-1)) {
        detail::fail("kl_divergence: expected as many classes in each, got {} and {}", log_p.shape(), log_q.shape());
    }
    detail::matched_shapes("kl_divergence", {log_p.shape(), log_q.shape()});
    const Tensor gaps = where_possible(log_p, log_p - log_q), unbounded = gaps == infinity;
    const Tensor terms = where(unbounded, infinity, exp(log_p) * where(unbounded, 0, gaps));
    return cast(sum(with_edge_derivatives(terms, gaps, p.at_edge_), -1), p.dtype_ == q.dtype_ ? p.dtype_ : f64);
}

}  // namespace ebb
