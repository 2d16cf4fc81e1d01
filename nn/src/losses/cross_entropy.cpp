#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "kernels/losses.hpp"
#include "losses/labels.hpp"
#include "losses/support.hpp"

namespace ebb {
namespace detail {
namespace {

using loss::CrossEntropyKernels, loss::LabelledRows;

constexpr double nanoseconds_a_logit = 0.4;

/// `on` at each row's label and `off` elsewhere, in the shape and dtype of `logits`.
Tensor spread_labels(const Tensor& logits, const Tensor& labels, double on, double off) {
    Tensor spread = uninitialised(logits.shape(), logits.dtype());
    with_float_type(logits.dtype(), [&]<class T>(T) {
        T* to = out<T>(spread);
        const auto* label = in<std::int64_t>(labels);
        std::fill_n(to, spread.size(), static_cast<T>(off));
        for (Index i = 0; i < labels.size(); ++i) to[i * logits.shape(-1) + label[i]] = static_cast<T>(on);
    });
    return spread;
}

/// The cross-entropy of logits against checked labels: each row's as a `Tensor`, or their sum times `factor`.
template <class Result>
struct CrossEntropy {
    const char* name;
    double factor, smoothing;
    Tensor logits = {}, labels = {}, kept = {};

    void list(Attributes& attributes) const {
        attributes.add_number("factor", factor).add_number("label_smoothing", smoothing);
    }

    Result result(const Tensor& given, const Tensor& classes) {
        logits = given;
        labels = classes;
        kept = uninitialised({logits.size() + labels.size()}, logits.dtype());
        Tensor losses = uninitialised_like(labels, logits.dtype());
        [[maybe_unused]] const double total = with_float_type(logits.dtype(), [&]<class T>(T) {
            const LabelledRows<T> all = rows<T>();
            const T* from = in<T>(logits);
            T* to = out<T>(losses);
            const Index block = std::clamp<Index>(4096 / all.classes, 1, loss::most_labelled_rows);
            return sum_of_blocks(all.count, block, row_nanoseconds(), [&](Index begin, Index end) {
                return tuned<CrossEntropyKernels<T>>().forward(all.part(begin, end), from + begin * all.classes,
                                                               to + begin);
            });
        });
        if constexpr (std::is_same_v<Result, Real>) {
            return factor * total;
        } else {
            return losses;
        }
    }

    void backward(Backward& back, const Real& dy) const {
        back.add(0, scaled_derivatives(nullptr, value(dy * factor)));
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, scaled_derivatives(&dy, 0)); }
    void backward_in_ops(Backward& back, const Real& dy) const {
        back.add(0, strong_product(dy * factor, derivatives()));
    }
    void backward_in_ops(Backward& back, const Tensor& dy) const {
        back.add(0, strong_product(unsqueeze(dy, dy.rank()), derivatives()));
    }

    template <class T>
    LabelledRows<T> rows() const {
        T* exponentials = const_cast<T*>(in<T>(kept));
        return {labels.size(),
                logits.shape(-1),
                in<std::int64_t>(labels),
                exponentials,
                exponentials + logits.size(),
                static_cast<T>(smoothing)};
    }
    double row_nanoseconds() const { return nanoseconds_a_logit * static_cast<double>(logits.shape(-1)); }

    /// The label's derivative is minus the others' sum: softmax less 1 would lose it where the row is confident.
    Tensor derivatives() const {
        const Tensor others = softmax(logits) * spread_labels(logits, labels, 0, 1);
        const Tensor plain = others - spread_labels(logits, labels, 1, 0) * sum(others, -1, {.keep_dims = true});
        const double share = smoothing / static_cast<double>(logits.shape(-1));
        return smoothing == 0 ? plain : plain + spread_labels(logits, labels, smoothing - share, -share);
    }

