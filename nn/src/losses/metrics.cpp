#include "ebb/nn/metrics.hpp"

#include <map>

#include "ebb/core/create.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "losses/labels.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Both as i64, in one shape.
struct Classes {
    Tensor predicted, actual;
};

void require_labels_beside(const char* op, const Tensor& predictions, const Tensor& labels) {
    if (predictions.shape() != labels.shape() || !is_integral(labels.dtype())) {
        fail("{}: expected integer labels of the predictions' shape {}, got {} {}", op, predictions.shape(),
             labels.dtype(), labels.shape());
    }
    // Labels of -1 and 1, or a label that stands for padding, would otherwise count as mistakes.
    if (predictions.dtype() == boolean && labels.dtype() != boolean) require_classes(op, cast(labels, i64), 2);
}

Classes classes_of(const char* op, const Tensor& predictions, const Tensor& labels) {
    if (!is_integral(predictions.dtype())) {
        Tensor actual = checked_labels(op, predictions, labels);
        return {argmax(predictions, -1), std::move(actual)};
    }
    require_labels_beside(op, predictions, labels);
    Classes both{cast(predictions, i64), cast(labels, i64)};
    if (any_true(both.actual < 0)) {
        fail("{}: expected labels of at least 0, got {}; leave such rows out with masked_select", op,
             value(min(both.actual)));
    }
    return both;
}

/// `argmax` takes a NaN for the highest score, so a model that has diverged would still get some labels right.
bool has_nan_scores(const Tensor& predictions) {
    return !is_integral(predictions.dtype()) && any_true(isnan(predictions));
}

/// How often one class is predicted rightly, is predicted, and is the label.
struct ClassCounts {
    double right = 0, predicted = 0, actual = 0;
};

/// Of the classes that occur.
using CountsByClass = std::map<std::int64_t, ClassCounts>;

/// Three sums tell all about two classes.
CountsByClass counts_of_masks(const char* op, const Tensor& predictions, const Tensor& labels) {
    require_labels_beside(op, predictions, labels);
    const Tensor actual = cast(labels, boolean);
    const auto count = [](const Tensor& mask) { return value(sum(reshape(mask, {mask.size()}), 0)); };
    const ClassCounts yes{count(predictions & actual), count(predictions), count(actual)};
    const auto all = static_cast<double>(labels.size());
    CountsByClass counts{{0, {all - yes.predicted - yes.actual + yes.right, all - yes.predicted, all - yes.actual}},
                         {1, yes}};
    std::erase_if(counts, [](const auto& one) { return one.second.predicted + one.second.actual == 0; });
    return counts;
}

/// Classes with small numbers are counted in an array, which spares a search for each sample.
CountsByClass counts_of_classes(const Classes& both) {
    const auto predicted = both.predicted.data<std::int64_t>(), actual = both.actual.data<std::int64_t>();
    CountsByClass counts;
    std::vector<ClassCounts> small(std::min<std::size_t>(actual.size(), 4096));
    const auto of = [&](std::int64_t label) -> ClassCounts& {
        return label >= 0 && label < std::ssize(small) ? small[label] : counts[label];
    };
    for (std::size_t i = 0; i < actual.size(); ++i) {
        ClassCounts& labelled = of(actual[i]);
        labelled.right += static_cast<int>(predicted[i] == actual[i]);
        ++labelled.actual;
        ++of(predicted[i]).predicted;
    }
    for (Index label = 0; label < std::ssize(small); ++label) {
        if (small[label].actual + small[label].predicted != 0) counts[label] = small[label];
    }
    return counts;
}

/// The right predictions as a share of `whole(counts)`, averaged over the classes.
double share_right(const char* op, const Tensor& predictions, const Tensor& labels, Average average,
                   double (*whole)(const ClassCounts&)) {
    const CountsByClass counts = predictions.dtype() == boolean
                                     ? counts_of_masks(op, predictions, labels)
                                     : counts_of_classes(classes_of(op, predictions, labels));
    if (has_nan_scores(predictions) || labels.size() == 0) return std::numeric_limits<double>::quiet_NaN();
    if (counts.begin()->first < 0) fail("{}: expected predictions of at least 0, got {}", op, counts.begin()->first);

    const auto share = [&](const ClassCounts& of) { return of.right == 0 ? 0 : of.right / whole(of); };
    if (average == Average::binary) {
        if (counts.rbegin()->first <= 1) return counts.contains(1) ? share(counts.at(1)) : 0;
        fail("{}: expected the classes 0 and 1, got {}; for more, set .average, as to Average::macro", op,
             counts.rbegin()->first);
    }
    double total = 0;
    for (const auto& [label, of] : counts) {
        total += average == Average::micro ? of.right : share(of) * (average == Average::weighted ? of.actual : 1);
    }
    return total / static_cast<double>(average == Average::macro ? std::ssize(counts) : labels.size());
}

}  // namespace

double precision(const Tensor& predictions, const Tensor& labels, const MetricOptions& options) {
    return share_right("precision", predictions, labels, options.average,
                       [](const ClassCounts& n) { return n.predicted; });
}

double recall(const Tensor& predictions, const Tensor& labels, const MetricOptions& options) {
    return share_right("recall", predictions, labels, options.average, [](const ClassCounts& n) { return n.actual; });
}

double f1_score(const Tensor& predictions, const Tensor& labels, const MetricOptions& options) {
    return share_right("f1_score", predictions, labels, options.average,
                       [](const ClassCounts& n) { return (n.predicted + n.actual) / 2; });
}

double accuracy(const Tensor& predictions, const Tensor& labels) {
    const Classes both = classes_of("accuracy", predictions, labels);
    if (has_nan_scores(predictions)) return std::numeric_limits<double>::quiet_NaN();
    return value(mean(both.predicted == both.actual));
}

Tensor confusion_matrix(const Tensor& predictions, const Tensor& labels, std::optional<Index> classes) {
    constexpr const char* op = "confusion_matrix";
    const Classes both = classes_of(op, predictions, labels);
    if (has_nan_scores(predictions)) fail("{}: expected scores that can be ranked, got a NaN", op);
    if (!classes && !is_floating(predictions.dtype()))
        fail("{}: expected the number of classes beside predicted classes", op);
    const Index count = classes ? *classes : predictions.shape(-1);
    Tensor counts = zeros({count, count}, i64);
    require_classes(op, both.predicted, count, "predictions");
    require_classes(op, both.actual, count);

    const auto cells = counts.mutable_data<std::int64_t>();
    const auto predicted = both.predicted.data<std::int64_t>(), actual = both.actual.data<std::int64_t>();
    for (std::size_t i = 0; i < actual.size(); ++i) ++cells[actual[i] * count + predicted[i]];
    return counts;
}

}  // namespace ebb
