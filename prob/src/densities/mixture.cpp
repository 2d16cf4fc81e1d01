#include "ebb/prob/mixture.hpp"

#include "densities/classes.hpp"
#include "densities/first_order.hpp"
#include "densities/log_chances.hpp"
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

}  // namespace

Mixing::Mixing(const Chance& weights, const Shape& components, int value_rank)
    : log_weights_(log_probabilities("Mixture", weights)), axis_(-1 - value_rank), components_(components) {
    const int batch_rank = components.rank() - value_rank - 1;
    if (batch_rank < 0 || components[axis_] != log_weights_.shape(-1)) {
        fail("Mixture: expected components as [..., {}{}], one for each weight, got {}", log_weights_.shape(-1),
             value_rank == 0 ? "" : ", n", components);
    }
    shape_ = chained_axes(matched_shapes("Mixture", {batch_of(log_weights_), sub_shape(components, 0, batch_rank)}),
                          sub_shape(components, batch_rank + 1, components.rank()));
}

Tensor Mixing::mixed(const Tensor& x, Pointwise components) const {
    if (axis_ != -1) require_vectors("Mixture", "values", x.shape(), shape_[-1]);
    matched_shapes("Mixture", {x.shape(), shape_});
    // Every pair of a value and a component is meant, even if there are as many of each.
    const Tensor column = unsqueeze(widened(x), axis_);
    const Tensor terms =
        components(broadcast_to(column, broadcast_shapes("Mixture", column.shape(), components_))) + log_weights_;
    if (terms.rank() == 1) return logsumexp(terms, 0);
    // There are usually too few components to fill a SIMD vector, so the sum runs across the values.
    return reshape(logsumexp(transpose(reshape(terms, {terms.size() / terms.shape(-1), terms.shape(-1)})), 0),
                   batch_of(terms));
}

Real Mixing::logpdf(const Tensor& x, Pointwise components) const { return settled(sum(mixed(x, components))); }

Tensor Mixing::pointwise_logpdf(const Tensor& x, Pointwise components) const {
    return cast(mixed(x, components), dtype_for(x));
}

Tensor Mixing::log_tail(laws::Side side, const Tensor& x, Pointwise log_cdf, Pointwise log_ccdf) const {
    return cast(from_smaller(side, mixed(x, log_cdf), mixed(x, log_ccdf)), dtype_for(x));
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