    Tensor scaled_derivatives(const Tensor* each, double all) const {
        Tensor dx = uninitialised_like(logits, logits.dtype());
        with_float_type(logits.dtype(), [&]<class T>(T) {
            const LabelledRows<T> whole = rows<T>();
            const T* dy = each != nullptr ? in<T>(*each) : nullptr;
            T* to = out<T>(dx);
            parallel_for(whole.count, row_nanoseconds() / 4, [&](Index begin, Index end) {
                tuned<CrossEntropyKernels<T>>().backward(whole.part(begin, end), dy != nullptr ? dy + begin : nullptr,
                                                         static_cast<T>(all), to + begin * whole.classes);
            });
        });
        return dx;
    }
};

Real against_labels(const char* name, const Tensor& logits, const Tensor& labels, Reduction how, double smoothing = 0) {
    return apply(CrossEntropy<Real>{name, factor_of(how, labels.size()), smoothing}, logits,
                 checked_labels(name, logits, labels));
}

Tensor against_labels(const char* name, const Tensor& logits, const Tensor& labels, Reduction::None,
                      double smoothing = 0) {
    return apply(CrossEntropy<Tensor>{name, 1, smoothing}, logits, checked_labels(name, logits, labels));
}

Tensor checked_weights(const Tensor& logits, const Tensor& weights) {
    if (weights.shape() != Shape{logits.shape(-1)}) {
        fail("cross_entropy: expected class weights of shape [{}] for logits of shape {}, got {}", logits.shape(-1),
             logits.shape(), weights.shape());
    }
    require_not_negative("cross_entropy", "class weight", value(min(weights)));
    return cast(weights, logits.dtype());
}

/// The loss of each row, from a whole row of targets. `target` holds probabilities if it is `soft`, and else labels.
template <class R>
Tensor general_losses(const Tensor& logits, const Tensor& target, bool soft, const CrossEntropyOptions<R>& options) {
    constexpr const char* name = "cross_entropy";
    const double smoothing = options.label_smoothing;
    require_scores(name, logits);
    const double share = smoothing / static_cast<double>(logits.shape(-1));
    Tensor mass = soft ? matching_target(name, logits, target)
                       : spread_labels(logits, checked_labels(name, logits, target), 1 - smoothing + share, share);
    if (soft) require_distributions(name, mass);
    if (soft && smoothing != 0) mass = mass * (1 - smoothing) + share;
    if (options.class_weights.size() != 0) mass *= checked_weights(logits, options.class_weights);
    return -sum(strong_product(mass, log_softmax(logits)), -1);
}

/// The weight of each label's class.
Tensor weights_of(const Tensor& logits, const Tensor& labels, const Tensor& class_weights) {
    return gather(checked_weights(logits, class_weights), cast(labels, i64));
}

/// The loss of each row against its label.
template <class R>
Tensor labelled_losses(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions<R>& options) {
    const bool weighted = options.class_weights.size() != 0;
    if (weighted && options.label_smoothing != 0) return general_losses(logits, labels, false, options);
    const Tensor losses = against_labels("cross_entropy", logits, labels, Reduction::none, options.label_smoothing);
    return weighted ? strong_product(weights_of(logits, labels, options.class_weights), losses) : losses;
}

template <class R>
auto ignoring_rows(const Tensor& logits, const Tensor& target, const CrossEntropyOptions<R>& options) {
    constexpr const char* name = "cross_entropy";
    const Tensor given = labels_for(name, logits, target);
    // An ignored row is worked out for class 0, and then masked.
    const Tensor counts = given != tensor({*options.ignore_label}, Shape{}, i64), labels = where(counts, given, 0);
    const bool weighted = options.class_weights.size() != 0;
    // The kernel passes over what a masked row holds, but the general ops would pass its NaNs on.
    const Tensor read = weighted && options.label_smoothing != 0 ? where(unsqueeze(counts, -1), logits, 0) : logits;
    Tensor losses = where(counts, labelled_losses(read, labels, options), 0);
    if constexpr (keeps_terms<R>) {
        return losses;
    } else {
        if (options.reduction.kind == Reduction::sum) return sum(losses);
        return mean_by_weight(losses,
                              sum(weighted ? weights_of(logits, labels, options.class_weights) * counts : counts));
    }
}

template <class R>
auto cross_entropy_of(const Tensor& logits, const Tensor& target, const CrossEntropyOptions<R>& options) {
    require_logits("cross_entropy", logits);
    const double smoothing = options.label_smoothing;
    if (!(smoothing >= 0 && smoothing <= 1))
        fail("cross_entropy: expected label_smoothing in [0, 1], got {}", smoothing);
    if (options.ignore_label) return ignoring_rows(logits, target, options);
    const bool soft = !is_integral(target.dtype()) && target.rank() == logits.rank();
    const bool weighted = options.class_weights.size() != 0;
    if (!soft && !weighted) return against_labels("cross_entropy", logits, target, options.reduction, smoothing);
    const Tensor losses =
        soft ? general_losses(logits, target, true, options) : labelled_losses(logits, target, options);
    if constexpr (!keeps_terms<R>) {
        if (weighted && !soft && options.reduction.kind == Reduction::mean)
            return mean_by_weight(losses, sum(weights_of(logits, target, options.class_weights)));
    }
    return reduced(losses, options.reduction);
}

auto focal_loss_of(const Tensor& logits, const Tensor& labels, const auto& options) {
    require_not_negative("focal_loss", "gamma", options.gamma);
    require_logits("focal_loss", logits);
    const Tensor losses = against_labels("focal_loss", logits, labels, Reduction::none);
    return reduced(pow(-expm1(-losses), options.gamma) * losses, options.reduction);
}

}  // namespace
}  // namespace detail

EBB_DEFINE_LOSS(cross_entropy, CrossEntropyOptions)
EBB_DEFINE_LOSS(focal_loss, FocalOptions)

}  // namespace ebb
