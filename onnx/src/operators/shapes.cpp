// Making tensors, and moving their elements.

#include <bitset>

#include "ebb/core/detail/ops/axes.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

Tensor run_constant(const Run& x) {
    if (x.node.attributes.size() != 1) fail("expected one attribute, got {}", x.node.attributes.size());
    const Attribute& given = x.node.attributes.begin()->second;
    if (const Index* whole = std::get_if<Index>(&given)) return tensor({*whole}, {}, i64);
    if (const double* number = std::get_if<double>(&given)) return full({}, *number, x.dtype(f32));
    if (const Ints* list = std::get_if<Ints>(&given)) return tensor(*list, i64);
    const Tensor& held = *x.node.find<Tensor>(x.node.attributes.begin()->first);
    return cast(held, x.dtype(held.dtype()));
}

Tensor run_constant_of_shape(const Run& x) {
    const Tensor fill = reshape(x.node.get("value", zeros({})), {});
    return broadcast_to(cast(fill, x.dtype(fill.dtype())), shape_from(x.ints(0)));
}

Tensor run_shape(const Run& x) {
    const Index rank = x[0].rank();
    const auto bound = [&](Index axis) { return std::clamp<Index>(axis < 0 ? axis + rank : axis, 0, rank); };
    const Index start = bound(x.whole("start", 0)), end = bound(x.whole("end", rank));
    return tensor(std::span(x[0].shape().begin() + start, std::max<Index>(end - start, 0)), i64);
}

/// How many steps lead from `start` up to `limit`, or down to it.
double steps_between(Index start, Index limit, Index step) {
    if (step == 0) fail("expected a step other than 0");
    if (step > 0 ? limit <= start : limit >= start) return 0;
    // Distances may need all 64 bits.
    const auto distance = [&](std::uint64_t from, std::uint64_t to) { return step > 0 ? to - from : from - to; };
    const std::uint64_t steps = (distance(start, limit) - 1) / distance(0, step) + 1;
    return static_cast<double>(steps);
}

Tensor run_range(const Run& x) {
    const double count = is_floating(x[0].dtype()) ? std::ceil(value(x[1] - x[0]) / value(x[2]))
                                                   : steps_between(x.whole(0), x.whole(1), x.whole(2));
    if (!(count < static_cast<double>(most_elements))) fail("expected a range that ends, got {} steps", count);
    const Tensor steps = arange(static_cast<Index>(std::max(count, 0.0)), x[0].dtype());
    return reshape(x[0], {}) + steps * reshape(x[2], {});
}

/// `y` in the shape that input `k` gives.
Tensor reshaped_to(const Run& x, const Tensor& y, std::size_t k) {
    Shape shape = shape_from(x.ints(k));
    for (int axis = 0; axis < shape.rank() && !x.flag("allowzero"); ++axis) {
        if (shape[axis] == 0) shape[axis] = y.shape(axis);
    }
    return reshape(y, shape);
}

Tensor run_flatten(const Run& x) {
    const int rank = x[0].rank(), axis = x.whole("axis", 1) == rank ? rank : x.axis(1);
    const AxisSplit parts = split_at(x[0].shape(), axis, rank);
    return reshape(x[0], {parts.outer, parts.length});
}

/// A flag for each axis of a shape of this rank.
std::bitset<Shape::max_rank> marked(const Ints& axes, Index rank) {
    std::bitset<Shape::max_rank> flags;
    for (const Index axis : axes) {
        if (rank > Shape::max_rank) fail("expected at most {} axes, got {}", Shape::max_rank, rank);
        if (axis < -rank || axis >= rank) fail("expected an axis of the {} that there are, got {}", rank, axis);
        flags.set(axis < 0 ? axis + rank : axis);
    }
    return flags;
}

Tensor squeezed(const Tensor& x, const std::optional<Ints>& axes) {
    const auto dropped = marked(axes.value_or(Ints{}), x.rank());
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
        if (axes ? !dropped[axis] : x.shape(axis) != 1) shape.push_back(x.shape(axis));
    }
    return reshape(x, shape);
}

