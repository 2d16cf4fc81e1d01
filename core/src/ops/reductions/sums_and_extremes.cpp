// The reductions that have kernels. Those made of other ops are in statistics.cpp.

#include "ebb/core/reduce.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/math.hpp"
#include "kernels/reductions/integers.hpp"
#include "kernels/reductions/reduce.hpp"
#include "ops/reductions/bytes.hpp"

namespace ebb {

using namespace detail;

namespace {

struct SumAlong : AxisRange {
    const char* name;
    double divisor;
    AxisSplit lines = {};

    Shape shape(const Tensor& x) const { return reduced(x); }
    void compute(Tensor& y, const Tensor& x) {
        lines = split(x);
        if (x.dtype() == i64)
            return tuned<IntegerKernels>().fold(Function::add_2, in<std::int64_t>(x), lines, false,
                                                out<std::int64_t>(y));
        with_float_type(x.dtype(),
                        [&]<class T>(T) { tuned<ReduceKernels<T>>().sum_middle(in<T>(x), lines, divisor, out<T>(y)); });
    }
    void backward(Backward& back, Tensor& dy) const {
        const Tensor each = beside_lines(divisor == 1 ? std::move(dy) : dy / divisor, lines);
        if (back.needs(0)) back.add(0, broadcast_to(each, {lines.outer, lines.length, lines.inner}));
    }
};

/// The sums over the axes before `first` and from `last` on, as over all but the channels of images.
struct SumAround : AxisRange {
    const char* name;
    double divisor;
    AxisSplit lines = {};

    Shape shape(const Tensor& x) const {
        Shape kept;
        for (int axis = 0; axis < x.rank(); ++axis) {
            if (const bool stays = axis >= first && axis < last; stays || keep)
                kept.push_back(stays ? x.shape(axis) : 1);
        }
        return kept;
    }
    void compute(Tensor& y, const Tensor& x) {
        lines = split(x);
        with_float_type(x.dtype(),
                        [&]<class T>(T) { tuned<ReduceKernels<T>>().sum_around(in<T>(x), lines, divisor, out<T>(y)); });
    }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, broadcast_to(reshaped(dy / divisor, {lines.length, 1}), {lines.outer, lines.length, lines.inner}));
    }
};

/// The axes that are left, if `axes` are some at each end of `x`. A tracer knows only the reductions of one range.
std::optional<AxisRange> between_ends(const Tensor& x, AxisSet axes, bool keep) {
    const int first = std::countr_one(axes);
    if (first == 0 || axes >> first == 0) return std::nullopt;
    const int last = first + std::countr_zero(static_cast<AxisSet>(axes >> first));
    const bool fits = axes >> last == (1 << (x.rank() - last)) - 1 && is_floating(x.dtype()) && !is_tracing();
    return fits && split_at(x.shape(), first, last).inner > 1 ? std::optional(AxisRange{first, last, keep})
                                                              : std::nullopt;
}

/// Likewise. Axes that are named twice are left for `reduce_over` to refuse.
std::optional<AxisRange> between_ends(const char* op, const Tensor& x, const Axes& axes, bool keep) {
    if (axes.end() - axes.begin() < 2) return std::nullopt;
    AxisSet set = 0;
    for (const Index axis : axes) set |= 1 << resolve_axis(op, axis, x.shape());
    return std::popcount(set) == axes.end() - axes.begin() ? between_ends(x, set, keep) : std::nullopt;
}

struct SumBytes : AxisRange {
    static constexpr const char* name = "sum";
    static constexpr DType dtype = i64;

    Shape shape(const Tensor& x) const { return reduced(x); }
    void compute(Tensor& y, const Tensor& x) const {
        tuned<IntegerKernels>().sum_bytes(in<std::uint8_t>(x), split(x), out<std::int64_t>(y));
    }
};

/// What `max`, `min` and their positions share.
struct Choice : AxisRange {
    const char* name;
    Extreme which;

    Shape shape(const Tensor& x) const {
        if (split(x).length == 0) fail("{}: expected an element to choose, got shape {}", name, x.shape());
        return reduced(x);
    }
};

struct ExtremeAlong : Choice {
    Tensor x = {}, y = {};

    void compute(Tensor& result, const Tensor& input) const {
        if (element_bytes(input.dtype()) == 1) {
            return tuned<IntegerKernels>().extreme_bytes(which, in<std::uint8_t>(input), split(input),
                                                         out<std::uint8_t>(result));
        }
        if (input.dtype() == i64) {
            return tuned<IntegerKernels>().fold(which == Extreme::largest ? Function::maximum_2 : Function::minimum_2,
                                                in<std::int64_t>(input), split(input), false,
                                                out<std::int64_t>(result));
        }
        with_float_type(input.dtype(), [&]<class T>(T) {
            tuned<ReduceKernels<T>>().extreme_middle(which, in<T>(input), split(input), out<T>(result));
        });
    }
    void save(Needs, const Tensor& result, const Tensor& input) {
        x = input;
        y = result;
    }
    void backward(Backward& back, Tensor& dy) const {
        const AxisSplit lines = split(x);
        const Tensor wins = cast(as_lines(x, lines) == beside_lines(y, lines), x.dtype());
        back.add(0, strong_product(beside_lines(std::move(dy), lines), wins / sum(wins, 1, {.keep_dims = true})));
    }
};

struct PositionAlong : Choice {
    static constexpr DType dtype = i64;

