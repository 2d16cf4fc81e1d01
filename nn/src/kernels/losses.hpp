#pragma once

#include <cstdint>

#include "ebb/core/detail/kernels/dispatch.hpp"
#include "ebb/core/shape.hpp"
#include "kernels/loss_formulas.hpp"

namespace ebb::detail::loss {

/// For predictions `p` and targets `t` of `count` elements.
template <class Formula, class T>
struct TermKernels {
    /// The position of the first target that the formula does not allow, or `count`.
    Index (*first_invalid)(const T* t, Index count);

    /// The sum of the terms, which are also written to `terms` unless it is null.
    double (*evaluate)(Formula formula, const T* p, const T* t, Index count, T* terms);

    /// The derivatives in `p`, and those in `t`, times the elements of `each`, or times `all` if that is null.
    std::array<void (*)(Formula formula, const T* p, const T* t, Index count, const T* each, T all, T* derivatives), 2>
        derivatives;
};

template <class Formula>
struct FormulaKernels : TermKernels<Formula, float>, TermKernels<Formula, double> {};

/// Some rows of logits, and what the cross-entropy's forward pass keeps of them.
template <class T>
struct LabelledRows {
    Index count, classes;
    const std::int64_t* labels;
    T* exponentials;  ///< [count, classes]: exp(logit - the row's largest).
    T* others;        ///< [count]: their sums without the label's, which would round a confident row's loss away.
    T smoothing = 0;  ///< The share of each target that is spread over all classes.

    LabelledRows part(Index begin, Index end) const {
        return {end - begin, classes, labels + begin, exponentials + begin * classes, others + begin, smoothing};
    }
};

/// The most rows that one call of `forward` takes.
inline constexpr Index most_labelled_rows = 256;

template <class T>
struct CrossEntropyKernels {
    /// Writes each row's loss and returns their sum.
    double (*forward)(LabelledRows<T> rows, const T* logits, T* losses);

    /// (softmax - target) times each row's element of `each`, or times `all` if that is null.
    void (*backward)(LabelledRows<T> rows, const T* each, T all, T* derivatives);
};

}  // namespace ebb::detail::loss
