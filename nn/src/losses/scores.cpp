// The metrics of scores and of numbers. Those of predicted classes are in metrics.cpp.

#include <algorithm>

#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"
#include "ebb/nn/metrics.hpp"
#include "losses/labels.hpp"

namespace ebb {

using namespace detail;

namespace {

constexpr double undefined_metric = std::numeric_limits<double>::quiet_NaN();

/// The chance that a sample of class `positive` has a higher score than one of another class. A tie counts half.
double chance_of_order(const Tensor& scores, const Tensor& labels, Index positive) {
    const std::vector<double> numbers = scores.to_vector();
    const auto classes = labels.data<std::int64_t>();
    std::vector<double> positives, negatives;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
        if (std::isnan(numbers[i])) return undefined_metric;
        (classes[i] == positive ? positives : negatives).push_back(numbers[i]);
    }
    if (positives.empty() || negatives.empty()) return undefined_metric;
    std::sort(negatives.begin(), negatives.end());
    double wins = 0;
    for (const double score : positives) {
        const auto [first, last] = std::equal_range(negatives.begin(), negatives.end(), score);
        wins += static_cast<double>(first - negatives.begin()) + static_cast<double>(last - first) / 2;
    }
    return wins / static_cast<double>(positives.size()) / static_cast<double>(negatives.size());
}

/// R^2 of one output.
template <class T>
double explained_share(const T* predictions, const T* targets, Index count) {
    // Measured from the first sample, targets that are all the same have no spread at all, however the mean rounds.
    const double first = targets[0];
    double distance = 0, total = 0;
#pragma omp simd reduction(+ : distance, total)
    for (Index i = 0; i < count; ++i) {
        distance += std::abs(targets[i] - first);
        total += targets[i] - first;
    }
    // In units of their whole distance, the squares of the offsets neither overflow nor all underflow.
    using Limits = std::numeric_limits<double>;
    const double mean = total / static_cast<double>(count);
    const double unit = distance == 0 ? 1 : 1 / std::clamp(distance, Limits::min(), Limits::max());
    double error = 0, spread = 0;
#pragma omp simd reduction(+ : error, spread)
    for (Index i = 0; i < count; ++i) {
        const double target = targets[i];
        error += square((predictions[i] - target) * unit);
        spread += square((target - first - mean) * unit);
    }
    if (spread != 0 || std::isnan(error)) return 1 - error / spread;
    return std::equal(predictions, predictions + count, targets) ? 1 : 0;
}

}  // namespace

double roc_auc(const Tensor& scores, const Tensor& labels) {
    constexpr const char* op = "roc_auc";
    if (scores.shape() == labels.shape()) {
        if (!is_integral(labels.dtype())) fail("{}: expected integer or boolean labels, got {}", op, labels.dtype());
        const Tensor actual = cast(labels, i64);
        require_classes(op, actual, 2);
        return chance_of_order(scores, actual, 1);
    }
    const Tensor actual = checked_labels(op, scores, labels), probabilities = cast(stop_gradient(scores), f64);
    // A class's logits can rank the samples otherwise than its probabilities do.
    if (any_true(probabilities < 0) || any_true(abs(sum(probabilities, -1) - 1) > 1e-3)) {
        fail("{}: expected probabilities along the last axis of {}; pass softmax(logits)", op, scores.shape());
    }
    const Index classes = scores.shape(-1);
    double total = 0;
    for (Index k = 0; k < classes; ++k) total += chance_of_order(slice(probabilities, -1, k, k + 1), actual, k);
    return total / static_cast<double>(classes);
}

double r2_score(const Tensor& predictions, const Tensor& targets) {
    if (predictions.shape() != targets.shape() || targets.rank() < 1 || targets.rank() > 2) {
        fail("r2_score: expected two tensors of one shape, [samples] or [samples, outputs], got {} and {}",
             predictions.shape(), targets.shape());
    }
    if (targets.shape(0) < 2 || targets.size() == 0) return undefined_metric;
    const Index count = targets.shape(0), outputs = targets.size() / count;
    const DType dtype = predictions.dtype() == f32 && targets.dtype() == f32 ? f32 : f64;
    const auto by_output = [&](const Tensor& x) {
        return transpose(reshape(cast(stop_gradient(x), dtype), {count, outputs}));
    };
    const Tensor predicted = by_output(predictions), actual = by_output(targets);
    return with_float_type(dtype, [&]<class T>(T) {
        double total = 0;
        for (Index k = 0; k < outputs; ++k)
            total += explained_share(&predicted.data<T>()[k * count], &actual.data<T>()[k * count], count);
        return total / static_cast<double>(outputs);
    });
}

}  // namespace ebb
