// The forward recursion of Graves and others (2006), for the whole batch at once. It is written in ops, so the tape
// supplies the backward recursion, and derivatives of any order.

#include "ebb/nn/ctc.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "losses/labels.hpp"
#include "losses/support.hpp"

namespace ebb {
namespace detail {
namespace {

constexpr const char* ctc_name = "ctc_loss";
constexpr double log_of_zero = -std::numeric_limits<double>::infinity();

std::vector<Index> checked_lengths(const char* what, const Tensor& lengths, Index batch, Index most) {
    if (lengths.shape() != Shape{batch} || !is_integral(lengths.dtype())) {
        fail("{}: expected integer {} of shape [{}], got {} {}", ctc_name, what, batch, lengths.dtype(),
             lengths.shape());
    }
    require_classes(ctc_name, cast(lengths, i64), most + 1, what);
    return lengths.to_vector<Index>();
}

/// The states that an alignment passes through: each sequence's labels, with a blank around each. Both are
/// [batch, states].
struct AlignmentStates {
    Tensor classes;
    Tensor skips;  ///< 0 where a state may be reached from two before it, and else -infinity.
};

AlignmentStates alignment_states(const Tensor& logits, const Tensor& labels, const std::vector<Index>& lengths,
                                 Index blank) {
    const Index batch = labels.shape(0), classes = logits.shape(2);
    const Index states = 2 * (batch == 0 ? 0 : *std::max_element(lengths.begin(), lengths.end())) + 1;
    const std::vector<Index> given = labels.to_vector<Index>();
    std::vector<Index> state_classes(batch * states, blank);
    std::vector<double> skips(batch * states, log_of_zero);
    for (Index row = 0; row < batch; ++row) {
        const Index* own = given.data() + row * labels.shape(1);
        for (Index i = 0; i < lengths[row]; ++i) {
            if (own[i] < 0 || own[i] >= classes || own[i] == blank) {
                fail("{}: expected labels from 0 to {} other than the blank, {}, got {} at [{}, {}]", ctc_name,
                     classes - 1, blank, own[i], row, i);
            }
            state_classes[row * states + 2 * i + 1] = own[i];
            // Without a blank between them, two equal labels would merge.
            if (i > 0 && own[i] != own[i - 1]) skips[row * states + 2 * i + 1] = 0;
        }
    }
    return {tensor(state_classes, {batch, states}, i64), tensor(skips, {batch, states}, logits.dtype())};
}

/// The loss of each sequence.
Tensor ctc_terms(const Tensor& logits, const Tensor& labels, const Tensor& input_lengths, const Tensor& label_lengths,
                 Index blank, bool zero_infinity) {
    require_scores(ctc_name, logits);
    require_logits(ctc_name, logits);
    if (logits.rank() != 3 || labels.rank() != 2 || labels.shape(0) != logits.shape(0) ||
        !is_integral(labels.dtype())) {
        fail("{}: expected logits [batch, time, classes] and integer labels [batch, longest], got {} and {} {}",
             ctc_name, logits.shape(), labels.dtype(), labels.shape());
    }
    const Index batch = logits.shape(0), time = logits.shape(1);
    if (blank < 0 || blank >= logits.shape(2)) {
        fail("{}: expected a blank from 0 to {}, got {}", ctc_name, logits.shape(2) - 1, blank);
    }
    const std::vector<Index> steps = checked_lengths("input lengths", input_lengths, batch, time);
    const std::vector<Index> counts = checked_lengths("label lengths", label_lengths, batch, labels.shape(1));
    const auto [classes, skips] = alignment_states(logits, labels, counts, blank);
    const Index states = classes.shape(1);

    // Padding is replaced before anything is computed from it, so that not even a NaN there reaches the gradient.
    const Tensor is_real = arange(time) < tensor(steps, {batch, 1}, i64);
    const Tensor log_probabilities = log_softmax(where(unsqueeze(is_real, 2), logits, 0));
    const Tensor emitted = permute(
        take_along(log_probabilities, broadcast_to(unsqueeze(classes, 1), {batch, time, states}), 2), {1, 0, 2});

    // alpha is the log-probability of being in each state. Two states that are never reached stand before the first.
    const Tensor never = full({batch, 2}, log_of_zero, logits.dtype());
    Tensor alpha = cast(where(broadcast_to(arange(states), {batch, states}) == 0, 0, log_of_zero), logits.dtype());
    const Index shortest = batch == 0 ? time : *std::min_element(steps.begin(), steps.end());
    for (Index t = 0; t < time; ++t) {
        const Tensor before = concat({never, alpha}, 1);
        const Tensor moved = logaddexp(slice(before, 1, 1, states + 1), slice(before, 1, 0, states) + skips);
        const Tensor next = logaddexp(alpha, moved) + row(emitted, t);
        alpha = t < shortest ? next : where(slice(is_real, 1, t, t + 1), next, alpha);
    }

    // An alignment ends at the last label, or at the blank after it.
    const Tensor ends = 2 * tensor(counts, {batch, 1}, i64) + arange(2) + 1;
    const Tensor terms = -logsumexp(take_along(concat({never, alpha}, 1), ends, 1), 1);
    return zero_infinity ? where(isinf(terms), 0, terms) : terms;
}

}  // namespace
}  // namespace detail

Real ctc_loss(const Tensor& logits, const Tensor& labels, const Tensor& input_lengths, const Tensor& label_lengths,
              const CtcOptions<>& options) {
    const Tensor terms =
        detail::ctc_terms(logits, labels, input_lengths, label_lengths, options.blank, options.zero_infinity);
    if (options.reduction.kind == Reduction::sum) return sum(terms);
    return mean(terms / maximum(cast(label_lengths, terms.dtype()), 1));
}

template <class>
Tensor ctc_loss(const Tensor& logits, const Tensor& labels, const Tensor& input_lengths, const Tensor& label_lengths,
                const CtcOptions<Reduction::None>& options) {
    return detail::ctc_terms(logits, labels, input_lengths, label_lengths, options.blank, options.zero_infinity);
}
template Tensor ctc_loss<void>(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                               const CtcOptions<Reduction::None>&);

}  // namespace ebb
