#include "ebb/io/augment.hpp"

#include <cmath>
#include <cstring>

#include "ebb/core/create.hpp"
#include "ebb/core/detail/base/parallel.hpp"
#include "ebb/core/detail/base/require.hpp"
#include "ebb/core/detail/ops/apply.hpp"
#include "ebb/core/detail/ops/windows.hpp"
#include "ebb/core/indexing.hpp"
#include "ebb/core/math.hpp"
#include "ebb/core/rearrange.hpp"

namespace ebb {
namespace {

using namespace detail;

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

/// Cuts a window out of each plane, or as its adjoint puts one back among zeros.
struct Crop {
    static constexpr const char* name = "crop";
    Shape whole, part;
    PoolVector<Index> corners;  ///< The offset of the window in a plane, for each of some equal runs of planes.
    bool adjoint = false;

    const Shape& shape(const Tensor&) const { return adjoint ? whole : part; }
    void compute(Tensor& y, const Tensor& x) const {
        const auto bytes = static_cast<Index>(element_bytes(x.dtype()));
        const Index height = part[-2], line = part[-1] * bytes, stride = whole[-1] * bytes;
        const Index planes = element_count(part) / (height * part[-1]), area = whole[-2] * stride;
        const auto* from = in<std::byte>(x);
        auto* to = out<std::byte>(y);
        parallel_for(planes, 0.05 * static_cast<double>(height * line), [&](Index begin, Index end) {
            if (adjoint) std::memset(to + begin * area, 0, (end - begin) * area);
            for (Index plane = begin; plane < end; ++plane) {
                const Index corner = plane * area + corners[plane / (planes / std::ssize(corners))] * bytes;
                for (Index i = 0; i < height; ++i) {
                    const Index outside = corner + i * stride, inside = (plane * height + i) * line;
                    std::memcpy(to + (adjoint ? outside : inside), from + (adjoint ? inside : outside), line);
                }
            }
        });
    }
    void backward(Backward& back, const Tensor& dy) const {
        back.add(0, apply(Crop{whole, part, corners, !adjoint}, dy));
    }
};

Tensor crop(const Tensor& images, PoolVector<Index> corners, Index height, Index width) {
    Shape part = images.shape();
    part[-2] = height;
    part[-1] = width;
    return apply(Crop{images.shape(), part, std::move(corners)}, images);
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
    const Tensor levels = reshape(images, {1, planes, shape[-2], shape[-1]});
    shape[-2] = height;
    shape[-1] = width;
    const detail::Resampling resampling{detail::Resampling::Kind::antialiased, 2, {1, height, width}};
    return reshape(detail::resample(levels, resampling), shape);
}

Tensor center_crop(const Tensor& images, Index height, Index width) {
    require_images("center_crop", images, images.rank() >= 2, "[..., height, width]");
    require_crop("center_crop", images, height, width);
    // Halves go to the even side, as in torchvision.
    const auto margin = [](Index spare) { return std::llrint(static_cast<double>(spare) / 2); };
    const Index top = margin(images.shape(-2) - height), left = margin(images.shape(-1) - width);
    if (is_tracing())
        return slice(slice(images, -2, top, top + height), -1, left, left + width);  // which can be exported
    return crop(images, {top * images.shape(-1) + left}, height, width);
}

Tensor random_crop(const Tensor& images, Index height, Index width, Rng& rng) {
    require_image_batch("random_crop", images);
    require_crop("random_crop", images, height, width);
    PoolVector<Index> corners(images.shape(0));
    for (Index& corner : corners) {
        const Index top = rng.below(images.shape(2) - height + 1), left = rng.below(images.shape(3) - width + 1);
        corner = top * images.shape(3) + left;
    }
    return crop(images, std::move(corners), height, width);
}

Tensor random_flip(const Tensor& images, Rng& rng) {
    require_image_batch("random_flip", images);
    if (images.shape(0) == 0) return images;
    std::vector<Tensor> each(images.shape(0));
    for (Index i = 0; i < images.shape(0); ++i) each[i] = rng.below(2) == 0 ? row(images, i) : flip(row(images, i), -1);
    return stack(each);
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
