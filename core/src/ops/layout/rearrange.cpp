#include "ebb/core/rearrange.hpp"

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/layout.hpp"
#include "kernels/layout/copy.hpp"
#include "kernels/layout/remap.hpp"
#include "ops/elementwise/operands.hpp"

namespace ebb {

using namespace detail;

namespace {

using Stretches = std::array<Stretch, 3>;

/// How a tensor of shape `to` is read from one of shape `from`.
struct Rearrangement {
    Rearrangement(const char* op, const Shape& shape) : name(op), from(shape), to(shape) {
        for (const Index length : shape) axes.push_back({{Stretch{length}}, 0, 0});
    }

    void set(int axis, const Stretches& stretches) {
        axes[axis].stretches = stretches;
        to[axis] = stretches[0].count + stretches[1].count + stretches[2].count;
        first = std::min(first, axis);
        last = std::max(last, axis);
    }

    /// Only the axes from the first that was set to the last need be walked.
    Remapping for_kernel() {
        for (int axis = first; axis <= last; ++axis) {
            axes[axis].source_stride = split_at(from, axis, axis + 1).inner;
            axes[axis].stride = split_at(to, axis, axis + 1).inner;
        }
        const AxisSplit source = split_at(from, first, from.rank()), result = split_at(to, first, to.rank());
        return {source.outer, source.length, result.length, &axes[first], last + 1 - first};
    }

    const char* name;
    Shape from, to;
    PoolVector<AxisMap> axes;
    int first = Shape::max_rank, last = -1;
};

struct Rearrange : Rearrangement {
    double filler = 0;

    const Shape& shape(const Tensor&) const { return to; }
    void compute(Tensor& y, const Tensor& x) {
        with_stored_type(x.dtype(), [&]<class T>(T element) {
            convert(f64, &filler, 1, x.dtype(), &element);
            if (y.size() != 0) tuned<RemapKernels>().copy(x.dtype(), for_kernel(), in<T>(x), &element, out<T>(y));
        });
    }
    void backward(Backward& back, const Tensor& dy) const;
};

/// The adjoint of that, and the other way round.
struct AddBack : Rearrangement {
    const Shape& shape(const Tensor&) const { return from; }
    void compute(Tensor& dx, const Tensor& dy) {
        with_float_type(dx.dtype(), [&]<class T>(T) { fill(out<T>(dx), dx.size(), T{0}); });
        if (dx.size() != 0) tuned<RemapKernels>().add_back(dy.dtype(), for_kernel(), in<void>(dy), out<void>(dx));
    }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, apply(Rearrange{*this}, dy)); }
};

void Rearrange::backward(Backward& back, const Tensor& dy) const {
    if (back.needs(0)) back.add(0, apply(AddBack{*this}, dy));
}

Tensor rearranged(const Tensor& x, Rearrangement how, FunctionRef<void(Attributes&)> list, double filler = 0) {
    return as_one_op(
        how.name, list,
        [&] {
            return how.last < 0 ? x : apply(Rearrange{std::move(how), filler}, x);
        },
        x);
}

Stretches framed(const Shape& shape, int axis, Index before, Index after, PadMode mode) {
    const Index length = shape[axis];
    const auto require_within = [&](const char* verb, Index most) {
        if (std::min(before, after) >= 0 && std::max(before, after) <= most) return;
        fail("pad: expected amounts from 0 to {} to {} axis {} of shape {}, got {} and {}", most, verb, axis, shape,
             before, after);
    };
    if (before < 0 || after < 0) {
        fail("pad: expected amounts of 0 or more for axis {}, got {} and {}; slice crops", axis, before, after);
    }
    switch (mode) {
        case PadMode::reflect:
            require_within("reflect", std::max<Index>(length - 1, 0));
            return {{{before, before, -1}, {length}, {after, length - 2, -1}}};
        case PadMode::replicate:
            require_within("replicate", length == 0 ? 0 : most_elements);
            return {{{before, 0, 0}, {length}, {after, length - 1, 0}}};
        case PadMode::circular: require_within("wrap", length); return {{{before, length - before}, {length}, {after}}};
        default:
            require_within("fill", most_elements);
            return {{{before, Stretch::blank}, {length}, {after, Stretch::blank}}};
    }
}

Tensor tiled(const Tensor& x, const Shape& repeats) {
    Shape shape;
    while (shape.rank() + x.rank() < repeats.rank()) shape.push_back(1);
    for (const Index length : x.shape()) shape.push_back(length);
    Tensor y = x;
    for (int axis = shape.rank(), k = repeats.rank(); k > 0;) {
        const Index count = repeats[--k];
        if (count < 0) fail("tile: expected counts of 0 or more, got {}", repeats);
        const AxisSplit around = split_at(shape, --axis, shape.rank());
        y = broadcast_to(reshaped(std::move(y), {around.outer, 1, around.length}),
                         {around.outer, count, around.length});
        shape[axis] = element_count({shape[axis], count});
    }
    return reshaped(std::move(y), shape);
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<std::pair<Index, Index>>& amounts, PadOptions options) {
    if (std::ssize(amounts) > x.rank()) {
        fail("pad: expected amounts for at most the {} axes of shape {}, got {}", x.rank(), x.shape(), amounts.size());
    }
    if (options.value != 0) {
        if (options.mode != PadMode::constant) fail("pad: only the constant mode takes a value, got {}", options.value);
        number_beside("pad", options.value, x.dtype());  // It throws unless the dtype can hold the value.
    }
    Rearrangement how("pad", x.shape());
    int axis = x.rank() - static_cast<int>(amounts.size());
    for (const auto& [before, after] : amounts) {
        if (before != 0 || after != 0) how.set(axis, framed(x.shape(), axis, before, after, options.mode));
        ++axis;
    }
    const auto list = [&](Attributes& attributes) {
        Shape before, after;
        while (before.size() + amounts.size() < x.shape().size()) before.push_back(0);
        after = before;
        for (const auto& amount : amounts) {
            before.push_back(amount.first);
            after.push_back(amount.second);
        }
        attributes.add("before", before).add("after", after).add("mode", static_cast<int>(options.mode));
        attributes.add_number("value", options.value);
    };
    return rearranged(x, std::move(how), list, options.value);
}

Tensor flip(const Tensor& x, const Axes& axes) {
    Rearrangement how("flip", x.shape());
    Shape flipped;
    for (const Index given : axes) {
        const int axis = resolve_axis("flip", given, x.shape());
        if (how.axes[axis].stretches[0].step < 0) fail("flip: axis {} of shape {} is named twice", axis, x.shape());
        how.set(axis, {{{x.shape(axis), x.shape(axis) - 1, -1}}});
        flipped.push_back(axis);
    }
    return rearranged(x, std::move(how), [&](Attributes& attributes) { attributes.add("axes", flipped); });
}

Tensor roll(const Tensor& x, Index shift, Index axis) {
    const int along = resolve_axis("roll", axis, x.shape());
    const Index length = x.shape(along), wrapped = length == 0 ? 0 : (shift % length + length) % length;
    Rearrangement how("roll", x.shape());
    if (wrapped != 0) how.set(along, {{{wrapped, length - wrapped}, {length - wrapped}}});
    return rearranged(x, std::move(how), [&](Attributes& listed) { listed.add("axis", along).add("shift", shift); });
}

Tensor tile(const Tensor& x, const Shape& repeats) {
    const auto list = [&](Attributes& attributes) { attributes.add("repeats", repeats); };
    return as_one_op(
        "tile", list, [&] { return tiled(x, repeats); }, x);
}

}  // namespace ebb
