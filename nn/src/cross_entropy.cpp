#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "kernels/losses.hpp"
#include "labels.hpp"
#include "loss_support.hpp"

namespace ebb {
namespace detail {
namespace {

using loss::CrossEntropyKernels, loss::LabelledRows;

constexpr double nanoseconds_each = 0.4;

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

/// The cross-entropy against checked labels, as one op.
class FusedCrossEntropy {
public:
    FusedCrossEntropy(const Tensor& logits, Tensor labels)
        : logits_(logits),
          labels_(std::move(labels)),
          kept_(uninitialised({logits.size() + labels_.size()}, logits.dtype())) {}

    /// Fills `losses`, shaped like the labels, and returns their sum.
    double forward(Tensor& losses) const {
        return with_float_type(logits_.dtype(), [&]<class T>(T) {
            const LabelledRows<T> all = rows<T>();
            const T* logits = in<T>(logits_);
            T* to = out<T>(losses);
            const Index block = std::clamp<Index>(4096 / all.classes, 1, loss::most_labelled_rows);
            return sum_of_blocks(all.count, block, row_nanoseconds(), [&](Index begin, Index end) {
                return tuned<CrossEntropyKernels<T>>().forward(all.part(begin, end), logits + begin * all.classes,
                                                               to + begin);
            });
        });
    }

    Tensor backward(const Real& dy) const {
        return Backward::recording() ? strong_product(dy, slopes()) : scaled_slopes(nullptr, value(dy));
    }
    Tensor backward(const Tensor& dy) const {
        return Backward::recording() ? strong_product(unsqueeze(dy, dy.rank()), slopes()) : scaled_slopes(&dy, 0);
    }

private:
    template <class T>
    LabelledRows<T> rows() const {
        T* kept = const_cast<T*>(in<T>(kept_));
        return {labels_.size(), logits_.shape(-1), in<std::int64_t>(labels_), kept, kept + logits_.size()};
    }
    double row_nanoseconds() const { return nanoseconds_each * static_cast<double>(logits_.shape(-1)); }

    Tensor slopes() const { return softmax(logits_) - spread_labels(logits_, labels_, 1, 0); }

    Tensor scaled_slopes(const Tensor* each, double factor) const {
        Tensor result = uninitialised(logits_.shape(), logits_.dtype());
        with_float_type(logits_.dtype(), [&]<class T>(T) {
            const LabelledRows<T> all = rows<T>();
            const T* dy = each != nullptr ? in<T>(*each) : nullptr;
            T* to = out<T>(result);
            parallel_for(all.count, row_nanoseconds() / 4, [&](Index begin, Index end) {
                tuned<CrossEntropyKernels<T>>().backward(all.part(begin, end), dy != nullptr ? dy + begin : nullptr,
                                                         static_cast<T>(factor), to + begin * all.classes);
            });
        });
        return result;
    }

    Tensor logits_, labels_, kept_;
};

template <class R>
auto against_labels(const char* name, const Tensor& logits, const Tensor& labels, R how) {
    FusedCrossEntropy op(logits, checked_labels(name, logits, labels));
    Tensor losses = uninitialised(labels.shape(), logits.dtype());
    [[maybe_unused]] const double total = op.forward(losses);
    if constexpr (keeps_terms<R>) {
        if (auto node = track(name, losses, logits)) {
            node.rule([op = std::move(op)](Backward& back, const Tensor& dy) { back.add(0, op.backward(dy)); });
        }
        return losses;
    } else {
        const double factor = factor_of(how, labels.size());
        Real loss = factor * total;
        if (auto node = track(name, loss, logits)) {
            node.rule([op = std::move(op), factor](Backward& back, const Real& dy) {
                back.add(0, op.backward(dy * factor));
            });
        }
        return loss;
    }
}

Tensor checked_weights(const Tensor& logits, const Tensor& weights) {
    if (weights.shape() != Shape{logits.shape(-1)}) {
        fail("cross_entropy: expected class weights of shape [{}] for logits of shape {}, got {}", logits.shape(-1),
             logits.shape(), weights.shape());
    }
    require_not_negative("cross_entropy", "class weight", value(min(weights)));
    return cast(weights, logits.dtype());
}

template <class R>
auto cross_entropy_of(const Tensor& logits, const Tensor& target, const CrossEntropyOptions<R>& options) {
    constexpr const char* name = "cross_entropy";
    const double smoothing = options.label_smoothing;
    const bool soft = is_floating(target.dtype()) && target.rank() == logits.rank();
    const bool weighted = options.class_weights.size() != 0;
    if (!soft && !weighted && smoothing == 0) return against_labels(name, logits, target, options.reduction);

    if (!(smoothing >= 0 && smoothing <= 1)) fail("{}: expected label_smoothing in [0, 1], got {}", name, smoothing);
    require_scores(name, logits);
    const double share = smoothing / static_cast<double>(logits.shape(-1));
    const Tensor labels = soft ? Tensor{} : checked_labels(name, logits, target);
    Tensor mass =
        soft ? matching_target(name, logits, target) : spread_labels(logits, labels, 1 - smoothing + share, share);
    if (soft && smoothing != 0) mass = mass * (1 - smoothing) + share;
    const Tensor weights = weighted ? checked_weights(logits, options.class_weights) : Tensor{};
    if (weighted) mass *= weights;

    const Tensor losses = -sum(strong_product(mass, log_softmax(logits)), -1);
    if constexpr (!keeps_terms<R>) {
        if (weighted && !soft && options.reduction.kind == Reduction::mean)
            return sum(losses) / sum(gather(weights, labels));
    }
    return reduced(losses, options.reduction);
}

auto focal_loss_of(const Tensor& logits, const Tensor& labels, const auto& options) {
    require_not_negative("focal_loss", "gamma", options.gamma);
    const Tensor losses = against_labels("focal_loss", logits, labels, Reduction::none);
    return reduced(pow(-expm1(-losses), options.gamma) * losses, options.reduction);
}

}  // namespace
}  // namespace detail

EBB_DEFINE_LOSS(cross_entropy, CrossEntropyOptions)
EBB_DEFINE_LOSS(focal_loss, FocalOptions)

}  // namespace ebb
