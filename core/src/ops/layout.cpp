#include "ebb/core/layout.hpp"

#include <algorithm>
#include <cstring>

#include "ebb/core/detail/pool.hpp"
#include "ebb/core/detail/track.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/reduce.hpp"
#include "kernels/copy.hpp"
#include "ops/reduction.hpp"
#include "storage.hpp"

namespace ebb {

using namespace detail;

namespace {

Shape axes_in_order(int rank) {
    Shape axes;
    for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
    return axes;
}

Tensor copy_of_view(const Strided& view, const Tensor& x, const Shape& shape) {
    Tensor y = uninitialised(shape, x.dtype());
    tuned<CopyKernels>().copy_view(x.dtype(), view, in<void>(x), y.size(), out<void>(y));
    return y;
}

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

}  // namespace

Tensor detail::reorder(const Tensor& x, const Shape& order) {
    if (order == axes_in_order(x.rank())) return x;
    Shape shape, inverse = order;
    for (int axis = 0; axis < x.rank(); ++axis) {
        shape.push_back(x.shape(order[axis]));
        inverse[order[axis]] = axis;
    }
    Tensor y = copy_of_view(Strided::permuted(x.shape(), order), x, shape);
    if (auto node = track("transpose", y, x)) {
        node.rule([inverse](Backward& back, const Tensor& dy) { back.add(0, reorder(dy, inverse)); });
    }
    return y;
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
    // An adjoint is a flat array too, so the id stays and nothing is recorded.
    return with_shape(std::move(x), resolved);
}

Tensor unsqueeze(Tensor x, Index axis) {
    const int rank = x.rank();
    if (axis < -rank - 1 || axis > rank) fail("unsqueeze: cannot add an axis at {} to shape {}", axis, x.shape());
    const int position = static_cast<int>(axis < 0 ? axis + rank + 1 : axis);
    Shape shape = sub_shape(x.shape(), 0, position);
    shape.push_back(1);
    for (int later = position; later < rank; ++later) shape.push_back(x.shape(later));
    return with_shape(std::move(x), shape);
}

Tensor squeeze(Tensor x, Index axis) {
    const int position = resolve_axis("squeeze", axis, x.shape());
    if (x.shape(position) != 1) fail("squeeze: expected length 1 at axis {}, got shape {}", axis, x.shape());
    Shape shape = sub_shape(x.shape(), 0, position);
    for (int later = position + 1; later < x.rank(); ++later) shape.push_back(x.shape(later));
    return with_shape(std::move(x), shape);
}

Tensor transpose(const Tensor& x) { return x.rank() < 2 ? x : transpose(x, -2, -1); }

Tensor transpose(const Tensor& x, Index axis_a, Index axis_b) {
    Shape order = axes_in_order(x.rank());
    std::swap(order[resolve_axis("transpose", axis_a, x.shape())], order[resolve_axis("transpose", axis_b, x.shape())]);
    return reorder(x, order);
}

Tensor permute(const Tensor& x, const Axes& order) {
    Shape resolved;
    for (const Index axis : order) resolved.push_back(resolve_axis("permute", axis, x.shape()));
    const Shape all = axes_in_order(x.rank());
    if (!std::is_permutation(resolved.begin(), resolved.end(), all.begin(), all.end())) {
        fail("permute: expected each axis of shape {} once, got {}", x.shape(), resolved);
    }
    return reorder(x, resolved);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
    if (broadcast_shapes("broadcast_to", x.shape(), shape) != shape) {
        fail("broadcast_to: expected a shape that broadcasts to {}, got {}", shape, x.shape());
    }
    if (element_count(shape) == x.size()) return with_shape(x, shape);
    Tensor y = copy_of_view(Strided::broadcast(x.shape(), shape), x, shape);
    if (auto node = track("broadcast_to", y, x)) {
        node.rule([from = x.shape()](Backward& back, Tensor& dy) { back.add(0, sum_to(std::move(dy), from)); });
    }
    return y;
}

Tensor detail::sum_to(Tensor x, const Shape& shape) {
    if (x.shape() == shape) return x;
    // One run of adjacent axes at a time, which never needs a transpose.
    const auto repeated = [&](int axis) {
        const int own = axis - (x.rank() - shape.rank());
        return own < 0 || shape[own] == 1;
    };
    for (int first = 0; first < x.rank(); ++first) {
        int last = first;
        while (last < x.rank() && repeated(last)) ++last;
        const auto [outer, length, inner] = split_at(x.shape(), first, last);
        if (length != 1) {
            Shape kept = x.shape();
            for (int axis = first; axis < last; ++axis) kept[axis] = 1;
            x = with_shape(sum(with_shape(std::move(x), {outer, length, inner}), 1), kept);
        }
        first = last;
    }
    return with_shape(std::move(x), shape);
}

Tensor concat(std::span<const Tensor> parts, Index axis) {
    if (parts.empty()) fail("concat: expected at least one tensor, got none");
    const int along = resolve_axis("concat", axis, parts[0].shape());
    Tensor y = uninitialised(joined_shape("concat", parts, along), parts[0].dtype());
    const auto [outer, length, inner] = split_at(y.shape(), along, along + 1);
    const Index step = inner * static_cast<Index>(element_bytes(y.dtype()));

    PoolVector<Operand> operands;
    PoolVector<Index> bounds{0};
    for (const Tensor& part : parts) {
        const Index bytes = part.shape(along) * step;
        for (Index i = 0; i < outer && bytes != 0; ++i) {
            std::memcpy(out<std::byte>(y) + (i * length + bounds.back()) * step, in<std::byte>(part) + i * bytes,
                        bytes);
        }
        operands.push_back(operand(part));
        bounds.push_back(bounds.back() + part.shape(along));
    }
    if (auto node = track_all("concat", y, operands)) {
        node.rule([along, edges = std::move(bounds)](Backward& back, const Tensor& dy) {
            for (std::size_t k = 0; k + 1 < edges.size(); ++k) {
                if (back.needs(k)) back.add(k, slice(dy, along, edges[k], edges[k + 1]));
            }
        });
    }
    return y;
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

Tensor cast(const Tensor& x, DType dtype) {
    if (x.dtype() == dtype) return x;
    Tensor y = uninitialised(x.shape(), dtype);
    convert(x.dtype(), in<void>(x), x.size(), dtype, out<void>(y));
    if (!is_floating(dtype)) return y;
    if (auto node = track("cast", y, x)) {
        node.rule([from = x.dtype()](Backward& back, const Tensor& dy) { back.add(0, cast(dy, from)); });
    }
    return y;
}

}  // namespace ebb