Tensor run_unsqueeze(const Run& x) {
    const Ints axes = x.ints(1, "axes").value_or(Ints{});
    const Index rank = x[0].rank() + std::ssize(axes);
    const auto added = marked(axes, rank);
    Shape shape;
    for (int axis = 0, old = 0; axis < rank; ++axis) shape.push_back(added[axis] ? 1 : x[0].shape(old++));
    return reshape(x[0], shape);
}

Shape order_of(const Run& x) {
    const Ints* given = x.node.find<Ints>("perm");
    Shape order = given != nullptr ? shape_from(*given) : Shape{};
    for (int axis = x[0].rank(); given == nullptr && axis-- > 0;) order.push_back(axis);
    const Shape all = axes_in_order(x[0].rank());
    if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end())) {
        fail("expected each axis of the shape {} once, got {}", x[0].shape(), order);
    }
    return order;
}

Tensor in_order(const Tensor& x, Shape order) {
    if (is_tracing()) return reorder(x, order);
    Shape lengths, moved;
    for (const Index axis : order) {
        lengths.push_back(x.shape(axis));
        if (x.shape(axis) != 1) moved.push_back(axis);
    }
    if (std::is_sorted(moved.begin(), moved.end())) return reshape(x, lengths);
    if (order[-2] != order.rank() - 1) return reorder(x, order);
    // Rows that become columns are most often for a product, which reads a swap of the last two axes at no cost.
    std::swap(order[-2], order[-1]);
    return transpose(reorder(x, order));
}

/// Reshape, swap the last two of three axes, and reshape: which is how PyTorch spells a swap of the last two of any.
Tensor run_fused_swap(const Run& x) {
    const Tensor stacked = reshaped_to(x, x[0], 1), swapped = permute(stacked, {0, 2, 1});
    if (x[0].rank() < 2 || stacked.shape(1) != x[0].shape(-2) || stacked.shape(2) != x[0].shape(-1)) {
        return reshaped_to(x, swapped, 2);
    }
    Shape shape = x[0].shape();
    std::swap(shape[-2], shape[-1]);
    return shape_from(x.ints(2)) == shape ? transpose(x[0]) : reshaped_to(x, swapped, 2);
}

/// Transpose, squeeze, and take one row, as PyTorch parts queries, keys and values. The row is taken first.
Tensor run_fused_pick(const Run& x) {
    const Shape order = order_of(x);
    const Tensor picked = in_order(gather(x[0], reshape(x[2], {1}), order[0]), order);
    return squeeze(squeezed(picked, x.ints(1)), 0);
}

Tensor run_split(const Run& x) {
    const int axis = x.axis(0);
    const Index count = std::ssize(x.node.outputs), length = x[0].shape(axis), each = (length + count - 1) / count;
    Ints lengths = x.ints(1, "split").value_or(Ints{});
    for (Index k = lengths.empty() ? 0 : count; k < count; ++k)
        lengths.push_back(std::clamp<Index>(length - k * each, 0, each));
    if (std::ssize(lengths) != count) fail("expected a length for each of {} outputs, got {}", count, lengths.size());
    std::vector<Tensor> parts = split(x[0], lengths, axis);
    for (Index k = 1; k < count; ++k) x.give(k, std::move(parts[k]));
    return parts[0];
}

Tensor run_pad(const Run& x) {
    const Ints pads = x.ints(1);
    const Ints axes = x.has(3) ? x.ints(3) : ints_of(axes_in_order(x[0].rank()));
    if (pads.size() != 2 * axes.size()) fail("expected {} pads, got {}", 2 * axes.size(), pads.size());
    Tensor y = x[0];
    std::vector<std::pair<Index, Index>> amounts(y.rank());
    for (std::size_t k = 0; k < axes.size(); ++k) {
        const int axis = resolve_axis("axes", axes[k], y.shape());
        const Index before = std::max(pads[k], -most_elements), after = std::max(pads[k + axes.size()], -most_elements);
        amounts[axis] = {std::max<Index>(before, 0), std::max<Index>(after, 0)};
        if (std::min(before, after) >= 0) continue;
        y = slice(y, axis, amounts[axis].first - before, y.shape(axis) + std::min<Index>(after, 0));
    }
    const std::string_view mode = x.text("mode", "constant");
    if (mode == "constant") {
        if (!x.has(2) || y.dtype() != i64) return pad(y, amounts, {.value = x.has(2) ? value(x[2]) : 0});
        // `pad` takes its value as a double, which would round it.
        const Tensor fill = reshape(x[2], {});
        return pad(y - fill, amounts) + fill;
    }
    return pad(y, amounts,
               {mode == "edge"   ? PadMode::replicate
                : mode == "wrap" ? PadMode::circular
                                 : PadMode::reflect});
}

