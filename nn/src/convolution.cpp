#include "ebb/nn/convolution.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "layer_support.hpp"

namespace ebb {

using namespace detail;

namespace {

/// Small enough that no sum of products of sizes overflows.
constexpr Index size_limit = Index{1} << 24;

std::string spelled(Size2d size) {
    return size.height == size.width ? std::to_string(size.height) : fmt::format("{{{}, {}}}", size.height, size.width);
}

/// ", name size", unless the size is the usual one.
std::string option(const char* name, Size2d size, Size2d usual) {
    return size == usual ? "" : fmt::format(", {} {}", name, spelled(size));
}

void require_size(const char* layer, const char* what, Size2d size, Index least) {
    if (std::min(size.height, size.width) < least || std::max(size.height, size.width) > size_limit) {
        fail("{}: expected a {} from {} to {}, got {}", layer, what, least, size_limit, spelled(size));
    }
}

Window checked(const char* layer, const Window& window) {
    require_size(layer, "window", window.size, 1);
    require_size(layer, "stride", window.stride, 1);
    require_size(layer, "padding", window.padding, 0);
    require_size(layer, "dilation", window.dilation, 1);
    return window;
}

/// A weight [rows, columns / groups, height, width].
Param initial_kernel(const char* layer, Index rows, Index columns, Size2d kernel, const auto& options) {
    checked(layer, {kernel, options.stride, options.padding, options.dilation});
    const Index groups = positive(layer, "number of groups", options.groups);
    for (const Index channels : {rows, columns}) {
        if (positive(layer, "number of channels", channels) % groups != 0) {
            fail("{}: expected channels that divide into {} groups, got {}", layer, groups, channels);
        }
    }
    return initial_weight(layer, {rows, columns / groups, kernel.height, kernel.width}, options.dtype, options.init,
                          options.rng);
}

/// The layer's window. Its fields are public, so each call checks them again.
Window window_of(const char* name, const auto& layer) {
    const Param& weight = layer.weight;
    if (weight.rank() != 4 || weight.size() == 0 || layer.groups < 1 || weight.shape(0) % layer.groups != 0) {
        layer_failed(name, identity(weight),
                     fmt::format("expected a weight with four axes, the first in {} groups, got {}", layer.groups,
                                 weight.shape()));
    }
    return checked(name, {{weight.shape(2), weight.shape(3)}, layer.stride, layer.padding, layer.dilation});
}

/// The size of the images in `x`. Throws unless it and the bias suit a layer from `in` channels to `out`.
Size2d checked_images(const auto& layer, const Tensor& x, Index in, Index out) {
    if (layer.bias.has_value()) require_like(layer, "bias", layer.bias, {out}, layer.weight.dtype());
    if ((x.rank() != 3 && x.rank() != 4) || x.shape(-3) != in || x.shape(-2) == 0 || x.shape(-1) == 0) {
        wrong_input_shape(layer.label(), identity(layer.weight),
                          fmt::format("[batch, {}, height, width] for its weight {}", in, layer.weight.shape()), x);
    }
    if (x.dtype() != layer.weight.dtype()) wrong_input_dtype(layer.label(), layer.weight, x);
    return {x.shape(-2), x.shape(-1)};
}

void require_fit(const auto& layer, const void* cell, const Window& window, const Tensor& x) {
    const Index height = std::max<Index>(1, window.extent().height - 2 * window.padding.height);
    const Index width = std::max<Index>(1, window.extent().width - 2 * window.padding.width);
    if (x.rank() < 3 || x.shape(-2) < height || x.shape(-1) < width) {
        wrong_input_shape(layer.label(), cell, fmt::format("[batch, channels, {} or more, {} or more]", height, width),
                          x);
    }
}

Index batch_of(const Tensor& x) { return x.rank() == 4 ? x.shape(0) : 1; }

Tensor run(decltype(convolve) op, const Convolution& sizes, const auto& layer, const Tensor& x) {
    const bool single = x.rank() == 3;
    Tensor y = op(sizes, single ? unsqueeze(x, 0) : x, *Reading(layer.weight), Reading(layer.bias).get());
    if (single) y = squeeze(std::move(y), 0);
    return layer.activation != nullptr ? layer.activation(y) : y;
}

std::string describe(const char* name, const auto& layer, bool transposed, const std::string& more) {
    const Param& weight = layer.weight;
    if (weight.rank() != 4) return name;
    const Index rows = weight.shape(0), columns = weight.shape(1) * layer.groups;
    return fmt::format("{}{{{}, {}, {}{}{}{}{}{}{}}}", name, transposed ? rows : columns, transposed ? columns : rows,
                       spelled({weight.shape(2), weight.shape(3)}),
                       label_options(layer.activation, layer.bias.has_value(), weight.dtype()),
                       option("stride", layer.stride, 1), option("padding", layer.padding, 0), more,
                       option("dilation", layer.dilation, 1), option("groups", layer.groups, 1));
}

void require_output_padding(const ConvTranspose2d& layer) {
    const Size2d limit{std::max(layer.stride.height, layer.dilation.height),
                       std::max(layer.stride.width, layer.dilation.width)};
    const Size2d extra = layer.output_padding;
    if (extra.height < 0 || extra.width < 0 || extra.height >= limit.height || extra.width >= limit.width) {
        fail("ConvTranspose2d: expected an output padding of at least 0 and below {}, got {}", spelled(limit),
             spelled(extra));
    }
}

Window pooling_window(const char* layer, Size2d size, const Pool2dOptions& options) {
    const Window window = checked(layer, {size, options.stride == 0 ? size : options.stride, options.padding});
    if (2 * window.padding.height > size.height || 2 * window.padding.width > size.width) {
        fail("{}: expected a padding of at most half the window {}, got {}", layer, spelled(size),
             spelled(window.padding));
    }
    return window;
}

std::string describe_pooling(const char* name, const Window& window) {
    return fmt::format("{}{{{}{}{}}}", name, spelled(window.size), option("stride", window.stride, window.size),
                       option("padding", window.padding, 0));
}

}  // namespace

Conv2d::Conv2d(AnyInteger in, AnyInteger out, Size2d kernel, Activation function, const Conv2dOptions& options)
    : weight(initial_kernel("Conv2d", out.value, in.value, kernel, options)),
      activation(function),
      stride(options.stride),
      padding(options.padding),
      dilation(options.dilation),
      groups(options.groups) {
    if (options.bias) bias = Param(zeros({out}, options.dtype));
}

Tensor Conv2d::operator()(const Tensor& x) const {
    const Window window = window_of("Conv2d", *this);
    const Index in = weight.shape(1) * groups, out = weight.shape(0);
    const Size2d image = checked_images(*this, x, in, out);
    require_fit(*this, identity(weight), window, x);
    return run(convolve, {batch_of(x), in, out, groups, image, window.places(image), window}, *this, x);
}

std::string Conv2d::label() const { return describe("Conv2d", *this, false, ""); }

ConvTranspose2d::ConvTranspose2d(AnyInteger in, AnyInteger out, Size2d kernel, Activation function,
                                 const ConvTranspose2dOptions& options)
    : weight(initial_kernel("ConvTranspose2d", in.value, out.value, kernel, options)),
      activation(function),
      stride(options.stride),
      padding(options.padding),
      output_padding(options.output_padding),
      dilation(options.dilation),
      groups(options.groups) {
    require_output_padding(*this);
    if (options.bias) bias = Param(zeros({out}, options.dtype));
}

Tensor ConvTranspose2d::operator()(const Tensor& x) const {
    const Window window = window_of("ConvTranspose2d", *this);
    require_output_padding(*this);
    const Index in = weight.shape(0), out = weight.shape(1) * groups;
    const Size2d image = checked_images(*this, x, in, out);
    const Size2d grown{
        (image.height - 1) * stride.height - 2 * padding.height + window.extent().height + output_padding.height,
        (image.width - 1) * stride.width - 2 * padding.width + window.extent().width + output_padding.width};
    if (grown.height < 1 || grown.width < 1) {
        layer_failed(label(), identity(weight),
                     fmt::format("its padding leaves nothing of an input of shape {}", x.shape()));
    }
    return run(convolve_transposed, {batch_of(x), out, in, groups, grown, image, window}, *this, x);
}

std::string ConvTranspose2d::label() const {
    return describe("ConvTranspose2d", *this, true, option("output padding", output_padding, 0));
}

MaxPool2d::MaxPool2d(Size2d size, const Pool2dOptions& options) : window_(pooling_window("MaxPool2d", size, options)) {}

Tensor MaxPool2d::operator()(const Tensor& x) const {
    require_floating("MaxPool2d", x);
    require_fit(*this, nullptr, window_, x);
    return max_pool(x, window_);
}

std::string MaxPool2d::label() const { return describe_pooling("MaxPool2d", window_); }

MeanPool2d::MeanPool2d(Size2d size, const Pool2dOptions& options)
    : window_(pooling_window("MeanPool2d", size, options)) {}

Tensor MeanPool2d::operator()(const Tensor& x) const {
    require_floating("MeanPool2d", x);
    require_fit(*this, nullptr, window_, x);
    return mean_pool(x, window_);
}

std::string MeanPool2d::label() const { return describe_pooling("MeanPool2d", window_); }

}  // namespace ebb
