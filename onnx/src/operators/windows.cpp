// Convolutions and pools.

#include "ebb/core/detail/ops/windows.hpp"
#include "operators/lengths.hpp"
#include "operators/operators.hpp"

namespace ebb::detail::onnx {
namespace {

constexpr Index longest_window = 1 << 20, most_pixels = 1 << 28;

int spatial_axes_of(const Run& x) {
    const int axes = x.floating(0).rank() - 2;
    if (axes < 1 || axes > most_spatial_axes || Size3d::from(x[0].shape(), axes).volume() == 0 || x[0].shape(1) == 0) {
        fail("expected [batch, channels, ...] with 1 to 3 spatial axes, none empty, got {}", x[0].shape());
    }
    return axes;
}

/// Part `part` of an attribute that has `parts` numbers for each axis. The axes that the image lacks get `usual`.
Size3d per_axis(const Run& x, const char* name, Index usual, int part = 0, int parts = 1) {
    const int axes = spatial_axes_of(x);
    const Ints* given = x.node.find<Ints>(name);
    Size3d sizes = usual;
    if (given == nullptr) return sizes;
    const auto in_range = [&](Index size) { return size >= usual && size <= longest_window; };
    if (std::ssize(*given) != Index{parts} * axes || !std::all_of(given->begin(), given->end(), in_range)) {
        fail("expected {} {} from {} to {}", parts * axes, name, usual, longest_window);
    }
    for (int axis = 0; axis < axes; ++axis) sizes[most_spatial_axes - axes + axis] = (*given)[part * axes + axis];
    return sizes;
}

/// Some exporters write an empty text for the default.
std::string_view auto_pad(const Run& x) {
    return x.text("auto_pad", "").empty() ? "NOTSET"
                                          : x.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

bool pads_itself(const Run& x) { return auto_pad(x).starts_with("SAME"); }

Window window_of(const Run& x, Size3d size) {
    const auto padding = [&](int side) { return auto_pad(x) == "NOTSET" ? per_axis(x, "pads", 0, side, 2) : 0; };
    return {spatial_axes_of(x), size, per_axis(x, "strides", 1), padding(0), padding(1), per_axis(x, "dilations", 1)};
}

void share_padding(const Run& x, Window& window, int axis, Index total) {
    window.before[axis] = auto_pad(x) == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.after[axis] = total - window.before[axis];
}

/// The kernels count a padded image's elements without looking for overflow.
void require_room(const Window& window, Size3d image) {
    const Shape padded = window.padded(image).after({}, window.axes);
    if (element_count(padded) > most_pixels)
        fail("expected at most {} pixels with the padding, got {}", most_pixels, padded);
}

/// The window as it slides over the first input, where it must fit.
Window sliding_window(const Run& x, Size3d size) {
    Window window = window_of(x, size);
    window.same = auto_pad(x) == "SAME_UPPER";
    const Size3d image = Size3d::from(x[0].shape(), window.axes);
    for (int axis = 0; axis < most_spatial_axes; ++axis) {
        const Index last_start = (image[axis] - 1) / window.stride[axis] * window.stride[axis];
        if (pads_itself(x))
            share_padding(x, window, axis, std::max<Index>(last_start + window.extent(axis) - image[axis], 0));
        const Index reach = x.flag("ceil_mode") ? window.stride[axis] - 1 : 0;
        if (window.padded(image)[axis] + reach < window.extent(axis))
            fail("its window does not fit the shape {}", x[0].shape());
    }
    require_room(window, image);
    return window;
}

/// Checks the weight, [rows, columns / groups, kernel...], and gives the kernel's size.
Size3d kernel_of(const Run& x, bool transposed) {
    const Tensor& weight = x[1];
    const Index groups = x.whole("group", 1), channels = x[0].shape(1);
    if (weight.dtype() != x[0].dtype() || weight.rank() != spatial_axes_of(x) + 2 || weight.size() == 0 || groups < 1 ||
        weight.shape(0) % groups != 0 || channels != (transposed ? weight.shape(0) : weight.shape(1) * groups)) {
        fail("expected an input that fits its weight, {} {} in {} groups, got {} {}", weight.dtype(), weight.shape(),
             groups, x[0].dtype(), x[0].shape());
    }
    return Size3d::from(weight.shape(), spatial_axes_of(x));
}

const Tensor* bias_of(const Run& x, Index channels) { return x.has(2) ? &x.shaped(2, {channels}) : nullptr; }

Tensor run_conv(const Run& x) {
    const Window window = sliding_window(x, kernel_of(x, false));
    const Size3d image = Size3d::from(x[0].shape(), window.axes);
    const Index channels = x[1].shape(0);
    return convolve({x[0].shape(0), x[0].shape(1), channels, x.whole("group", 1), image, window.places(image), window},
                    x[0], x[1], bias_of(x, channels), x.activation());
}

Size3d grown_by(const Window& window, Size3d image) {
    return for_each_axis([&](int axis) {
        return (image[axis] - 1) * window.stride[axis] + window.extent(axis) - window.before[axis] - window.after[axis];
    });
}

Tensor run_conv_transpose(const Run& x) {
    Window window = window_of(x, kernel_of(x, true));
    const Size3d image = Size3d::from(x[0].shape(), window.axes), extra = per_axis(x, "output_padding", 0);
    const bool has_size = x.node.attributes.contains("output_shape");
    if (has_size || pads_itself(x)) window.before = window.after = 0;
    Size3d output = per_axis(x, "output_shape", 1);
    for (int axis = 0; axis < most_spatial_axes; ++axis) {
        const Index natural = grown_by(window, image)[axis] + extra[axis];
        if (!has_size) output[axis] = pads_itself(x) ? image[axis] * window.stride[axis] : natural;
        if (output[axis] < natural) share_padding(x, window, axis, natural - output[axis]);
        const Index beyond = output[axis] - grown_by(window, image)[axis];
        if (output[axis] < 1 || beyond >= std::max(window.stride[axis], window.dilation[axis])) {
            fail("its padding does not fit an input of shape {}", x[0].shape());
        }
    }
    const Index groups = x.whole("group", 1), channels = x[1].shape(1) * groups;
    require_room(window, output);
    return convolve_transposed({x[0].shape(0), channels, x[0].shape(1), groups, output, image, window}, x[0], x[1],
                               bias_of(x, channels));
}

Tensor framed_by(const Tensor& x, int axes, Size3d before, Size3d after, double fill) {
    std::vector<std::pair<Index, Index>> amounts;
    for (int axis = most_spatial_axes - axes; axis < most_spatial_axes; ++axis)
        amounts.emplace_back(before[axis], after[axis]);
    return pad(x, amounts, {.value = fill});
}

/// ebb's pools pad by at most half a window; for more, the image is padded first.
Tensor pooled(Tensor (*pool)(const Tensor&, const Window&), const Tensor& x, Window window, double fill) {
    const Size3d widest = for_each_axis([&](int axis) { return std::max(window.before[axis], window.after[axis]); });
    if (for_each_axis([&](int axis) { return std::min(widest[axis], window.size[axis] / 2); }) == widest)
        return pool(x, window);
    const Tensor framed = framed_by(x, window.axes, window.before, window.after, fill);
    window.before = window.after = 0;
    return pool(framed, window);
}

/// With `ceil_mode` a last window may overhang, as long as it starts before the padding at the end.
Window with_overhang(const Run& x, Window window) {
    const Size3d image = Size3d::from(x[0].shape(), window.axes), padded = window.padded(image);
    for (int axis = 0; axis < most_spatial_axes && x.flag("ceil_mode"); ++axis) {
        const Index stride = window.stride[axis],
                    start = (padded[axis] - window.size[axis] + stride - 1) / stride * stride;
        if (start < window.before[axis] + image[axis]) window.after[axis] += start + window.size[axis] - padded[axis];
    }
    return window;
}

Tensor run_max_pool(const Run& x) {
    const Window window = with_overhang(x, sliding_window(x, per_axis(x, "kernel_shape", 1)));
    return pooled(max_pool, x[0], window, -std::numeric_limits<double>::infinity());
}

Tensor run_average_pool(const Run& x) {
    const Window given = sliding_window(x, per_axis(x, "kernel_shape", 1));
    Window window = with_overhang(x, given);
    Tensor means = pooled(mean_pool, x[0], window, 0);
    const bool counts_padding = x.flag("count_include_pad");
    if (counts_padding ? window == given : window.before == 0 && window.after == 0) return means;

    // ebb's mean counts all the padding, so it is divided by the share of each window that should count.
    Size3d counted = Size3d::from(x[0].shape(), window.axes);
    if (counts_padding) {
        counted = given.padded(counted);
        window.before = 0;
        window.after = for_each_axis([&](int axis) { return window.after[axis] - given.after[axis]; });
    }
    return means / pooled(mean_pool, ones(counted.after({1, 1}, window.axes), means.dtype()), window, 0);
}

template <bool largest>
Tensor run_global_pool(const Run& x) {
    const int axes = spatial_axes_of(x);
    if (largest) return adaptive_max_pool(x[0], axes, 1);
    const auto [batch, channels, pixels] = split_at(x[0].shape(), 1, 2);
    return reshape(mean(reshape(x[0], {batch, channels, pixels}), 2), Size3d(1).after({batch, channels}, axes));
}

NodeAttributes window_attributes(const Applied& x) {
    Ints pads = ints_of(x.list("padding_before"));
    pads.insert(pads.end(), x.list("padding_after").begin(), x.list("padding_after").end());
    return {{"kernel_shape", ints_of(x.list("size"))}, {"strides", ints_of(x.list("stride"))}, {"pads", pads}};
}

NodeAttributes convolution_attributes(const Applied& x) {
    NodeAttributes attributes = window_attributes(x);
    attributes.insert({{"dilations", ints_of(x.list("dilation"))}, {"group", x.whole("groups")}});
    return attributes;
}

/// The input with the "same" padding of a window, filled with `fill`, as the graph works it out from its lengths.
Wire padded_same(const Applied& x, const Wire& images, double fill) {
    std::vector<Wire> before{Ints{0, 0}}, after = before;
    for (int axis = 0; axis < x.list("size").rank(); ++axis) {
        const Wire length = before_axes(length_along(images, 2 + axis), 1), stride = constant(x.list("stride")[axis]);
        const Wire extent = constant(x.list("dilation")[axis] * (x.list("size")[axis] - 1) + 1);
        const Wire total = node("Max", {(length - 1) / stride * stride + extent - length, constant(0)});
        before.push_back(total / 2);
        after.push_back(total - before.back());
    }
    before.insert(before.end(), after.begin(), after.end());
    return node("Pad", {images, joined(std::move(before), 0), constant(fill, x.dtype)});
}

/// A node whose window slides over its first input. With a stride, "same" padding depends on the lengths. `auto_pad`
/// says so, but runtimes refuse it with a dilation, and crop the image where the stride is longer than the window.
Wire write_sliding(const Applied& x, const char* op, std::vector<Wire> inputs, NodeAttributes attributes, double fill) {
    bool follows_lengths = false, is_plain = true;
    for (int axis = 0; x.flag("same") && axis < x.list("size").rank(); ++axis) {
        const Index size = x.list("size")[axis], stride = x.list("stride")[axis];
        follows_lengths |= size > 1 && stride > 1;
        is_plain &= size >= stride && x.list("dilation")[axis] == 1;
    }
    if (follows_lengths) {
        attributes.erase("pads");
        if (is_plain) attributes["auto_pad"] = "SAME_UPPER";
        if (!is_plain) inputs[0] = padded_same(x, inputs[0], fill);
    }
    return node(op, std::move(inputs), std::move(attributes));
}

Wire write_transposed(const Applied& x) {
    NodeAttributes attributes = convolution_attributes(x);
    Ints extra;
    for (int axis = 0; axis < x.list("size").rank(); ++axis) {
        const Index padded = x.result[2 + axis] + x.list("padding_before")[axis] + x.list("padding_after")[axis];
        const Index extent = x.list("dilation")[axis] * (x.list("size")[axis] - 1) + 1;
        extra.push_back(padded - (x.shape(0)[2 + axis] - 1) * x.list("stride")[axis] - extent);
    }
    attributes["output_padding"] = extra;
    return node("ConvTranspose", x.inputs, std::move(attributes));
}

/// ebb's pools take any leading axes, and ONNX's two.
Wire write_pool(const Applied& x, const char* op, NodeAttributes attributes, double fill) {
    const int axes = x.list("size").rank();
    attributes.merge(window_attributes(x));
    if (x.result.rank() == axes + 2) return write_sliding(x, op, {x[0]}, std::move(attributes), fill);
    const Shape images = Size3d::from(x.shape(0), axes).after({-1, 1}, axes);
    return with_shape(write_sliding(x, op, {with_shape(x[0], images)}, std::move(attributes), fill), x.result);
}

/// Reduces one axis of `x`, which has `rank`, to that many `even_bin`s. Each is gathered into a row as long as the
/// widest could be, and repeats its last element to fill it.
Wire binned(const Wire& x, int rank, int axis, Index bins, bool largest) {
    const Wire length = length_along(x, axis), count = constant(bins), i = with_shape(counting(bins), {-1, 1});
    const Wire begin = i * length / count, end = ((i + 1) * length + count - 1) / count;
    const Wire places = begin + counting((length + count - 1) / count + 1);
    const Wire rows = node("Gather", {x, node("Min", {places, end - 1})}, {{"axis", axis}});
    if (largest) return node("ReduceMax", {rows}, {{"axes", Ints{axis + 1}}, {"keepdims", 0}});
    const Wire counted = chosen(before_axes(places < end, rank - 1 - axis), rows, constant(0, x->dtype));
    const Wire widths = before_axes(with_shape(converted(end - begin, x->dtype), {-1}), rank - 1 - axis);
    return node("ReduceSum", {counted, Shape{axis + 1}}, {{"keepdims", 0}}) / widths;
}

/// ONNX has no adaptive pools, and the window of another pool could not follow a free length.
Wire write_adaptive(const Applied& x, const Shape& bins, bool largest) {
    if (element_count(bins) == 1) return node(largest ? "GlobalMaxPool" : "GlobalAveragePool", {x[0]});
    Wire y = x[0];
    for (int axis = 2; axis < x.result.rank(); ++axis) y = binned(y, x.result.rank(), axis, bins[axis - 2], largest);
    return y;
}

}  // namespace

Family window_family() {
    return {
        "convolutions and pools",
        {{"Conv", 1, "auto_pad dilations group kernel_shape pads strides", run_conv},
         {"ConvTranspose", 1, "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
          run_conv_transpose},
         {"MaxPool", 1, "auto_pad ceil_mode dilations=1 kernel_shape pads storage_order strides", run_max_pool, 0,
          SIZE_MAX, 1},
         {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations=1 kernel_shape pads strides",
          run_average_pool},
         {"GlobalMaxPool", 1, "", run_global_pool<true>},
         {"GlobalAveragePool", 1, "", run_global_pool<false>}},
        {{"convolve",
          [](const Applied& x) { return write_sliding(x, "Conv", x.inputs, convolution_attributes(x), 0); }},
         {"convolve_transposed", write_transposed},
         {"max_pool",
          [](const Applied& x) { return write_pool(x, "MaxPool", {}, -std::numeric_limits<double>::infinity()); }},
         {"mean_pool",
          [](const Applied& x) {
              return write_pool(x, "AveragePool", {{"count_include_pad", 1}}, 0);
          }},
         {"global_max_pool", [](const Applied& x) { return node("Flatten", {node("GlobalMaxPool", x.inputs)}); }},
         {"global_mean_pool", [](const Applied& x) { return node("Flatten", {node("GlobalAveragePool", x.inputs)}); }},
         {"adaptive_max_pool", [](const Applied& x) { return write_adaptive(x, x.list("bins"), true); }},
         {"adaptive_mean_pool", [](const Applied& x) { return write_adaptive(x, x.list("size"), false); }}}};
}

}  // namespace ebb::detail::onnx
