#include "ebb/io/augment.hpp"

#include <cmath>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/ops/windows.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/rearrange.hpp"

namespace ebb {
namespace {

using detail::fail;

void require_images(const char* op, const Tensor& images, bool fits, const char* layout) {
    if (!fits) fail("{}: expected images {}, got shape {}", op, layout, images.shape());
}

void require_levels(const char* op, const Tensor& images) {
    if (images.dtype() == u8 || detail::is_floating(images.dtype())) return;
    fail("{}: expected u8, f32 or f64, got {}", op, images.dtype());
}

/// Three axes could be one image or a batch of grey ones, and a wrong guess would go unseen.
void require_image_batch(const char* op, const Tensor& images) {
    require_images(op, images, images.rank() == 4, "[n, channels, height, width]");
}

void require_crop(const char* op, const Tensor& images, Index height, Index width) {
    if (height > 0 && width > 0 && height <= images.shape(-2) && width <= images.shape(-1)) return;
    fail("{}: expected a crop from 1 by 1 to {} by {} for images {}, got {} by {}", op, images.shape(-2),
         images.shape(-1), images.shape(), height, width);
}

Tensor crop(const Tensor& images, Index top, Index left, Index height, Index width) {
    return slice(slice(images, -2, top, top + height), -1, left, left + width);
}

template <class Change>
Tensor change_each(const Tensor& images, const Change& change) {
    std::vector<Tensor> changed;
    changed.reserve(images.shape(0));
    for (Index i = 0; i < images.shape(0); ++i) changed.push_back(change(row(images, i)));
    return stack(changed);
}

/// `numbers` as [channels, 1, 1], or [1, 1, 1].
Tensor by_channel(const char* name, const std::vector<double>& numbers, const Tensor& images) {
    if (numbers.size() != 1 && std::ssize(numbers) != images.shape(-3)) {
        fail("normalize_images: expected one {}, or one for each of the {} channels of {}, got {}", name,
             images.shape(-3), images.shape(), numbers.size());
    }
    return tensor(numbers, {numbers.size(), 1, 1}, f64);
}

}  // namespace

Tensor resize_images(const Tensor& images, Index height, Index width) {
    constexpr const char* op = "resize_images";
    require_images(op, images, images.rank() >= 2 && images.shape(-2) > 0 && images.shape(-1) > 0,
                   "[..., height, width] with pixels");
    require_levels(op, images);
    if (height < 1 || width < 1) fail("{}: expected a positive size, got {} by {}", op, height, width);
    if (height == images.shape(-2) && width == images.shape(-1)) return images;

    Shape shape = images.shape();
    const Index planes = images.size() / (shape[-2] * shape[-1]);
    const Tensor levels = reshape(images.dtype() == u8 ? cast(images, f32) : images, {1, planes, shape[-2], shape[-1]});
    shape[-2] = height;
    shape[-1] = width;
    const detail::Resampling resampling{detail::Resampling::Kind::antialiased, 2, {1, height, width}};
    const Tensor resized = reshape(detail::resample(levels, resampling), shape);
    return images.dtype() == u8 ? cast(round_even(resized), u8) : resized;
}

Tensor center_crop(const Tensor& images, Index height, Index width) {
    require_images("center_crop", images, images.rank() >= 2, "[..., height, width]");
    require_crop("center_crop", images, height, width);
    // Halves go to the even side, as in torchvision.
    const auto margin = [](Index spare) { return std::llrint(static_cast<double>(spare) / 2); };
    return crop(images, margin(images.shape(-2) - height), margin(images.shape(-1) - width), height, width);
}

Tensor random_crop(const Tensor& images, Index height, Index width, Rng& rng) {
    require_image_batch("random_crop", images);
    require_crop("random_crop", images, height, width);
    if (images.shape(0) == 0) return crop(images, 0, 0, height, width);
    return change_each(images, [&](const Tensor& image) {
        const Index top = rng.below(image.shape(1) - height + 1), left = rng.below(image.shape(2) - width + 1);
        return crop(image, top, left, height, width);
    });
}

Tensor random_flip(const Tensor& images, Rng& rng) {
    require_image_batch("random_flip", images);
    if (images.shape(0) == 0) return images;
    return change_each(images, [&](const Tensor& image) { return rng.below(2) == 0 ? image : flip(image, -1); });
}

Tensor normalize_images(const Tensor& images, const std::vector<double>& mean, const std::vector<double>& deviation) {
    constexpr const char* op = "normalize_images";
    require_images(op, images, images.rank() >= 3, "[..., channels, height, width]");
    require_levels(op, images);
    for (const double one : deviation) detail::require_positive(op, "deviation", one);
    for (const double one : mean) {
        if (!std::isfinite(one)) fail("{}: expected a finite mean, got {}", op, one);
    }
    const DType dtype = images.dtype() == u8 ? f32 : images.dtype();
    const double white = images.dtype() == u8 ? 255 : 1;
    const Tensor centre = cast(white * by_channel("mean", mean, images), dtype);
    const Tensor spread = cast(white * by_channel("deviation", deviation, images), dtype);
    return (cast(images, dtype) - centre) / spread;
}

}  // namespace ebb
