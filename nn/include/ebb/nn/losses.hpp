#pragma once

// Losses take a prediction, in f32 or f64, and then a target, and are differentiable in both. They never broadcast:
// other shapes than those stated throw an error that names both. An integer or boolean target takes the prediction's
// dtype. Classes lie along the last axis, and there are at least two.
//
// Under a gradient call, a loss that takes logits throws for the result of `sigmoid` or `softmax`, and one that takes a
// logarithm for the result of `exp` or `softplus`.

#include <optional>

#include "ebb/core/tensor.hpp"

namespace ebb {

/// `Reduction::mean` and `Reduction::sum` give a `Real`, and `Reduction::none` a `Tensor` of the terms.
struct Reduction {
    enum Kind : unsigned char { mean, sum };
    struct None {};
    static constexpr None none{};

    constexpr Reduction(Kind chosen = mean) : kind(chosen) {}
    Kind kind;
};

template <class R = Reduction>
struct LossOptions {
    R reduction{};
};

template <class R = Reduction>
struct CrossEntropyOptions {
    R reduction{};
    Tensor class_weights{};      ///< [classes]. With labels, the mean divides by the sum of their weights.
    double label_smoothing = 0;  ///< In [0, 1]: the share of each target that is spread over all classes.
    /// Rows with this label have a loss and a gradient of 0, and do not count in the mean. The mean of none is 0.
    std::optional<Index> ignore_label{};
};

template <class R = Reduction>
struct BinaryCrossEntropyOptions {
    R reduction{};
    double positive_weight = 1;  ///< Scales the loss of the positive class.
};

template <class R = Reduction>
struct HuberOptions {
    R reduction{};
    double delta = 1;  ///< Where the square gives way to a line. It must be positive.
};

template <class R = Reduction>
struct FocalOptions {
    R reduction{};
    double gamma = 2;  ///< How strongly easy examples are discounted. 0 gives the cross-entropy.
};

template <class R = Reduction>
struct BinaryFocalOptions {
    R reduction{};
    double gamma = 2;
    double positive_weight = 1;
};

// The second form is a template only so that options which name no reduction choose the first.
#define EBB_LOSS(name, Options, ...)                                     \
    [[nodiscard]] Real name(__VA_ARGS__, const Options<>& options = {}); \
    template <class = void>                                              \
    [[nodiscard]] Tensor name(__VA_ARGS__, const Options<Reduction::None>& options);

/// (prediction - target)^2 for each element.
EBB_LOSS(mse, LossOptions, const Tensor& prediction, const Tensor& target)

/// |prediction - target| for each element.
EBB_LOSS(mae, LossOptions, const Tensor& prediction, const Tensor& target)

/// Half the squared error up to `delta`, and a line beyond, for each element.
EBB_LOSS(huber_loss, HuberOptions, const Tensor& prediction, const Tensor& target)

/// -log softmax(logits)[label] for each row of `logits` [..., classes]. `target` holds i64 or u8 labels [...], or
/// probabilities [..., classes]. Throws, naming it, for a label outside the classes or a row that is no distribution.
EBB_LOSS(cross_entropy, CrossEntropyOptions, const Tensor& logits, const Tensor& target)

/// The cross-entropy of sigmoid(logits) for each element. Throws for a target outside [0, 1].
EBB_LOSS(binary_cross_entropy, BinaryCrossEntropyOptions, const Tensor& logits, const Tensor& target)

/// The cross-entropy of each row times (1 - p)^gamma, where p is the probability given to its label.
EBB_LOSS(focal_loss, FocalOptions, const Tensor& logits, const Tensor& labels)

/// The same for the binary cross-entropy of each element.
EBB_LOSS(binary_focal_loss, BinaryFocalOptions, const Tensor& logits, const Tensor& target)

/// max(0, 1 - target score) for each element. Throws for a target other than -1 and 1.
EBB_LOSS(hinge_loss, LossOptions, const Tensor& scores, const Tensor& target)

/// exp(log_rate) - counts log_rate for each element: the negative Poisson log-likelihood without its constant.
/// Throws for a negative count.
EBB_LOSS(poisson_loss, LossOptions, const Tensor& log_rate, const Tensor& counts)

/// KL(target || exp(log_probabilities)) for each row: the sum over the last axis, and so the mean over the others.
/// Throws for a row of `target` that is no distribution, or log-probabilities whose probabilities sum to more than 1.
EBB_LOSS(kl_divergence, LossOptions, const Tensor& log_probabilities, const Tensor& target)

/// KL(Normal(mu, exp(log_variance / 2)) || Normal(0, 1)) for each row, likewise.
EBB_LOSS(gaussian_kl, LossOptions, const Tensor& mu, const Tensor& log_variance)

#undef EBB_LOSS

/// sum(weights * terms) / sum(weights), or 0 if all weights are 0. A `boolean` mask serves as weights. Under a `World`
/// both sums are over the whole batch. Throws unless the two have one shape, and for a negative weight.
[[nodiscard]] Real weighted_mean(const Tensor& terms, const Tensor& weights);

}  // namespace ebb
