#include "ebb/prob/mixture.hpp"

#include "densities/classes.hpp"
#include "densities/first_order.hpp"
#include "densities/log_chances.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/prob/discrete.hpp"

namespace ebb::detail {
namespace {

/// The axes of `first`, and then those of `second`.
Shape chained_axes(const Shape& first, const Shape& second) {
    std::vector<Index> lengths(first.begin(), first.end());
    lengths.insert(lengths.end(), second.begin(), second.end());
    return lengths;
}

/// `logsumexp` over the last axis.
Tensor sum_of_components(const Tensor& terms) {
    if (terms.rank() == 1) return logsumexp(terms, 0);
    // There are usually too few components to fill a SIMD vector, so the sum runs across the values.
    return reshape(logsumexp(transpose(reshape(terms, {terms.size() / terms.shape(-1), terms.shape(-1)})), 0),
                   batch_of(terms));
}

}  // namespace

Mixing::Mixing(const Chance& weights, const Shape& components, int value_rank, bool components_have_edges)
    : log_weights_(log_probabilities("Mixture", weights)),
      at_edge_(probabilities_at_edge(weights)),
      components_have_edges_(components_have_edges),
      axis_(-1 - value_rank),
      components_(components) {
    const int batch_rank = components.rank() - value_rank - 1;
    if (batch_rank < 0 || components[axis_] != log_weights_.shape(-1)) {
        fail("Mixture: expected components as [..., {}{}], one for each weight, got {}", log_weights_.shape(-1),
             value_rank == 0 ? "" : ", n", components);
    }
    shape_ = chained_axes(matched_shapes("Mixture", {batch_of(log_weights_), sub_shape(components, 0, batch_rank)}),
                          sub_shape(components, batch_rank + 1, components.rank()));
}

/// `x` beside each component. Every such pair is meant, even if there are as many values as components.
Tensor Mixing::for_components(const Tensor& x) const {
    source_.require_current(log_weights_);
    if (axis_ != -1) require_vectors("Mixture", "values", x.shape(), shape_[-1]);
    matched_shapes("Mixture", {x.shape(), shape_});
    Tensor column = unsqueeze(widened(x), axis_);
    if (broadcasts_to(column.shape(), components_)) return column;
    return broadcast_to(column, broadcast_shapes("Mixture", column.shape(), components_));
}

/// The logarithm of the weighted sum of the terms. A weight or a term of zero has lost its derivatives in its
/// logarithm, so those products are added as they are. `vanished()` gives the terms that are zero.
Tensor Mixing::mixed(const Tensor& log_terms, FunctionRef<Tensor()> vanished) const {
    const std::span<const double> log_weights = log_weights_.data<double>();
    const bool any_weightless = std::find(log_weights.begin(), log_weights.end(), -infinity) != log_weights.end();
    // A component without weight does not count, even where its density is infinite.
    const Tensor weighted = log_terms + fixed_at_edge(log_weights_, at_edge_);
    Tensor total = sum_of_components(any_weightless ? where(log_weights_ == -infinity, -infinity, weighted) : weighted);
    const bool any_vanished = components_have_edges_ && is_tracked(log_terms) && any_true(log_terms == -infinity);
    if (!at_edge_ && !any_vanished) return total;

    const Tensor log_sum = unsqueeze(total, -1);
    Tensor shares = zeros({}, f64);
    if (at_edge_) shares = strong_product(change_at_edge(*at_edge_), exp(log_terms - log_sum));
    if (any_vanished) {
        const Tensor zero = where(log_terms == -infinity, vanished(), 0);
        const Tensor weights = at_edge_ ? *at_edge_ : exp(log_weights_);
        shares = shares + strong_product(weights * (zero - stop_gradient(zero)), exp(-log_sum));
    }
    return where(total == -infinity, -infinity, total + log1p(sum(shares, -1)));
}

Tensor Mixing::log_densities(const Tensor& x, Pointwise log_density, Pointwise cdf) const {
    const Tensor at = for_components(x), log_terms = log_density(at);
    const auto masses = [&](const Tensor& counts) { return cdf(counts) - cdf(ceil(counts) - 1); };
    // A cdf is slow, except at infinity. Where all values share their components, it is tabulated.
    return mixed(log_terms, [&] {
        const Tensor counts = constant(x);
        const bool small =
            all_true((counts >= 0) & (counts < static_cast<double>(x.size())) & (counts == floor(counts)));
        if (components_.rank() > 1 || !small) return masses(where(log_terms == -infinity, at, infinity));
        const Index rows = static_cast<Index>(value(max(counts))) + 1;
        const Tensor table = masses(broadcast_to(unsqueeze(arange(rows, f64), 1), {rows, components_[0]}));
        return gather(table, cast(counts, i64));
    });
}

Real Mixing::logpdf(const Tensor& x, Pointwise log_density, Pointwise cdf) const {
    return settled(sum(log_densities(x, log_density, cdf)));
}

Tensor Mixing::pointwise_logpdf(const Tensor& x, Pointwise log_density, Pointwise cdf) const {
    return cast(log_densities(x, log_density, cdf), dtype_for(x));
}

Tensor Mixing::log_tail(laws::Side side, const Tensor& x, Pointwise log_cdf, Pointwise log_ccdf) const {
    const Tensor at = for_components(x), below = log_cdf(at), above = log_ccdf(at);
    const Tensor all = log_total(log_weights_, at_edge_);
    const Tensor lower = mixed(below, [&] { return -expm1(above); }),
                 upper = mixed(above, [&] { return -expm1(below); });
    return cast(from_smaller(side, lower - all, upper - all), dtype_for(x));
}

Tensor Mixing::sample(const Shape& size, Rng& rng, FunctionRef<Tensor(const Shape&)> draw_components) const {
    require_broadcasts("Mixture", shape_, size);
    const int batch_rank = size.rank() + 1 + static_cast<int>(axis_);
    const Shape batch = sub_shape(size, 0, batch_rank), one = sub_shape(size, batch_rank, size.rank());
    const Tensor all = draw_components(chained_axes(batch, chained_axes({log_weights_.shape(-1)}, one)));
    Tensor labels = Categorical{{.logits = stop_gradient(log_weights_)}}.sample(batch, rng);
    while (labels.rank() < all.rank()) labels = unsqueeze(labels, -1);
    return reshape(take_along(all, broadcast_to(labels, chained_axes(batch, chained_axes({1}, one))), axis_), size);
}

Support Mixing::support(Support of_components) const {
    Argument &lower = of_components.lower, &upper = of_components.upper;
    if (lower.is_tensor()) lower = min(broadcast_to(widened(lower), components_), axis_);
    if (upper.is_tensor()) upper = max(broadcast_to(widened(upper), components_), axis_);
    return of_components;
}

}  // namespace ebb::detail
