#include "ebb/io/preprocess.hpp"

#include <algorithm>
#include <map>

#include "ebb/core/create.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/reduce.hpp"

namespace ebb {
namespace {

using detail::fail;

std::vector<Index> label_list(const char* op, const Tensor& labels) {
    if (labels.dtype() != i64 && labels.dtype() != u8)
        fail("{}: expected i64 or u8 labels, got {}", op, labels.dtype());
    return labels.to_vector<Index>();
}

Split split_by_class(const char* op, const std::vector<Index>& labels, const SplitOptions& options) {
    if (!(options.held_out > 0 && options.held_out < 1)) {
        fail("{}: expected a held-out fraction between 0 and 1, got {}", op, options.held_out);
    }
    Rng rng(options.seed ? *options.seed : default_rng()());
    std::map<Index, std::vector<Index>> classes;
    for (const Index row : permutation(std::ssize(labels), rng).to_vector<Index>()) classes[labels[row]].push_back(row);

    // Rounding the running total, not each class's share, keeps many small classes from all rounding down.
    Split split;
    double seen = 0;
    for (const auto& [label, rows] : classes) {
        seen += static_cast<double>(rows.size());
        const Index due = std::max<Index>(std::lround(seen * options.held_out), 1) - std::ssize(split.test);
        const auto cut = rows.begin() + std::min(due, std::ssize(rows) - 1);
        split.test.insert(split.test.end(), rows.begin(), cut);
        split.train.insert(split.train.end(), cut, rows.end());
    }
    if (split.test.empty()) fail("{}: expected a class of at least 2 rows, got none in {} rows", op, labels.size());
    std::sort(split.train.begin(), split.train.end());
    std::sort(split.test.begin(), split.test.end());
    return split;
}

void require_rows_like(const Tensor& x, const Shape& sample) {
    if (x.rank() >= sample.rank() && std::equal(sample.begin(), sample.end(), x.shape().end() - sample.rank())) return;
    fail("Standardiser: expected a shape that ends in {}, got {}", sample, x.shape());
}

}  // namespace

Split random_split(Index rows, const SplitOptions& options) {
    if (rows < 2) fail("random_split: expected at least 2 rows, got {}", rows);
    return split_by_class("random_split", std::vector<Index>(rows), options);
}

Split stratified_split(const Tensor& labels, const SplitOptions& options) {
    if (labels.rank() != 1) fail("stratified_split: expected a vector of labels, got shape {}", labels.shape());
    return split_by_class("stratified_split", label_list("stratified_split", labels), options);
}

Tensor one_hot(const Tensor& labels, Index classes, DType dtype) {
    if (classes < 1) fail("one_hot: expected at least 1 class, got {}", classes);
    const std::vector<Index> list = label_list("one_hot", labels);
    Shape shape = labels.shape();
    shape.push_back(classes);
    Tensor encoded = zeros(shape, dtype);
    detail::with_type(dtype, [&]<class T>(T) {
        T* out = encoded.mutable_data<T>().data();
        for (const Index label : list) {
            if (label < 0 || label >= classes) fail("one_hot: expected labels in 0..{}, got {}", classes - 1, label);
            std::exchange(out, out + classes)[label] = 1;
        }
    });
    return encoded;
}

Standardiser::Standardiser(const Shape& sample, DType dtype) : mean(zeros(sample, dtype)), scale(ones(sample, dtype)) {}

Standardiser Standardiser::fit(const Tensor& x) {
    detail::require_floating("Standardiser::fit", x);
    if (x.rank() == 0 || x.shape(0) == 0) fail("Standardiser::fit: expected at least one row, got shape {}", x.shape());
    const Tensor values = stop_gradient(x), first = cast(row(values, 0), f64);

    // Measured from the first row, what is constant has no spread at all, where rounding its mean would leave some.
    // The rows come a block at a time, since all of them in f64 would take several times the memory of `x`.
    const Index rows = x.shape(0), block = 1 + (Index{1} << 15) / std::max<Index>(first.size(), 1);
    const auto offsets = [&](Index top) {
        return cast(slice(values, 0, top, std::min(top + block, rows)), f64) - first;
    };
    Tensor total = zeros_like(first), length = total;
    for (Index top = 0; top < rows; top += block) total += sum(offsets(top), 0);
    const Tensor mean_offset = total / rows;
    for (Index top = 0; top < rows; top += block) length = hypot(length, norm(offsets(top) - mean_offset, 0));
    const Tensor spread = cast(length / std::sqrt(rows), x.dtype());
    if (!all_true(isfinite(spread))) fail("Standardiser::fit: expected finite values, got a NaN or an infinity");

    Standardiser fitted(first.shape(), x.dtype());
    fitted.mean = cast(first + mean_offset, x.dtype());
    fitted.scale = where(spread > 0, spread, 1);
    return fitted;
}

Tensor Standardiser::operator()(const Tensor& x) const {
    require_rows_like(x, mean.shape());
    return (x - mean) / scale;
}

Tensor Standardiser::inverse(const Tensor& x) const {
    require_rows_like(x, mean.shape());
    return x * scale + mean;
}

}  // namespace ebb
