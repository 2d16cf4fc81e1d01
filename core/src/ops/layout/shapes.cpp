#include "ebb/core/layout.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/axes.hpp"
#include "ebb/core/detail/ops/transposed.hpp"
#include "ebb/core/indexing.hpp"
#include "fusion/fusion.hpp"
#include "kernels/layout/copy.hpp"

namespace ebb {

using namespace detail;

namespace {

/// The shape of `parts` joined along `axis`.
Shape joined_shape(const char* op, std::span<const Tensor> parts, int axis) {
    Shape joined = parts[0].shape();
    for (const Tensor& part : parts.subspan(1)) {
        require_same_dtype(op, parts[0], part);
        Shape expected = parts[0].shape();
        if (part.rank() == expected.rank()) expected[axis] = part.shape(axis);
        if (part.shape() != expected) {
            fail("{}: expected shapes that agree off axis {}, got {} and {}", op, axis, parts[0].shape(), part.shape());
        }
        joined[axis] += part.shape(axis);
    }
    return joined;
}

void copy_view(const Strided& view, const Tensor& x, Tensor& y) {
    tuned<CopyKernels>().copy_view(x.dtype(), view, in<void>(x), y.size(), out<void>(y));
}

struct Permute {
    static constexpr const char* name = "transpose";
    Shape order;

    void list(Attributes& attributes) const { attributes.add("order", order); }
    Shape shape(const Tensor& x) const {
        Shape result;
        for (const Index axis : order) result.push_back(x.shape(axis));
        return result;
    }
    void compute(Tensor& y, const Tensor& x) const { copy_view(Strided::permuted(x.shape(), order), x, y); }
    void backward(Backward& back, const Tensor& dy) const {
        Shape inverse = order;
        for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
        back.add(0, reorder(dy, inverse));
    }
};

struct Broadcast {
    static constexpr const char* name = "broadcast_to";
    const Shape* lengths;  ///< Valid only until the op has run.
    AxisSet repeated = 0;

    const Shape& shape(const Tensor&) const { return *lengths; }
    void compute(Tensor& y, const Tensor& x) const { copy_view(Strided::broadcast(x.shape(), y.shape()), x, y); }
    void save(Needs, const Tensor& y, const Tensor& x) { repeated = repeated_axes(x.shape(), y.shape()); }
    void backward(Backward& back, Tensor& dy) const { back.add(0, sum_repeats(std::move(dy), repeated)); }
};

struct Concat {
    static constexpr const char* name = "concat";
    int axis;
    DType dtype;
    PoolVector<Index> edges{0};

    void list(Attributes& attributes) const { attributes.add("axis", axis); }
    Shape shape(Many<Tensor> parts) const { return joined_shape(name, parts.all, axis); }
    void compute(Tensor& y, Many<Tensor> parts) {
        const auto [outer, length, inner] = split_at(y.shape(), axis, axis + 1);
        for (const Tensor& part : parts.all) {
            tuned<CopyKernels>().copy_rows(dtype, outer, part.shape(axis) * inner, in<void>(part),
                                           advanced(out<void>(y), dtype, edges.back() * inner), length * inner);
            edges.push_back(edges.back() + part.shape(axis));
        }
    }
    void backward(Backward& back, const Tensor& dy) const {
        for (std::size_t k = 0; k + 1 < edges.size(); ++k) {
            if (back.needs(k)) back.add(k, slice(dy, axis, edges[k], edges[k + 1]));
        }
    }
};

struct Cast {
    static constexpr const char* name = "cast";
    DType from, dtype;

