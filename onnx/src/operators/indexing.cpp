#include "ebb/core/detail/ops/axes.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

/// ONNX counts a negative index from the end.
Tensor from_start(const Tensor& indices, Index length) {
    if (indices.dtype() != i64) fail("expected indices that are integers, got {}", indices.dtype());
    const auto* first = in<std::int64_t>(indices);
    if (!is_tracing() && std::all_of(first, first + indices.size(), [](Index i) { return i >= 0; })) return indices;
    return where(indices < 0, indices + length, indices);
}

Tensor run_slice(const Run& x) {
    const Ints starts = x.ints(1), ends = x.ints(2), axes = x.has(3) ? x.ints(3) : ints_of(axes_in_order(x[0].rank()));
    const Ints steps = x.has(4) ? x.ints(4) : Ints(starts.size(), 1);
    if (ends.size() != starts.size() || steps.size() != starts.size() || axes.size() < starts.size()) {
        fail("expected as many ends, axes and steps as its {} starts", starts.size());
    }
    Tensor y = x[0];
    for (std::size_t k = 0; k < starts.size(); ++k) {
        const int axis = resolve_axis("axes", axes[k], y.shape());
        const Index length = y.shape(axis), step = std::clamp(steps[k], -most_elements, most_elements);
        const auto within = [&](Index i, Index low, Index high) {
            return std::max(low, std::min(i < 0 ? i + length : i, high));
        };
        Index begin = within(starts[k], 0, length), end = within(ends[k], 0, length);
        if (step < 0 && length != 0) {
            y = flip(y, axis);
            begin = length - 1 - within(starts[k], 0, length - 1);
            end = length - 1 - within(ends[k], -1, length - 1);
        }
        if (begin != 0 || end != length || std::abs(step) != 1 || is_tracing()) {
            y = slice(y, axis, begin, std::max(begin, end), std::abs(step));
        }
    }
    return y;
}

Tensor run_gather(const Run& x) {
    const int axis = x.axis(0);
    const Tensor indices = from_start(x[1], x[0].shape(axis));
    const bool is_embedding = axis == 0 && x[0].rank() == 2 && is_floating(x[0].dtype());
    return is_embedding ? look_up(x[0], indices, -1, false) : gather(x[0], indices, axis);
}

Tensor run_gather_elements(const Run& x) {
    return take_along(x[0], from_start(x[1], x[0].shape(x.axis(0))), x.axis(0));
}

Tensor run_scatter_elements(const Run& x) {
    const int axis = x.axis(0);
    const Tensor indices = from_start(x[1], x[0].shape(axis));
    if (x.text("reduction", "none") == "none") return put_along(x[0], indices, x[2], axis);
    const Tensor places = take_along(reshape(arange(x[0].size()), x[0].shape()), indices, axis);
    return reshape(scatter_add(reshape(x[0], {x[0].size()}), places, x[2]), x[0].shape());
}

/// The first input with the axes that the second indexes made one, and the positions along that.
std::pair<Tensor, Tensor> as_rows(const Run& x) {
    const Shape &shape = x[0].shape(), &listed = x[1].shape();
    const Index shared = x.whole("batch_dims", 0), depth = listed[-1];
    if (shared < 0 || shared >= listed.rank() || shared + depth > shape.rank()) {
        fail("expected indices that fit the shape {} after {} batch axes, got {}", shape, shared, listed);
    }
    const int first = static_cast<int>(shared), last = static_cast<int>(shared + depth);
    Shape samples = sub_shape(shape, 0, first);
    while (samples.rank() + 1 < listed.rank()) samples.push_back(1);
    Tensor places = reshape(arange(element_count(samples)), samples);
    for (int axis = first; axis < last; ++axis) {
        const Tensor along = from_start(squeeze(slice(x[1], -1, axis - first, axis - first + 1), -1), shape[axis]);
        places = places * shape[axis] + gather(arange(shape[axis]), along);  // The gather checks their range.
    }
    Shape rows{element_count(sub_shape(shape, 0, last))};
    for (int axis = last; axis < shape.rank(); ++axis) rows.push_back(shape[axis]);
    return {reshape(x[0], rows), places};
}

Tensor run_gather_nd(const Run& x) {
    const auto [rows, places] = as_rows(x);
    return gather(rows, places);
}

Tensor run_scatter_nd(const Run& x) {
    const auto [rows, places] = as_rows(x);
    return reshape((x.text("reduction", "none") == "add" ? scatter_add : scatter)(rows, places, x[2], 0), x[0].shape());
}

Tensor run_compress(const Run& x) {
    const bool flat = !x.node.attributes.contains("axis");
    const Tensor kept = masked_select(arange(x[1].size()), x[1]);
    return flat ? gather(reshape(x[0], {x[0].size()}), kept) : gather(x[0], kept, x.axis(0));
}

