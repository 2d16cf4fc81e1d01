#pragma once

// These take a gradient tree or a `Grads`, and count a tied cell once.

#include "ebb/core/params.hpp"

namespace ebb {

namespace detail {
double tree_norm(TreeRef gradients);
double clip_tree_norm(TreeRef gradients, double max_norm);
void clip_tree_values(TreeRef gradients, double limit);
/// total = keep total + share gradients.
void mix_gradients(TreeRef total, double keep, TreeRef gradients, double share);
void scale_gradients(TreeRef gradients, double factor);
void require_weight(double weight);
}  // namespace detail

/// The Euclidean norm of all the gradients together.
template <detail::Tree T>
double gradient_norm(const T& gradients) {
    return detail::tree_norm(gradients);
}

/// Scales the gradients in place, so that their norm is at most `max_norm`. Returns the norm that they had.
/// If that is not finite they stay as they are, for the caller to skip the step or stop.
template <detail::Tree T>
double clip_by_norm(const T& gradients, double max_norm) {
    return detail::clip_tree_norm(gradients, max_norm);
}

/// Holds each element within [-limit, limit], in place. A NaN stays.
template <detail::Tree T>
void clip_by_value(const T& gradients, double limit) {
    detail::clip_tree_values(gradients, limit);
}

/// The weighted mean of the gradients of several small batches, which is that of one large batch.
/// `Gradients` is the model's type, or `Grads`.
template <detail::Tree Gradients>
class Accumulator {
public:
    Accumulator() = default;
    Accumulator(Accumulator&&) noexcept = default;
    Accumulator& operator=(Accumulator&&) noexcept = default;

    /// `weight` is the batch's number of samples. Throws unless it is above 0, and the gradients match those so far.
    void add(const Gradients& gradients, double weight = 1) {
        detail::require_weight(weight);
        if (total_) {
            const double unit = weight_ + weight <= unit_ ? unit_ : 2 * (weight_ + weight);
            detail::mix_gradients(*total_, unit_ / unit, gradients, weight / unit);
            unit_ = unit;
            weight_ += weight;
        } else {
            total_ = map_params([](const Tensor& g) { return g; }, gradients);
            weight_ = unit_ = weight;
        }
    }

    bool empty() const { return !total_; }

    /// Hands over the mean and starts again. A parameter is unused if no batch used it. Throws if nothing was added.
    Gradients take() {
        if (!total_) detail::fail("Accumulator::take: no gradients have been added");
        detail::scale_gradients(*total_, unit_ / weight_);
        Gradients mean = std::move(*total_);
        total_.reset();
        return mean;
    }

private:
    /// The weighted sum over `unit_`, which is at least the sum of the weights so that it cannot overflow. The unit
    /// doubles now and then: a running mean would rescale every row at every batch, however few the batch has.
    std::optional<Gradients> total_;
    double weight_ = 0, unit_ = 0;
};

}  // namespace ebb
