#include "ebb/io/png.hpp"

#include <png.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ebb/core/layout.hpp"
#include "gzip.hpp"
#include "images/decoders.hpp"

namespace ebb {

namespace {

using detail::FileName;

constexpr std::array<png_uint_32, 4> formats{PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};

/// The state of libpng's simplified interface, which keeps its `longjmp`s to itself.
struct Codec : png_image {
    Codec() : png_image{} { version = PNG_IMAGE_VERSION; }
    Codec(const Codec&) = delete;
    Codec& operator=(const Codec&) = delete;
    ~Codec() { png_image_free(this); }
};

Tensor to_bytes(const FileName& file, const Tensor& image) {
    if (image.dtype() == u8) return image;
    if (image.dtype() == i64) file.fail("expected u8, boolean, f32 or f64 pixels, got i64");
    Tensor bytes = detail::uninitialised(image.shape(), u8);
    detail::with_type(image.dtype(), [&]<class T>(T) {
        const T* levels = detail::in<T>(image);
        auto* rounded = detail::out<std::uint8_t>(bytes);
        for (Index i = 0; i < image.size(); ++i) {
            const auto level = static_cast<double>(levels[i]);
            if (std::isnan(level))
                file.fail("expected numbers, got NaN in row {}", i / (image.size() / image.shape(0)));
            rounded[i] = static_cast<std::uint8_t>(std::lround(255 * std::clamp(level, 0.0, 1.0)));
        }
    });
    return bytes;
}

/// Throws, before anything is allocated, if the file is too short for the size that its header claims.
void require_room(const FileName& file, std::size_t file_bytes, Index height, Index width, int pixel_bits) {
    detail::require_image_size(file, height, width);
    if (static_cast<std::uint64_t>(height * width) * pixel_bits / 8 / detail::max_deflate_ratio <= file_bytes) return;
    file.fail("truncated: {} bytes cannot hold {} by {} pixels", file_bytes, height, width);
}

std::string read_encoded(const FileName& file) {
    std::string encoded = detail::read_file(file.op, file.path, detail::max_image_file_bytes);
    if (encoded.empty()) file.fail("expected a PNG file, got an empty one");
    return encoded;
}

/// libpng's full interface, the only one that leaves the samples as they are.
class SampleDecoder {
public:
    SampleDecoder(const FileName& file, std::string_view encoded) : file_(file), rest_(encoded) {
        if (info_ == nullptr) {
            png_destroy_read_struct(&png_, nullptr, nullptr);
            throw OutOfMemory(fmt::format("{}: {}: no memory for a decoder", file.op, file.path.string()));
        }
        png_set_read_fn(png_, this, supply);
    }
    SampleDecoder(const SampleDecoder&) = delete;
    SampleDecoder& operator=(const SampleDecoder&) = delete;
    ~SampleDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

    /// The samples as they are stored, [height, width, channels]; or, `as_levels`, with a palette and transparency
    /// spelled out, in 8 bits.
    Tensor read(bool as_levels) {
        const std::size_t file_bytes = rest_.size();
        guarded([&] { png_read_info(png_, info_); });
        const Index height = png_get_image_height(png_, info_), width = png_get_image_width(png_, info_);
        require_room(file_, file_bytes, height, width, png_get_channels(png_, info_) * png_get_bit_depth(png_, info_));
        guarded([&] {
            if (as_levels) {
                png_set_expand(png_);
                png_set_scale_16(png_);
            }
            png_set_packing(png_);
            png_set_interlace_handling(png_);
            png_read_update_info(png_, info_);
        });
        const int channels = png_get_channels(png_, info_), depth = png_get_bit_depth(png_, info_);

        const Index row_bytes = width * channels * (depth == 16 ? 2 : 1);
        Tensor bytes = detail::uninitialised({height, row_bytes}, u8);
        auto* const first = detail::out<png_byte>(bytes);
        std::vector<png_bytep> rows(height);
        for (Index row = 0; row < height; ++row) rows[row] = first + row * row_bytes;
        guarded([&] { png_read_image(png_, rows.data()); });

        const Shape shape{height, width, channels};
        if (depth != 16) return reshape(std::move(bytes), shape);
        Tensor wide = detail::uninitialised(shape, i64);
        auto* const samples = detail::out<std::int64_t>(wide);
        for (Index i = 0; i < wide.size(); ++i) samples[i] = first[2 * i] << 8 | first[2 * i + 1];
        return wide;
    }

private:
    /// libpng reports an error by a `longjmp` to here, so `calls` must own nothing.
    template <class Calls>
    void guarded(const Calls& calls) {
        if (setjmp(png_jmpbuf(png_)) != 0) file_.fail("expected a whole PNG file: {}", problem_.data());
        calls();
    }

