#include "ebb/nn/convolution.hpp"

#include <algorithm>

#include "ebb/core/create.hpp"
#include "images/sliding.hpp"
#include "layer_support.hpp"

namespace ebb::detail {
namespace {

/// A convolution layer or a transposed one, with any number of axes. Its fields are public, so each call checks them.
struct ConvView {
    Sliding sliding;
    const Param& weight;
    const OptionalParam& bias;
    Activation activation;
    Index groups;
    bool transposed = false;
    Size3d output_padding = 0;

    int axes() const { return sliding.window.axes; }
    Index in() const { return transposed ? weight.shape(0) : weight.shape(1) * groups; }
    Index out() const { return transposed ? weight.shape(1) * groups : weight.shape(0); }

    std::string label() const {
        if (weight.rank() != axes() + 2) return sliding.layer;
        const Window& window = sliding.window;
        return fmt::format("{}{{{}, {}, {}{}{}{}{}{}{}}}", sliding.layer, in(), out(), spelled(window.size, axes()),
                           label_options(activation, bias.has_value(), weight.dtype()),
                           sliding.option("stride", window.stride, 1), sliding.padding_option(),
                           sliding.option("output padding", output_padding, 0),
                           sliding.option("dilation", window.dilation, 1), sliding.option("groups", groups, 1));
    }

    void check_options() const {
        sliding.check();
        const Window& window = sliding.window;
        const Size3d limit = for_each_axis(
            [&](int axis) { return sliding.same ? 1 : std::max(window.stride[axis], window.dilation[axis]); });
        for (int axis = 0; axis < most_spatial_axes; ++axis) {
            if (output_padding[axis] >= 0 && output_padding[axis] < limit[axis]) continue;
            fail("{}: expected an output padding of at least 0 and below {}{}, got {}", sliding.layer,
                 spelled(limit, axes()), sliding.same ? R"( with "same")" : "", spelled(output_padding, axes()));
        }
    }

    /// Throws unless the layer is whole, and `x` has its channels and dtype.
    void check(const Tensor& x) const {
        if (weight.rank() != axes() + 2 || weight.size() == 0 || groups < 1 || weight.shape(0) % groups != 0) {
            layer_failed(sliding.layer, identity(weight),
                         fmt::format("expected a weight with {} axes, the first in {} groups, got {}", axes() + 2,
                                     groups, weight.shape()));
        }
        check_options();
        if (bias.has_value()) require_like(*this, "bias", bias, {out()}, weight.dtype());
        if ((x.rank() != axes() + 1 && x.rank() != axes() + 2) || x.shape(-1 - axes()) != in() ||
            Size3d::from(x.shape(), axes()).volume() == 0) {
            constexpr std::array names{"length", "height, width", "depth, height, width"};
            wrong_input_shape(label(), identity(weight),
                              fmt::format("[batch, {}, {}] for its weight {}", in(), names[axes() - 1], weight.shape()),
                              x);
        }
        if (x.dtype() != weight.dtype()) wrong_input_dtype(label(), weight, x);
    }

    /// The convolution that the layer is, or whose transpose it is.
    Convolution sizes_for(const Tensor& x) const {
        const Index batch = x.rank() == axes() + 2 ? x.shape(0) : 1;
        const Size3d image = Size3d::from(x.shape(), axes());
        if (!transposed) {
            if (!sliding.fits(x)) wrong_input_shape(label(), identity(weight), sliding.least_shape(), x);
            const Window window = sliding.over(image);
            return {batch, in(), out(), groups, image, window.places(image), window};
        }
        const Window& window = sliding.window;
        const Size3d grown = for_each_axis([&](int axis) {
            const Index last = window.extent(axis) - window.before[axis] - window.after[axis] + output_padding[axis];
            return (image[axis] - 1) * window.stride[axis] + (sliding.same ? window.stride[axis] : last);
        });
        if (std::min({grown.depth, grown.height, grown.width}) < 1) {
            layer_failed(label(), identity(weight),
                         fmt::format("its padding leaves nothing of an input of shape {}", x.shape()));
        }
        return {batch, out(), in(), groups, grown, image, sliding.over(grown)};
    }