    Tensor result(const Tensor& x) const {
        // A cast to an integer may throw, and errors are never put off. One to bf16 is meant to free its source.
        if (may_fuse(x.size()) && (is_floating(dtype) || dtype == boolean)) {
            if (std::optional<Tensor> pending = defer({ElementOp::Kind::cast, from, dtype}, x.shape(), {&x})) {
                return std::move(*pending);
            }
        }
        Tensor y = uninitialised_like(x, dtype);
        convert(from, in<void>(x), x.size(), dtype, out<void>(y));
        return y;
    }
    void save(Needs, const Tensor& y, const Tensor&) const { note_recorded(y); }
    void backward(Backward& back, const Tensor& dy) const { back.add(0, cast(dy, from)); }
};

}  // namespace

Tensor detail::reshaped(Tensor x, const Shape& shape) {
    return as_one_op(
        "reshape", no_attributes, [&] { return with_shape(std::move(x), shape); }, x);
}

Shape detail::axes_in_order(int rank) {
    Shape axes;
    for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
    return axes;
}

Tensor detail::reorder(const Tensor& x, const Shape& order) {
    return order == axes_in_order(x.rank()) ? x : apply(Permute{order}, x);
}

Tensor reshape(Tensor x, const Shape& shape) {
    Shape resolved = shape;
    if (const Index* unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end()) {
        resolved[unknown - shape.begin()] = 1;
        const Index others = element_count(resolved);
        if (others == 0) fail("reshape: the length -1 in {} could be anything, since another is 0", shape);
        resolved[unknown - shape.begin()] = x.size() / others;
    }
    if (element_count(resolved) != x.size()) {
        fail("reshape: expected a shape with the {} elements of {}, got {}", x.size(), x.shape(), shape);
    }
    return reshaped(std::move(x), resolved);
}

Tensor unsqueeze(Tensor x, Index axis) {
    const int rank = x.rank();
    if (axis < -rank - 1 || axis > rank) fail("unsqueeze: cannot add an axis at {} to shape {}", axis, x.shape());
    const int position = static_cast<int>(axis < 0 ? axis + rank + 1 : axis);
    Shape shape = sub_shape(x.shape(), 0, position);
    shape.push_back(1);
    for (int later = position; later < rank; ++later) shape.push_back(x.shape(later));
    return reshaped(std::move(x), shape);
}

Tensor squeeze(Tensor x, Index axis) {
    const int position = resolve_axis("squeeze", axis, x.shape());
    if (x.shape(position) != 1) fail("squeeze: expected length 1 at axis {}, got shape {}", axis, x.shape());
    Shape shape = sub_shape(x.shape(), 0, position);
    for (int later = position + 1; later < x.rank(); ++later) shape.push_back(x.shape(later));
    return reshaped(std::move(x), shape);
}

Tensor transpose(const Tensor& x) { return x.rank() < 2 ? x : transpose(x, -2, -1); }

Tensor transpose(const Tensor& x, Index axis_a, Index axis_b) {
    Shape order = axes_in_order(x.rank());
    std::swap(order[resolve_axis("transpose", axis_a, x.shape())], order[resolve_axis("transpose", axis_b, x.shape())]);
    return reorder_lazily(x, order);
}

Tensor permute(const Tensor& x, const Axes& order) {
    Shape resolved;
    for (const Index axis : order) resolved.push_back(resolve_axis("permute", axis, x.shape()));
    const Shape all = axes_in_order(x.rank());
    if (!std::is_permutation(resolved.begin(), resolved.end(), all.begin(), all.end())) {
        fail("permute: expected each axis of shape {} once, got {}", x.shape(), resolved);
    }
    return reorder_lazily(x, resolved);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
    if (broadcast_shapes("broadcast_to", x.shape(), shape) != shape) {
        fail("broadcast_to: expected a shape that broadcasts to {}, got {}", shape, x.shape());
    }
    return element_count(shape) == x.size() && !is_tracing() ? reshaped(x, shape) : apply(Broadcast{&shape}, x);
}

Tensor detail::sum_to(Tensor x, const Shape& shape) {
    const AxisSet repeated = repeated_axes(shape, x.shape());
    return reshaped(sum_repeats(std::move(x), repeated), shape);
}

Tensor concat(std::span<const Tensor> parts, Index axis) {
    if (parts.empty()) fail("concat: expected at least one tensor, got none");
    return apply(Concat{resolve_axis("concat", axis, parts[0].shape()), parts[0].dtype()}, Many<Tensor>{parts});
}

Tensor stack(std::span<const Tensor> parts, Index axis) {
    if (parts.empty()) fail("stack: expected at least one tensor, got none");
    PoolVector<Tensor> layers;
    for (const Tensor& part : parts) {
        require_same_dtype("stack", parts[0], part);
        if (part.shape() != parts[0].shape()) {
            fail("stack: expected one shape, got {} and {}", parts[0].shape(), part.shape());
        }
        layers.push_back(unsqueeze(part, axis));
    }
    return concat(layers, axis);
}

std::vector<Tensor> split(const Tensor& x, Index count, Index axis) {
    const Index length = x.shape(resolve_axis("split", axis, x.shape()));
    if (count <= 0 || length % count != 0) {
        fail("split: expected a number of parts that divides axis {} of shape {}, got {}", axis, x.shape(), count);
    }
    return split(x, PoolVector<Index>(static_cast<std::size_t>(count), length / count), axis);
}

std::vector<Tensor> split(const Tensor& x, std::span<const Index> lengths, Index axis) {
    const Index whole = x.shape(resolve_axis("split", axis, x.shape()));
    std::vector<Tensor> parts;
    parts.reserve(lengths.size());
    Index begin = 0;
    for (const Index length : lengths) {
        if (length < 0 || length > whole - begin) break;
        parts.push_back(slice(x, axis, begin, begin + length));
        begin += length;
    }
    if (parts.size() != lengths.size() || begin != whole) {
        fail("split: expected lengths of 0 or more that add up to axis {} of shape {}, got [{}]", axis, x.shape(),
             fmt::join(lengths, ", "));
    }
    return parts;
}

Tensor cast(const Tensor& x, DType dtype) {
    if (x.dtype() == dtype) return x;
    if (dtype == bf16 && is_tracked(x)) {
        fail(
            "cast: bf16 carries no gradient, and this tensor is being differentiated; use mixed_precision, or cast "
            "stop_gradient of it");
    }
    return apply(Cast{x.dtype(), dtype}, x);
}

}  // namespace ebb
