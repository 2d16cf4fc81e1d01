#pragma once

#include "ebb/core/detail/base/function_ref.hpp"
#include "ebb/core/tensor.hpp"

namespace ebb {
namespace detail {

/// `add_terms(begin, end)` is the sum of some of the terms.
Real sum_in_chunks(Index count, FunctionRef<Real(Index, Index)> add_terms);

}  // namespace detail

/// term(0) + ... + term(count - 1), on all threads. A term is a `Real` or a number, and may use any tracked values
/// and `Param`s that it captures. Each thread records a chunk of the terms at a time and differentiates it at once, so
/// the tape never holds them all. Neither the sum nor its gradient depends on the number of threads, even if the terms
/// draw from `default_rng()`.
///
/// Terms run at once, so they must not write to anything that they share. If one throws, the exception of the first
/// such term reaches the caller. Under a nested gradient or a checkpoint, the terms run in order on this thread.
/// Throws for a negative count.
template <class Term>
Real parallel_sum(Index count, const Term& term) {
    return detail::sum_in_chunks(count, [&](Index begin, Index end) {
        Real total = 0;
        for (Index i = begin; i < end; ++i) total += term(i);
        // Rebuilt, since a total that is returned as it is would be kept in the caller's memory all along.
        return detail::linked(detail::primal(total), detail::link_of(total));
    });
}

}  // namespace ebb
