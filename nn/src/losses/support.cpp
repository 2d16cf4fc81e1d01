#include "losses/support.hpp"

#include "ebb/core/detail/base/shared_batch.hpp"
#include "ebb/core/detail/ops/producer.hpp"
#include "ebb/core/math.hpp"

namespace ebb {
namespace detail {
namespace {

/// How far from 1 probabilities may sum: enough for a few that were rounded to three decimals.
constexpr double probability_slack = 2e-3;

/// The position of the first element of `x` that `is_bad`, and the element.
std::optional<std::pair<Index, double>> first_offender(const Tensor& x, auto is_bad) {
    return with_float_type(x.dtype(), [&]<class T>(T) -> std::optional<std::pair<Index, double>> {
        const T *begin = in<T>(x), *end = begin + x.size(), *found = std::find_if(begin, end, is_bad);
        if (found == end) return std::nullopt;
        return std::pair<Index, double>{found - begin, *found};
    });
}

void require_none_negative(const char* op, const char* what, const Tensor& x) {
    if (const auto bad = first_offender(x, [](auto element) { return element < 0; })) {
        fail("{}: expected {} of at least 0, got {:.6g} at position {}", op, what, bad->second, bad->first);
    }
}

}  // namespace

void require_logits(const char* loss, const Tensor& logits) {
    if (const char* op = producer_among(logits, {"sigmoid", "softmax"})) {
        fail("{0}: expected logits, got the result of {1}; the loss makes the probabilities, so leave the {1} out",
             loss, op);
    }
}

void require_logarithm(const char* loss, const char* what, const Tensor& logarithm) {
    if (const char* op = producer_among(logarithm, {"exp", "softplus"})) {
        fail("{0}: expected {1}, got the result of {2}; leave the {2} out, or take the log", loss, what, op);
    }
}

void require_distributions(const char* loss, const Tensor& target) {
    require_none_negative(loss, "target probabilities", target);
    const auto is_off = [](double total) { return std::abs(total - 1) > probability_slack; };
    if (const auto bad = first_offender(sum(stop_gradient(target), -1), is_off)) {
        fail(
            "{}: expected target probabilities that sum to 1 along the last axis of {}, got {:.6g} in row {}; move the "
            "classes last, or use binary_cross_entropy if a sample may have several",
            loss, target.shape(), bad->second, bad->first);
    }
}

void require_log_probabilities(const char* loss, const Tensor& x) {
    const auto is_over = [](double log_total) { return log_total > probability_slack; };
    if (const auto bad = first_offender(logsumexp(stop_gradient(x), -1), is_over)) {
        fail(
            "{}: expected log-probabilities along the last axis of {}, but their exponentials sum to {:.6g} in row {}; "
            "pass log_softmax(logits)",
            loss, x.shape(), std::exp(bad->second), bad->first);
    }
}

Real mean_by_weight(const Tensor& terms, const Real& weight) {
    const Real total = sum(terms);
    const Index length = terms.rank() != 0 ? terms.shape(0) : 1;
    const WeightedSum own{value(total), value(weight)};
    const WeightedSum all =
        thread_context.shared_batch != nullptr ? thread_context.shared_batch->total(own, length) : own;
    // With nothing to average the result stays on the tape, so that the parameters get zeros and count as used.
    if (all.sum == 0 && all.weight == 0) return total;
    if (thread_context.shared_batch == nullptr) return total / weight;

    // The value is the whole batch's. The derivative is this rank's part of the whole batch's, divided by the share
    // that the `World` will multiply it by.
    const double whole = all.sum / all.weight;
    return whole +
           ((total - own.sum) - whole * (weight - own.weight)) / (all.weight * thread_context.shared_batch->share());
}

}  // namespace detail

Real weighted_mean(const Tensor& terms, const Tensor& weights) {
    constexpr const char* name = "weighted_mean";
    const Tensor matching = detail::matching_target(name, terms, weights);
    detail::require_none_negative(name, "weights", matching);
    return detail::mean_by_weight(strong_product(matching, terms), sum(matching));
}

}  // namespace ebb