    void compute(Tensor& y, const Tensor& x) const {
        if (is_integral(x.dtype()))
            return tuned<IntegerKernels>().find_extreme(which, x.dtype(), in<void>(x), split(x), out<std::int64_t>(y));
        with_float_type(x.dtype(), [&]<class T>(T) {
            tuned<ReduceKernels<T>>().find_extreme_middle(which, in<T>(x), split(x), out<std::int64_t>(y));
        });
    }
};

struct RunningSum {
    static constexpr const char* name = "cumsum";
    int axis;
    bool reversed;

    void list(Attributes& attributes) const { attributes.add("axis", axis).add("reversed", reversed); }
    void compute(Tensor& y, const Tensor& x) const {
        const AxisSplit lines = split_at(x.shape(), axis, axis + 1);
        if (x.dtype() == i64)
            return tuned<IntegerKernels>().fold(Function::add_2, in<std::int64_t>(x), lines, true,
                                                out<std::int64_t>(y));
        with_float_type(x.dtype(), [&]<class T>(T) {
            tuned<ReduceKernels<T>>().running_sum_middle(in<T>(x), lines, reversed, out<T>(y));
        });
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, apply(RunningSum{axis, !reversed}, dy)); }
};

Tensor reducible(const Tensor& x) {
    return element_bytes(x.dtype()) == 1 && !has_byte_kernels(x) ? cast(x, f64) : computable(x);
}

Tensor sum_along(const char* op, const Tensor& x, AxisRange axes, double divisor) {
    if (is_floating(x.dtype())) return apply(SumAlong{axes, op, divisor}, x);
    if (!has_byte_kernels(x)) return sum_along(op, cast(x, f64), axes, divisor);
    return cast(apply(SumBytes{axes}, x), f64) / divisor;
}

Tensor extreme_along(Extreme which, const Tensor& x, AxisRange axes) {
    return cast(apply(ExtremeAlong{{axes, which == Extreme::largest ? "max" : "min", which}}, reducible(x)), x.dtype());
}

Tensor position_along(Extreme which, const Tensor& x, AxisRange axes) {
    return apply(PositionAlong{{axes, which == Extreme::largest ? "argmax" : "argmin", which}}, reducible(x));
}

}  // namespace

Tensor detail::sum_repeats(Tensor x, AxisSet axes) {
    if (const auto kept = between_ends(x, axes, true)) return apply(SumAround{*kept, "sum", 1}, x);
    // One run of adjacent axes at a time, which never needs a transpose.
    for (int first = 0; axes >> first != 0; ++first) {
        const AxisRange run{first, first + std::countr_one(static_cast<AxisSet>(axes >> first)), true};
        if (run.last != first && run.split(x).length != 1) x = sum_along("sum", x, run, 1);
        first = run.last;
    }
    return x;
}

Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options) {
    if (const auto kept = between_ends("sum", x, axes, options.keep_dims)) return apply(SumAround{*kept, "sum", 1}, x);
    Tensor total = reduce_over("sum", x, axes, options.keep_dims, [](const Tensor& input, AxisRange range) {
        if (has_byte_kernels(input)) return apply(SumBytes{range}, input);
        return input.dtype() == i64 ? apply(SumAlong{range, "sum", 1}, input) : sum_along("sum", input, range, 1);
    });
    return is_integral(x.dtype()) ? cast(total, i64) : total;
}

Tensor mean(const Tensor& x, const Axes& axes, ReduceOptions options) {
    if (const auto kept = between_ends("mean", x, axes, options.keep_dims)) {
        const AxisSplit lines = kept->split(x);
        return apply(SumAround{*kept, "mean", static_cast<double>(lines.outer * lines.inner)}, x);
    }
    return reduce_over("mean", x, axes, options.keep_dims, [](const Tensor& input, AxisRange range) {
        return sum_along("mean", input, range, static_cast<double>(range.split(input).length));
    });
}

Real max(const Tensor& x) { return extreme_along(Extreme::largest, x, all_axes(x))(); }
Real min(const Tensor& x) { return extreme_along(Extreme::smallest, x, all_axes(x))(); }

Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return reduce_over("max", x, axes, options.keep_dims, std::bind_front(extreme_along, Extreme::largest));
}
Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options) {
    return reduce_over("min", x, axes, options.keep_dims, std::bind_front(extreme_along, Extreme::smallest));
}

Index argmax(const Tensor& x) { return position_along(Extreme::largest, x, all_axes(x)).data<std::int64_t>()[0]; }
Index argmin(const Tensor& x) { return position_along(Extreme::smallest, x, all_axes(x)).data<std::int64_t>()[0]; }

Tensor argmax(const Tensor& x, Index axis) { return position_along(Extreme::largest, x, one_axis("argmax", x, axis)); }
Tensor argmin(const Tensor& x, Index axis) { return position_along(Extreme::smallest, x, one_axis("argmin", x, axis)); }

Tensor cumsum(const Tensor& x, Index axis) {
    const Tensor terms = has_byte_kernels(x) ? cast(x, i64) : reducible(x);
    Tensor y = apply(RunningSum{resolve_axis("cumsum", axis, x.shape()), false}, terms);
    return is_integral(x.dtype()) ? cast(y, i64) : y;
}

bool any_true(const Tensor& x) {
    const Tensor mask = cast(x, boolean);
    const std::span<const bool> all = mask.data<bool>();
    return std::any_of(all.begin(), all.end(), [](bool holds) { return holds; });
}

bool all_true(const Tensor& x) { return !any_true(!cast(x, boolean)); }

}  // namespace ebb
