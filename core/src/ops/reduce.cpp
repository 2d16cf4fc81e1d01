// The reductions that have kernels. Those made of other ops are in statistics.cpp.

#include "ebb/core/reduce.hpp"

#include "compile/defer.hpp"
#include "ebb/core/create.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/math.hpp"
#include "kernels/reduce.hpp"
#include "ops/reduction.hpp"
#include "storage.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Masks and integers are reduced as doubles.
Tensor as_floating(const Tensor& x) { return is_floating(x.dtype()) ? x : cast(x, f64); }

Real sum_over_everything(const char* op, const Tensor& x, double divisor) {
    if (!is_floating(x.dtype())) return sum_over_everything(op, as_floating(x), divisor);
    if (is_pending(x)) return sum_pending(x, divisor);
    Real y =
        with_float_type(x.dtype(), [&]<class T>(T) { return tuned<ReduceKernels<T>>().sum_all(in<T>(x), x.size()); }) /
        divisor;
    if (auto node = track(op, y, x)) {
        node.rule([shape = x.shape(), dtype = x.dtype(), divisor](Backward& back, const Real& dy) {
            if (back.needs(0)) back.add(0, full(shape, dy / divisor, dtype));
        });
    }
    return y;
}

Tensor sum_along(const char* op, const AxisReduction& reduction, double divisor) {
    const Tensor x = as_floating(reduction.input);
    const AxisSplit split = reduction.split;
    if (is_pending(x)) return sum_pending(x, split, divisor, reduction.result_shape);
    Tensor y = uninitialised(reduction.result_shape, x.dtype());
    with_float_type(x.dtype(),
                    [&]<class T>(T) { tuned<ReduceKernels<T>>().sum_middle(in<T>(x), split, divisor, out<T>(y)); });
    if (auto node = track(op, y, x)) {
        node.rule([split, divisor](Backward& back, Tensor& dy) {
            const Tensor each = with_shape(divisor == 1 ? std::move(dy) : dy / divisor, {split.outer, 1, split.inner});
            if (back.needs(0)) back.add(0, broadcast_to(each, {split.outer, split.length, split.inner}));
        });
    }
    return y;
}

void require_choice(const char* op, const AxisReduction& reduction) {
    if (reduction.split.length == 0)
        fail("{}: expected an element to choose, got shape {}", op, reduction.input.shape());
}

Tensor extreme_along(const char* op, Extreme which, const AxisReduction& reduction) {
    require_choice(op, reduction);
    const Tensor x = as_floating(reduction.input);
    const AxisSplit split = reduction.split;
    Tensor y = uninitialised(reduction.result_shape, x.dtype());
    with_float_type(x.dtype(),
                    [&]<class T>(T) { tuned<ReduceKernels<T>>().extreme_middle(which, in<T>(x), split, out<T>(y)); });
    if (auto node = track(op, y, x)) {
        node.rule([x, y, split](Backward& back, Tensor& dy) {
            const Shape kept{split.outer, 1, split.inner};
            const Tensor wins =
                cast(with_shape(x, {split.outer, split.length, split.inner}) == with_shape(y, kept), x.dtype());
            back.add(0, strong_product(with_shape(std::move(dy), kept), wins / sum(wins, 1, {.keep_dims = true})));
        });
    }
    return cast(y, reduction.input.dtype());
}

Tensor position_along(const char* op, Extreme which, const AxisReduction& reduction) {
    require_choice(op, reduction);
    const Tensor x = as_floating(reduction.input);
    Tensor y = uninitialised(reduction.result_shape, i64);
    with_float_type(x.dtype(), [&]<class T>(T) {
        tuned<ReduceKernels<T>>().find_extreme_middle(which, in<T>(x), reduction.split, out<std::int64_t>(y));
    });
    return y;
}

