#include "images/sliding.hpp"

#include <algorithm>

#include "layer_support.hpp"

namespace ebb::detail {
namespace {

/// `text(axis)` for each of the last `axes`, with commas between.
std::string listed_by_axis(int axes, FunctionRef<std::string(int)> text) {
    std::string list = text(most_spatial_axes - axes);
    for (int axis = most_spatial_axes - axes + 1; axis < most_spatial_axes; ++axis) list += ", " + text(axis);
    return list;
}

Size3d least_image(const Sliding& sliding) {
    const Window& window = sliding.window;
    return for_each_axis([&](int axis) {
        return sliding.same ? 1 : std::max<Index>(1, window.extent(axis) - window.before[axis] - window.after[axis]);
    });
}

}  // namespace

bool is_same_padding(const char* word) {
    const std::string_view text = word != nullptr ? word : "";
    if (text != "same") fail(R"(padding: expected sizes or "same", got "{}")", text);
    return true;
}

std::string spelled(Size3d size, int axes) {
    const Shape lengths = size.after({}, axes);
    if (std::count(lengths.begin(), lengths.end(), size.width) == axes) return std::to_string(size.width);
    return "{" + listed_by_axis(axes, [&](int axis) { return std::to_string(size[axis]); }) + "}";
}

void Sliding::check() const {
    const auto require = [&](const char* what, Size3d size, Index least) {
        const auto [smallest, largest] = std::minmax({size.depth, size.height, size.width});
        if (smallest >= least && largest <= size_limit) return;
        fail("{}: expected a {} from {} to {}, got {}", layer, what, least, size_limit,
             least == 0 ? spelled_padding() : spelled(size, window.axes));
    };
    require("window", window.size, 1);
    require("stride", window.stride, 1);
    require("padding", window.before, 0);
    require("padding", window.after, 0);
    require("dilation", window.dilation, 1);
}

Window Sliding::over(Size3d image) const {
    Window padded = window;
    padded.same = same;
    for (int axis = 0; same && axis < most_spatial_axes; ++axis) {
        const Index last_start = (image[axis] - 1) / window.stride[axis] * window.stride[axis];
        const Index missing = std::max<Index>(last_start + window.extent(axis) - image[axis], 0);
        padded.before[axis] = missing / 2;
        padded.after[axis] = missing - missing / 2;
    }
    return padded;
}

bool Sliding::fits(const Tensor& x) const {
    if (x.rank() <= window.axes) return false;
    const Size3d image = Size3d::from(x.shape(), window.axes), least = least_image(*this);
    return image.depth >= least.depth && image.height >= least.height && image.width >= least.width;
}

std::string Sliding::least_shape() const {
    const Size3d least = least_image(*this);
    return fmt::format("[batch, channels, {}]",
                       listed_by_axis(window.axes, [&](int axis) { return fmt::format("{} or more", least[axis]); }));
}

std::string Sliding::option(const char* name, Size3d size, Size3d usual) const {
    return size == usual ? "" : fmt::format(", {} {}", name, spelled(size, window.axes));
}

std::string Sliding::padding_option() const {
    return same || window.before != 0 || window.after != 0 ? ", padding " + spelled_padding() : "";
}

std::string Sliding::spelled_padding() const {
    if (same) return "same";
    if (window.before == window.after) return spelled(window.before, window.axes);
    const auto margins = [&](int axis) { return fmt::format("{{{}, {}}}", window.before[axis], window.after[axis]); };
    return "{" + listed_by_axis(window.axes, margins) + "}";
}

Shape checked_lengths(const char* layer, const Shape& size) {
    const auto in_range = [](Index length) { return length >= 1 && length <= size_limit; };
    if (size.empty() || size.rank() > most_spatial_axes || !std::all_of(size.begin(), size.end(), in_range)) {
        fail("{}: expected a size of one to three lengths from 1 to {}, got {}", layer, size_limit, size);
    }
    return size;
}

int spatial_axes(FunctionRef<std::string()> label, const Tensor& x, int count) {
    const int axes = x.rank() - 2;
    if (axes < 1 || axes > most_spatial_axes || (count > 1 && axes != count) ||
        Size3d::from(x.shape(), axes).volume() == 0) {
        wrong_input_shape(label(), nullptr,
                          fmt::format("[batch, channels, ...] with {} spatial axes, none empty",
                                      count > 1 ? std::to_string(count) : "1 to 3"),
                          x);
    }
    if (!is_floating(x.dtype())) not_floating(label().c_str(), x.dtype());
    return axes;
}

Size3d size_from(const Shape& lengths, int axes) {
    return Size3d::from(lengths.rank() == 1 ? Shape{lengths[0], lengths[0], lengths[0]} : lengths, axes);
}

}  // namespace ebb::detail