    static void give_up(png_structp png, png_const_charp message) {
        auto& problem = static_cast<SampleDecoder*>(png_get_error_ptr(png))->problem_;
        std::strncpy(problem.data(), message, problem.size() - 1);
        png_longjmp(png, 1);
    }

    static void supply(png_structp png, png_bytep into, std::size_t count) {
        std::string_view& rest = static_cast<SampleDecoder*>(png_get_io_ptr(png))->rest_;
        if (count > rest.size()) png_error(png, "read beyond end of data");
        std::memcpy(into, rest.data(), count);
        rest.remove_prefix(count);
    }

    const FileName& file_;
    std::string_view rest_;
    std::array<char, 128> problem_{};
    png_structp png_ =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {});
    png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

void write_png(const std::filesystem::path& path, const Tensor& image) {
    const FileName file{"write_png", path};
    const Index channels = image.rank() == 3 ? image.shape(2) : 1;
    if (image.rank() < 2 || image.rank() > 3 || channels < 1 || channels > std::ssize(formats)) {
        file.fail("expected [height, width] or [height, width, 1 to 4 channels], got {}", image.shape());
    }
    detail::require_image_size(file, image.shape(0), image.shape(1));
    const Tensor pixels = to_bytes(file, image);

    Codec codec;
    codec.height = static_cast<png_uint_32>(image.shape(0));
    codec.width = static_cast<png_uint_32>(image.shape(1));
    codec.format = formats[channels - 1];
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(codec);
    std::string encoded(size, '\0');
    if (png_image_write_to_memory(&codec, encoded.data(), &size, 0, detail::in<png_byte>(pixels), 0, nullptr) == 0) {
        file.fail("cannot encode: {}", std::string_view(codec.message));
    }
    encoded.resize(size);
    detail::write_file(file.op, path, encoded);
}

Tensor read_png(const std::filesystem::path& path) {
    const FileName file{"read_png", path};
    const std::string encoded = read_encoded(file);

    Codec codec;
    const auto require = [&](int succeeded) {
        if (succeeded == 0) file.fail("expected a whole PNG file: {}", std::string_view(codec.message));
    };
    require(png_image_begin_read_from_memory(&codec, encoded.data(), encoded.size()));
    const Index height = codec.height, width = codec.width;
    require_room(file, encoded.size(), height, width, 1);

    codec.format &= PNG_FORMAT_RGBA;
    codec.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // Otherwise 16-bit files are taken as linear, and come out brighter.
    Shape shape{height, width};
    if (codec.format != PNG_FORMAT_GRAY) shape.push_back(PNG_IMAGE_PIXEL_CHANNELS(codec.format));
    Tensor image = detail::uninitialised(shape, u8);
    require(png_image_finish_read(&codec, nullptr, detail::out<png_byte>(image), 0, nullptr));
    return image;
}

Tensor read_png_stored(const std::filesystem::path& path) {
    const FileName file{"read_png_stored", path};
    const std::string encoded = read_encoded(file);
    const Tensor samples = SampleDecoder(file, encoded).read(false);
    return samples.shape(2) == 1 ? squeeze(samples, 2) : samples;
}

Tensor detail::decode_png(const FileName& file, std::string_view encoded) {
    return SampleDecoder(file, encoded).read(true);
}

}  // namespace ebb