Tensor run_non_zero(const Run& x) {
    const Tensor mask = cast(x[0], boolean);
    PoolVector<Tensor> rows{zeros({0, static_cast<Index>(value(sum(mask)))}, i64)};
    for (int axis = 0; axis < mask.rank(); ++axis) {
        Tensor places = arange(mask.shape(axis));
        while (places.rank() < mask.rank() - axis) places = unsqueeze(places, -1);
        rows.push_back(unsqueeze(masked_select(places, mask), 0));
    }
    return concat(rows);
}

Tensor run_one_hot(const Run& x) {
    const Index depth = cast(reshape(x[1], {}), i64).data<std::int64_t>()[0], axis = x.whole("axis", -1);
    // Before opset 11 a negative index is out of range.
    const Tensor given = cast(x[0], i64), labels = unsqueeze(x.opset < 11 ? given : from_start(given, depth), axis);
    Tensor classes = arange(depth);
    while (classes.rank() < (axis < 0 ? -axis : labels.rank() - axis)) classes = unsqueeze(classes, -1);
    return where(labels == classes, row(x[2], 1), row(x[2], 0));
}

Tensor run_top_k(const Run& x) {
    auto [values, indices] = topk(x[0], x.whole(1), {.axis = x.axis(-1), .largest = x.flag("largest", true)});
    x.give(1, indices);
    return values;
}

Wire write_slice(const Applied& x) {
    const Index axis = x.whole("axis"), begin = x.whole("begin"), step = x.whole("step");
    const Index end = std::min(begin + x.whole("count") * step, x.shape(0)[axis]);
    return node("Slice", {x[0], Shape{begin}, Shape{end}, Shape{axis}, Shape{step}});
}

Wire write_segment(const Applied& x) {
    return with_shape(sliced(with_shape(x[0], {-1}), 0, x.whole("begin"), x.whole("begin") + x.whole("count")),
                      x.result);
}

/// The shape of the part that is written to, with all its positions along one axis.
Shape written_part(const Applied& x, Index count) {
    Shape part = x.result;
    part[x.whole("axis")] = count;
    return part;
}

Wire write_set_slice(const Applied& x) {
    const Index axis = x.whole("axis"), begin = x.whole("begin"), count = x.whole("count");
    return joined({sliced(x[0], axis, 0, begin), with_shape(x[1], written_part(x, count)),
                   sliced(x[0], axis, begin + count, most_elements)},
                  axis);
}

Export scattering(const char* name, const char* reduction) {
    return {name, [=](const Applied& x) {
                const Index axis = x.whole("axis");
                const Shape part = written_part(x, x.get<Tensor>("positions").size());
                Ints line(part.size(), 1);
                line[axis] = -1;
                const Wire indices = node("Expand", {with_shape(x.wire("positions"), shape_from(line)), part});
                return node("ScatterElements", {x[0], indices, with_shape(x[1], part)},
                            {{"axis", axis}, {"reduction", reduction}});
            }};
}

Wire write_order(const Applied& x) {
    const Wire keys = x[0]->dtype == u8 || x[0]->dtype == boolean ? converted(x[0], i64) : x[0];
    return node("TopK", {keys, Shape{x.whole("count")}},
                {{"axis", x.whole("axis")}, {"largest", x.whole("descending")}})
        .output(1, i64);
}

}  // namespace

Family indexing_family() {
    const auto axis_of = [](const Applied& x) { return NodeAttributes{{"axis", x.whole("axis")}}; };
    return {"indexing",
            {{"Slice", 1, "", run_slice},
             {"Gather", 1, "axis", run_gather},
             {"GatherElements", 11, "axis", run_gather_elements},
             {"GatherND", 11, "batch_dims", run_gather_nd},
             {"ScatterElements", 9, "axis reduction=none|add", run_scatter_elements},
             {"ScatterND", 11, "reduction=none|add", run_scatter_nd},
             {"Compress", 9, "axis", run_compress},
             {"NonZero", 9, "", run_non_zero, from_input(0)},
             {"OneHot", 9, "axis", run_one_hot, from_input(0)},
             {"TopK", 1, "axis largest sorted", run_top_k}},
            {{"slice", write_slice},
             {"segment", write_segment},
             {"row",
              [](const Applied& x) {
                  return node("Gather", {x[0], constant(x.whole("begin"))});
              }},
             {"gather",
              [=](const Applied& x) {
                  return node("Gather", {x[0], x.wire("positions")}, axis_of(x));
              }},
             {"take_along",
              [=](const Applied& x) {
                  return node("GatherElements", {x[0], converted(x[1], i64)}, axis_of(x));
              }},
             {"put_along",
              [=](const Applied& x) {
                  return node("ScatterElements", {x[0], converted(x[1], i64), node("Expand", {x[2], x.shape(1)})},
                              axis_of(x));
              }},
             {"set_slice", write_set_slice},
             {"set_row", write_set_slice},
             scattering("scatter", "none"),
             scattering("scatter_add", "add"),
             {"sort", write_order},
             {"argsort", write_order},
             {"topk", write_order}}};
}

}  // namespace ebb::detail::onnx