Index block_of(const Run& x) {
    const Index block = x.whole("blocksize", 0);
    if (x[0].rank() != 4 || block < 1 || block > 1 << 16) {
        fail("expected four axes and a blocksize from 1 to {}, got {} and {}", 1 << 16, x[0].shape(), block);
    }
    return block;
}

Tensor run_depth_to_space(const Run& x) {
    const Index block = block_of(x), batch = x[0].shape(0), channels = x[0].shape(1) / (block * block);
    const Index height = x[0].shape(2), width = x[0].shape(3);
    const Tensor moved =
        x.choice("mode", {"DCR", "CRD"}) == "DCR"
            ? permute(reshape(x[0], {batch, block, block, channels, height, width}), {0, 3, 4, 1, 5, 2})
            : permute(reshape(x[0], {batch, channels, block, block, height, width}), {0, 1, 4, 2, 5, 3});
    return reshape(moved, {batch, channels, height * block, width * block});
}

Tensor run_space_to_depth(const Run& x) {
    const Index block = block_of(x), batch = x[0].shape(0), channels = x[0].shape(1);
    const Index height = x[0].shape(2) / block, width = x[0].shape(3) / block;
    const Tensor moved = permute(reshape(x[0], {batch, channels, height, block, width, block}), {0, 3, 5, 1, 2, 4});
    return reshape(moved, {batch, channels * block * block, height, width});
}

Tensor run_eye_like(const Run& x) {
    const std::optional<DType> dtype = widened(x.whole("dtype", element_of(x[0].dtype())));
    if (!dtype || x[0].rank() != 2) fail("expected a matrix and a known dtype, got the shape {}", x[0].shape());
    const Tensor offsets = arange(x[0].shape(1)) - unsqueeze(arange(x[0].shape(0)), 1);
    return cast(offsets == tensor({x.whole("k", 0)}, i64), x.dtype(*dtype));
}

Tensor run_trilu(const Run& x) {
    const Index diagonal = x.has(1) ? x.whole(1) : 0;
    return x.flag("upper", true) ? triu(x[0], diagonal) : tril(x[0], diagonal);
}

Wire write_pad(const Applied& x) {
    const auto mode = static_cast<PadMode>(x.whole("mode"));
    const Shape &before = x.list("before"), &after = x.list("after");
    if (mode == PadMode::circular) {  // Pad has it only from opset 19.
        Wire y = x[0];
        for (int axis = 0; axis < before.rank(); ++axis) {
            if (before[axis] != 0 || after[axis] != 0) {
                const Index length = x.shape(0)[axis];
                y = joined({sliced(y, axis, length - before[axis], length), y, sliced(y, axis, 0, after[axis])}, axis);
            }
        }
        return y;
    }
    Ints pads = ints_of(before);
    pads.insert(pads.end(), after.begin(), after.end());
    if (mode == PadMode::constant) return node("Pad", {x[0], pads, constant(x.number("value"), x.dtype)});
    return node("Pad", {x[0], pads}, {{"mode", mode == PadMode::reflect ? "reflect" : "edge"}});
}

Wire write_flip(const Applied& x) {
    const Ints backwards(x.list("axes").size(), -1), past_start(backwards.size(), -most_elements);
    return backwards.empty() ? x[0] : node("Slice", {x[0], backwards, past_start, x.list("axes"), backwards});
}

Wire write_roll(const Applied& x) {
    const Index axis = x.whole("axis");
    const Wire length = Shape{x.result[axis]}, cut = length - node("Mod", {Shape{x.whole("shift")}, length});
    return joined({node("Slice", {x[0], cut, length, Shape{axis}}), node("Slice", {x[0], Shape{0}, cut, Shape{axis}})},
                  axis);
}