Tensor running_sum(const Tensor& x, AxisSplit split, bool reversed) {
    Tensor y = uninitialised(x.shape(), x.dtype());
    with_float_type(x.dtype(), [&]<class T>(T) {
        tuned<ReduceKernels<T>>().running_sum_middle(in<T>(x), split, reversed, out<T>(y));
    });
    if (auto node = track("cumsum", y, x)) {
        node.rule(
            [split, reversed](Backward& back, const Tensor& dy) { back.add(0, running_sum(dy, split, !reversed)); });
    }
    return y;
}

}  // namespace

AxisReduction::AxisReduction(Tensor x) : input(std::move(x)), split{1, input.size(), 1} {}

AxisReduction::AxisReduction(const char* op, Tensor x, const Axes& axes, bool keep_dims)
    : input(std::move(x)), split{} {
    const Shape& shape = input.shape();
    std::array<bool, Shape::max_rank> reduced{};
    int first = shape.rank(), last = 0, count = 0;
    for (const Index given : axes) {
        const int axis = resolve_axis(op, given, shape);
        if (std::exchange(reduced[axis], true)) fail("{}: axis {} of shape {} is named twice", op, axis, shape);
        first = std::min(first, axis);
        last = std::max(last, axis + 1);
        ++count;
    }
    for (int axis = 0; axis < shape.rank(); ++axis) {
        if (!reduced[axis] || keep_dims) result_shape.push_back(reduced[axis] ? 1 : shape[axis]);
    }
    if (last - first > count) {
        Shape order;
        for (const bool wanted : {false, true}) {
            for (int axis = 0; axis < shape.rank(); ++axis) {
                if (reduced[axis] == wanted) order.push_back(axis);
            }
        }
        input = reorder(input, order);
        last = order.rank();
        first = last - count;
    }
    split = split_at(input.shape(), first, last);
}

Real sum(const Tensor& x) { return sum_over_everything("sum", x, 1); }
Real mean(const Tensor& x) { return sum_over_everything("mean", x, static_cast<double>(x.size())); }

Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options) {
    Tensor total = sum_along("sum", {"sum", x, axes, options.keep_dims}, 1);
    return is_floating(x.dtype()) ? total : cast(total, i64);
}

Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options) {
    const AxisReduction reduction("mean", x, axes, options.keep_dims);
    return sum_along("mean", reduction, static_cast<double>(reduction.split.length));
}

Real max(const Tensor& x) { return extreme_along("max", Extreme::largest, AxisReduction(x))(); }
Real min(const Tensor& x) { return extreme_along("min", Extreme::smallest, AxisReduction(x))(); }

Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return extreme_along("max", Extreme::largest, {"max", x, axes, options.keep_dims});
}
Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return extreme_along("min", Extreme::smallest, {"min", x, axes, options.keep_dims});
}

Index argmax(const Tensor& x) {
    return *in<std::int64_t>(position_along("argmax", Extreme::largest, AxisReduction(x)));
}
Index argmin(const Tensor& x) {
    return *in<std::int64_t>(position_along("argmin", Extreme::smallest, AxisReduction(x)));
}

Tensor argmax(const Tensor& x, Index axis) {
    return position_along("argmax", Extreme::largest, {"argmax", x, axis, false});
}
Tensor argmin(const Tensor& x, Index axis) {
    return position_along("argmin", Extreme::smallest, {"argmin", x, axis, false});
}

Tensor cumsum(const Tensor& x, Index axis) {
    const int along = resolve_axis("cumsum", axis, x.shape());
    Tensor y = running_sum(as_floating(x), split_at(x.shape(), along, along + 1), false);
    return is_floating(x.dtype()) ? y : cast(y, i64);
}

bool any_true(const Tensor& x) {
    const Tensor mask = cast(x, boolean);
    return std::any_of(in<bool>(mask), in<bool>(mask) + mask.size(), [](bool holds) { return holds; });
}

bool all_true(const Tensor& x) { return !any_true(!cast(x, boolean)); }

}  // namespace ebb
