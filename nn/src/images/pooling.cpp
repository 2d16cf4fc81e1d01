#include "ebb/nn/pooling.hpp"

#include "ebb/core/detail/tape/tracer.hpp"
#include "ebb/core/layout.hpp"
#include "ebb/core/reduce.hpp"
#include "images/sliding.hpp"
#include "layer_support.hpp"

namespace ebb::detail {
namespace {

template <int axes>
Sliding pooling_window(PoolKind kind, SizeOf<axes> size, const PoolOptions<axes>& options) {
    constexpr const char* names[2][3] = {{"MaxPool1d", "MaxPool2d", "MaxPool3d"},
                                         {"MeanPool1d", "MeanPool2d", "MeanPool3d"}};
    return Sliding::from<axes>(names[kind == PoolKind::mean][axes - 1], on_three_axes(size, 1),
                               options.stride == 0 ? size : options.stride, options.padding);
}

void check_pooling(const Sliding& sliding) {
    sliding.check();
    const Window& window = sliding.window;
    for (int axis = 0; axis < most_spatial_axes; ++axis) {
        if (2 * std::max(window.before[axis], window.after[axis]) <= window.size[axis]) continue;
        fail("{}: expected a padding of at most half the window {}, got {}", sliding.layer,
             spelled(window.size, window.axes), sliding.spelled_padding());
    }
}

std::string pooling_label(const Sliding& sliding) {
    const Window& window = sliding.window;
    return fmt::format("{}{{{}{}{}}}", sliding.layer, spelled(window.size, window.axes),
                       sliding.option("stride", window.stride, window.size), sliding.padding_option());
}

Tensor pool_windows(PoolKind kind, const Sliding& sliding, const Tensor& x) {
    require_floating(sliding.layer, x);
    if (!sliding.fits(x)) wrong_input_shape(pooling_label(sliding), nullptr, sliding.least_shape(), x);
    const Window window = sliding.over(Size3d::from(x.shape(), sliding.window.axes));
    return kind == PoolKind::max ? max_pool(x, window) : mean_pool(x, window);
}

/// [batch, channels], of an input with any number of spatial axes.
Tensor pool_whole(PoolKind kind, const Tensor& x) {
    const auto [batch, channels, pixels] = split_at(x.shape(), 1, 2);
    const Shape shape{batch, channels, pixels};
    const auto pooled = [&] {
        const Tensor lines = reshape(x, shape);
        return kind == PoolKind::max ? squeeze(adaptive_max_pool(lines, 1, 1), 2) : mean(lines, 2);
    };
    return as_one_op(kind == PoolKind::max ? "global_max_pool" : "global_mean_pool", no_attributes, pooled, x);
}

template <PoolKind kind>
constexpr const char* adaptive_name = kind == PoolKind::max ? "AdaptiveMaxPool" : "AdaptiveMeanPool";

}  // namespace

template <PoolKind kind, int axes>
PoolLayer<kind, axes>::PoolLayer(SizeOf<axes> size, const PoolOptions<axes>& options) : size_(size), options_(options) {
    check_pooling(pooling_window(kind, size_, options_));
}

template <PoolKind kind, int axes>
Tensor PoolLayer<kind, axes>::operator()(const Tensor& x) const {
    return pool_windows(kind, pooling_window(kind, size_, options_), x);
}

template <PoolKind kind, int axes>
std::string PoolLayer<kind, axes>::label() const {
    return pooling_label(pooling_window(kind, size_, options_));
}

template <PoolKind kind>
AdaptivePoolLayer<kind>::AdaptivePoolLayer(const Lengths& output)
    : size_(checked_lengths(adaptive_name<kind>, output)) {}

template <PoolKind kind>
Tensor AdaptivePoolLayer<kind>::operator()(const Tensor& x) const {
    const int axes = spatial_axes([&] { return label(); }, x, size_.rank());
    const Size3d bins = size_from(size_, axes);
    if (bins == 1) return reshape(pool_whole(kind, x), bins.after({x.shape(0), x.shape(1)}, axes));
    return kind == PoolKind::max ? adaptive_max_pool(x, axes, bins) : resample(x, {Resampling::Kind::mean, axes, bins});
}

template <PoolKind kind>
std::string AdaptivePoolLayer<kind>::label() const {
    return fmt::format("{}{{{}}}", adaptive_name<kind>, spelled(Size3d::from(size_, size_.rank()), size_.rank()));
}

template <PoolKind kind>
Tensor GlobalPoolLayer<kind>::operator()(const Tensor& x) const {
    if (x.rank() < 3 || split_at(x.shape(), 1, 2).inner == 0) {
        wrong_input_shape(label(), nullptr, "[batch, channels, 1 or more, ...]", x);
    }
    if (!is_floating(x.dtype())) not_floating(label().c_str(), x.dtype());
    return pool_whole(kind, x);
}

template <PoolKind kind>
std::string GlobalPoolLayer<kind>::label() const {
    return kind == PoolKind::max ? "GlobalMaxPool" : "GlobalMeanPool";
}

template class PoolLayer<PoolKind::max, 1>;
template class PoolLayer<PoolKind::max, 2>;
template class PoolLayer<PoolKind::max, 3>;
template class PoolLayer<PoolKind::mean, 1>;
template class PoolLayer<PoolKind::mean, 2>;
template class PoolLayer<PoolKind::mean, 3>;
template class AdaptivePoolLayer<PoolKind::max>;
template class AdaptivePoolLayer<PoolKind::mean>;
template class GlobalPoolLayer<PoolKind::max>;
template class GlobalPoolLayer<PoolKind::mean>;

}  // namespace ebb::detail