/// `lengths`, with ones in front up to `rank`.
Shape lengthened(const Shape& lengths, int rank) {
    Ints all(rank - lengths.rank(), 1);
    all.insert(all.end(), lengths.begin(), lengths.end());
    return shape_from(all);
}

Wire write_tile(const Applied& x) {
    const int rank = x.result.rank();
    return node("Tile", {with_shape(x[0], lengthened(x.shape(0), rank)), lengthened(x.list("repeats"), rank)});
}

Wire write_diag(const Applied& x) {
    if (x.result.rank() == 1) {
        const Index step = x.shape(0)[1] + 1;
        return node("Gather", {with_shape(x[0], {-1}), counting(x.result[0]) * constant(step)});
    }
    const Wire places = counting(x.result[0]);
    return chosen(node(boolean, "Equal", {with_shape(places, {-1, 1}), places}), x[0], constant(0, x.dtype));
}

Export triangle(const char* name, Index upper) {
    return {name, [=](const Applied& x) {
                return node("Trilu", {x[0], constant(x.whole("diagonal"))}, {{"upper", upper}});
            }};
}

}  // namespace

Family shape_family() {
    return {"shapes",
            {{"Constant", 1, "value value_float value_floats value_int value_ints", run_constant},
             {"ConstantOfShape", 9, "value", run_constant_of_shape},
             {"Shape", 1, "start end", run_shape, from_input(0)},
             {"Size", 1, "", [](const Run& x) { return tensor({x[0].size()}, {}, i64); }, from_input(0)},
             {"Range", 11, "", run_range, from_input(0)},
             {"EyeLike", 9, "dtype k", run_eye_like, from_input(0)},
             {"Reshape", 5, "allowzero", [](const Run& x) { return reshaped_to(x, x[0], 1); }},
             {"Flatten", 1, "axis", run_flatten},
             {"Squeeze", 1, "axes", [](const Run& x) { return squeezed(x[0], x.ints(1, "axes")); }},
             {"Unsqueeze", 1, "axes", run_unsqueeze},
             {"Transpose", 1, "perm", [](const Run& x) { return in_order(x[0], order_of(x)); }},
             {"Expand", 8, "",
              [](const Run& x) {
                  return broadcast_to(x[0], broadcast_shapes("shape", x[0].shape(), shape_from(x.ints(1))));
              }},
             {"Concat", 4, "axis", [](const Run& x) { return concat(x.all(), x.whole("axis", 0)); }},
             {"Split", 2, "axis split num_outputs", run_split},
             {"Tile", 6, "", [](const Run& x) { return tile(x[0], shape_from(x.ints(1))); }},
             {"Pad", 2, "mode=constant|reflect|edge|wrap", run_pad, from_input(1)},
             {"DepthToSpace", 1, "blocksize mode", run_depth_to_space},
             {"SpaceToDepth", 1, "blocksize", run_space_to_depth},
             {"Trilu", 14, "upper", run_trilu},
             {"ebb.Swap", 1, "", run_fused_swap},
             {"ebb.Pick", 1, "", run_fused_pick}},
            {{"full",
              [](const Applied& x) {
                  return node("Expand", {cast(x[0]->value.value_or(Tensor{}), x.dtype), x.result});
              }},
             {"arange", [](const Applied& x) { return counting(x.result[0]); }},
             {"reshape", [](const Applied& x) { return with_shape(x[0], x.result); }},
             {"transpose", [](const Applied& x) { return permuted(x[0], ints_of(x.list("order"))); }},
             {"broadcast_to",
              [](const Applied& x) {
                  return node("Expand", {x[0], x.result});
              }},
             {"concat",
              [](const Applied& x) {
                  std::vector<Wire> parts = x.inputs;
                  std::erase_if(parts, [](const Wire& part) { return !part; });
                  return joined(std::move(parts), x.whole("axis"));
              }},
             {"tile", write_tile},
             {"pad", write_pad},
             {"flip", write_flip},
             {"roll", write_roll},
             {"diag", write_diag},
             triangle("tril", 0),
             triangle("triu", 1)}};
}

}  // namespace ebb::detail::onnx
