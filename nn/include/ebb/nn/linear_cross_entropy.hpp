#pragma once

#include "ebb/nn/dense.hpp"
#include "ebb/nn/losses.hpp"

namespace ebb {

template <class R = Reduction>
struct LinearCrossEntropyOptions {
    R reduction{};
    std::optional<Index> ignore_label{};  ///< As for `cross_entropy`. No logits are computed for those rows.
};

/// `cross_entropy(head(x), labels)` for many classes, as in a language model's vocabulary. It holds the logits of a
/// block of classes at a time, forward and backward; only `jvp` and second derivatives hold them all.
/// `x` is [..., width], and `labels` are integers [...]. For a bare weight, pass `Dense{weight}`.
/// Throws as the layer and the loss would, and for a layer with an activation.
[[nodiscard]] Real linear_cross_entropy(const Tensor& x, const Dense& head, const Tensor& labels,
                                        const LinearCrossEntropyOptions<>& options = {});
template <class = void>
[[nodiscard]] Tensor linear_cross_entropy(const Tensor& x, const Dense& head, const Tensor& labels,
                                          const LinearCrossEntropyOptions<Reduction::None>& options);

}  // namespace ebb
