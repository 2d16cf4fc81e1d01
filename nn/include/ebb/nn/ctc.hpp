#pragma once

#include "ebb/nn/losses.hpp"

namespace ebb {

template <class R = Reduction>
struct CtcOptions {
    R reduction{};
    Index blank = 0;             ///< The class that stands for no label.
    bool zero_infinity = false;  ///< A sequence that is too short for its labels costs 0, and not infinity.
};

/// Connectionist temporal classification: for each sequence, -log of the probability of all the alignments of its
/// labels with its time steps. `logits` is [batch, time, classes], and may also be log-probabilities. `labels` is
/// integer [batch, longest], and the two lengths are integer [batch]. What lies past a length is padding, and may be
/// anything. As in PyTorch, the mean first divides each sequence's loss by its number of labels.
/// Throws for other shapes, a length out of range, and a label that is the blank or no class.
[[nodiscard]] Real ctc_loss(const Tensor& logits, const Tensor& labels, const Tensor& input_lengths,
                            const Tensor& label_lengths, const CtcOptions<>& options = {});
template <class = void>
[[nodiscard]] Tensor ctc_loss(const Tensor& logits, const Tensor& labels, const Tensor& input_lengths,
                              const Tensor& label_lengths, const CtcOptions<Reduction::None>& options);

}  // namespace ebb
