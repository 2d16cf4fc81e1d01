#pragma once

// What the losses' sources share.

#include <algorithm>

#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/tensor/pool.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/nn/losses.hpp"

/// Defines both public forms of a loss from one template, `detail::name##_of(a, b, options)`.
#define EBB_DEFINE_LOSS(name, Options)                                                                                 \
    Real name(const Tensor& a, const Tensor& b, const Options<>& options) { return detail::name##_of(a, b, options); } \
    template <class>                                                                                                   \
    Tensor name(const Tensor& a, const Tensor& b, const Options<Reduction::None>& options) {                           \
        return detail::name##_of(a, b, options);                                                                       \
    }                                                                                                                  \
    template Tensor name<void>(const Tensor&, const Tensor&, const Options<Reduction::None>&);

namespace ebb::detail {

template <class R>
inline constexpr bool keeps_terms = std::is_same_v<R, Reduction::None>;

/// What the sum of `count` terms is multiplied by.
inline double factor_of(Reduction reduction, Index count) {
    return reduction.kind == Reduction::mean ? 1 / static_cast<double>(count) : 1;
}

inline Real reduced(const Tensor& terms, Reduction reduction) {
    return reduction.kind == Reduction::mean ? mean(terms) : sum(terms);
}
inline Tensor reduced(const Tensor& terms, Reduction::None) { return terms; }

/// `target` in the dtype of `prediction`. Throws unless they have one shape, and do not mix f32 with f64.
inline Tensor matching_target(const char* loss, const Tensor& prediction, const Tensor& target) {
    require_floating(loss, prediction);
    if (prediction.shape() != target.shape()) {
        fail("{}: expected arguments of one shape, since losses never broadcast, got {} and {}", loss,
             prediction.shape(), target.shape());
    }
    if (!is_floating(target.dtype())) return cast(target, prediction.dtype());
    require_same_dtype(loss, prediction, target);
    return target;
}

/// Throws if the tape shows that `logits` are probabilities.
void require_logits(const char* loss, const Tensor& logits);

/// Throws if the tape shows that `logarithm`, the argument called `what`, has been made positive.
void require_logarithm(const char* loss, const char* what, const Tensor& logarithm);

/// Throws unless each row of the last axis of `target`, in f32 or f64, is a distribution. A NaN passes.
void require_distributions(const char* loss, const Tensor& target);

/// Throws if the exponentials of a row sum to more than 1. Less is allowed, as for the likeliest classes alone.
void require_log_probabilities(const char* loss, const Tensor& x);

/// sum(terms) / weight, or 0 if both are. Under a `World` it is the mean of the whole batch.
Real mean_by_weight(const Tensor& terms, const Real& weight);

/// The sum of `body(begin, end)` over [0, count) cut into blocks. It does not depend on the thread count.
template <class Body>
double sum_of_blocks(Index count, Index block, double nanoseconds_each, const Body& body) {
    if (count <= block) return body(Index{0}, count);
    const Index blocks = (count + block - 1) / block;
    const Scratch<double> sums(blocks);
    parallel_for(blocks, static_cast<double>(block) * nanoseconds_each, [&](Index first, Index last) {
        for (Index i = first; i < last; ++i) sums[i] = body(i * block, std::min(count, (i + 1) * block));
    });
    double total = 0;
    for (Index i = 0; i < blocks; ++i) total += sums[i];
    return total;
}

}  // namespace ebb::detail
