#include "ebb/core/sorting.hpp"

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/indexing.hpp"
#include "kernels/reductions/order.hpp"

namespace ebb {

using namespace detail;

namespace {

/// The positions of the first `count` in order.
struct FirstInOrder {
    static constexpr DType dtype = i64;
    const char* name;
    int axis;
    Index count;
    bool descending;

    void list(Attributes& attributes) const {
        attributes.add("axis", axis).add("count", count).add("descending", descending);
    }
    Shape shape(const Tensor& x) const {
        Shape result = x.shape();
        result[axis] = count;
        return result;
    }
    void compute(Tensor& y, const Tensor& x) const {
        first_in_order(x.dtype(), in<void>(x), split_at(x.shape(), axis, axis + 1), count, descending,
                       out<std::int64_t>(y));
    }
};

Tensor order_of(const char* op, const Tensor& x, SortOptions options) {
    const int axis = resolve_axis(op, options.axis, x.shape());
    return apply(FirstInOrder{op, axis, x.shape(axis), options.descending}, x);
}

/// The elements of a tensor in order, as runs of equal ones.
struct EqualRuns {
    explicit EqualRuns(const Tensor& x) : flat(reshaped(x, {x.size()})), order(order_of("unique", flat, {})) {
        const Tensor sorted = gather(stop_gradient(flat), order);
        with_type(x.dtype(), [&]<class T>(T) {
            const std::span<const T> elements = sorted.data<T>();
            for (Index i = 0; i < std::ssize(elements); ++i) {
                if (i == 0 || elements[i] != elements[i - 1]) starts.push_back(i);
            }
        });
    }

    Tensor values() const { return gather(flat, gather(order, tensor(starts, i64))); }

    Tensor flat, order;
    PoolVector<std::int64_t> starts;
};

}  // namespace

Tensor argsort(const Tensor& x, SortOptions options) { return order_of("argsort", x, options); }

Sorted sort(const Tensor& x, SortOptions options) {
    const Tensor order = order_of("sort", x, options);
    return {take_along(x, order, options.axis), order};
}

Sorted topk(const Tensor& x, Index k, TopkOptions options) {
    const int axis = resolve_axis("topk", options.axis, x.shape());
    if (k < 0 || k > x.shape(axis)) {
        fail("topk: expected k from 0 to {} for axis {} of shape {}, got {}", x.shape(axis), options.axis, x.shape(),
             k);
    }
    const Tensor best = apply(FirstInOrder{"topk", axis, k, options.largest}, x);
    return {take_along(x, best, axis), best};
}

Tensor unique(const Tensor& x) { return EqualRuns(x).values(); }

Unique unique_all(const Tensor& x) {
    const EqualRuns runs(x);
    const Index distinct = std::ssize(runs.starts);
    Unique all{runs.values(), uninitialised_like(x, i64), uninitialised({distinct}, i64)};
    const auto* order = in<std::int64_t>(runs.order);
    auto *inverse = out<std::int64_t>(all.inverse), *counts = out<std::int64_t>(all.counts);
    for (Index run = 0; run < distinct; ++run) {
        const Index begin = runs.starts[run], end = run + 1 < distinct ? runs.starts[run + 1] : x.size();
        counts[run] = end - begin;
        for (Index i = begin; i < end; ++i) inverse[order[i]] = run;
    }
    return all;
}

}  // namespace ebb