    /// next(layer(x)), where `next` may be null.
    Tensor operator()(const Tensor& x, Activation next = {}) const {
        if (activation != nullptr && next != nullptr) return next((*this)(x));
        check(x);
        const Activation function = activation != nullptr ? activation : next;
        const auto convolved = [&](const Tensor& batch, Activation then) {
            return (transposed ? convolve_transposed : convolve)(sizes_for(x), batch, *Reading(weight),
                                                                 Reading(bias).get(), then);
        };
        if (x.rank() == axes() + 2) return convolved(x, function);
        // A function of the user's must see the image without the batch's axis.
        Tensor y = squeeze(convolved(unsqueeze(x, 0), {}), 0);
        if (function == nullptr) return y;
        return function(y);
    }
};

template <template <int> class Layer, int axes>
ConvView view_of(const Layer<axes>& layer) {
    constexpr bool transposed = requires { layer.output_padding; };
    constexpr const char* names[2][3] = {{"Conv1d", "Conv2d", "Conv3d"},
                                         {"ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"}};
    const Size3d kernel = layer.weight.rank() == axes + 2 ? Size3d::from(layer.weight.shape(), axes) : 1;
    ConvView view{Sliding::from<axes>(names[transposed][axes - 1], kernel, layer.stride, layer.padding, layer.dilation),
                  layer.weight,
                  layer.bias,
                  layer.activation,
                  layer.groups,
                  transposed};
    if constexpr (transposed) view.output_padding = on_three_axes(layer.output_padding, 0);
    return view;
}

/// The weight for a layer that has none yet: [rows, columns / groups, kernel...].
Param initial_kernel(ConvView view, Index rows, Index columns, Size3d kernel, DType dtype, Initialiser init, Rng* rng) {
    const char* layer = view.sliding.layer;
    view.sliding.window.size = kernel;
    view.check_options();
    for (const Index channels : {rows, columns}) require_groups(layer, channels, view.groups);
    return initial_weight(layer, kernel.after({rows, columns / view.groups}, view.axes()), dtype, init, rng);
}

}  // namespace

template <int axes>
ConvLayer<axes>::ConvLayer(AnyInteger in, AnyInteger out, SizeOf<axes> kernel, Activation function,
                           const ConvOptions<axes>& options)
    : activation(function),
      stride(options.stride),
      padding(options.padding),
      dilation(options.dilation),
      groups(options.groups) {
    weight = initial_kernel(view_of(*this), out.value, in.value, on_three_axes(kernel, 1), options.dtype, options.init,
                            options.rng);
    if (options.bias) bias = Param(zeros({out}, options.dtype));
}

template <int axes>
Tensor ConvLayer<axes>::operator()(const Tensor& x) const {
    return view_of(*this)(x);
}

template <int axes>
Tensor ConvLayer<axes>::ebb_call_then(const Tensor& x, Activation next) const {
    return view_of(*this)(x, next);
}

template <int axes>
std::string ConvLayer<axes>::label() const {
    return view_of(*this).label();
}

template <int axes>
ConvTransposeLayer<axes>::ConvTransposeLayer(AnyInteger in, AnyInteger out, SizeOf<axes> kernel, Activation function,
                                             const ConvTransposeOptions<axes>& options)
    : activation(function),
      stride(options.stride),
      padding(options.padding),
      output_padding(options.output_padding),
      dilation(options.dilation),
      groups(options.groups) {
    weight = initial_kernel(view_of(*this), in.value, out.value, on_three_axes(kernel, 1), options.dtype, options.init,
                            options.rng);
    if (options.bias) bias = Param(zeros({out}, options.dtype));
}

template <int axes>
Tensor ConvTransposeLayer<axes>::operator()(const Tensor& x) const {
    return view_of(*this)(x);
}

template <int axes>
Tensor ConvTransposeLayer<axes>::ebb_call_then(const Tensor& x, Activation next) const {
    return view_of(*this)(x, next);
}

template <int axes>
std::string ConvTransposeLayer<axes>::label() const {
    return view_of(*this).label();
}

template class ConvLayer<1>;
template class ConvLayer<2>;
template class ConvLayer<3>;
template class ConvTransposeLayer<1>;
template class ConvTransposeLayer<2>;
template class ConvTransposeLayer<3>;

}  // namespace ebb::detail
