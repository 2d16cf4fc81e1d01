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

/// The state of libpng's simplified interface, which only writes: it misreads interlaced files of 16 bits.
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

/// Pixels as libpng gives them, with samples of one byte, or of two with the high one first.
struct Samples {
    bool is_alpha(Index i) const { return shape[2] % 2 == 0 && i % shape[2] == shape[2] - 1; }
    Index count() const { return shape[0] * shape[1] * shape[2]; }
    int wide_sample(Index i) const {
        const auto* pair = detail::in<png_byte>(bytes) + 2 * i;
        return pair[0] << 8 | pair[1];
    }

    Shape shape;  ///< [height, width, channels]
    Tensor bytes;
    bool is_wide;
    std::string exif;
};

constexpr int full_level = 65535, byte_step = full_level / 255;

/// Of 16-bit samples other than alpha.
struct LevelRange {
    explicit LevelRange(const Samples& samples) {
        for (Index i = 0, count = samples.count(); i < count; ++i) {
            if (samples.is_alpha(i)) continue;
            const int level = samples.wide_sample(i);
            low = std::min(low, level);
            high = std::max(high, level);
            fits_bytes = fits_bytes && level % byte_step == 0;
        }
    }

    int low = full_level, high = 0;
    bool fits_bytes = true;
};

/// Upright and in 8 bits, with `white_level` as 255.
Tensor upright_bytes(const Samples& samples, int white_level) {
    if (!samples.is_wide) return detail::turn_upright(reshape(samples.bytes, samples.shape), samples.exif);
    Tensor levels = detail::uninitialised(samples.shape, u8);
    auto* const level = detail::out<std::uint8_t>(levels);
    for (Index i = 0, count = samples.count(); i < count; ++i) {
        const int white = samples.is_alpha(i) ? full_level : white_level;
        level[i] = static_cast<std::uint8_t>((255 * samples.wide_sample(i) + white / 2) / white);
    }
    return detail::turn_upright(std::move(levels), samples.exif);
}

Tensor without_lone_channel(const Tensor& pixels) { return pixels.shape(2) == 1 ? squeeze(pixels, 2) : pixels; }

enum class PngForm {
    stored,     ///< The numbers in the file.
    expanded,   ///< With a palette and transparency spelled out, in 8 bits or more.
    displayed,  ///< And with the file's gamma turned into that of sRGB.
};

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

    Samples read(PngForm form) {
        const std::size_t file_bytes = rest_.size();
        guarded([&] { png_read_info(png_, info_); });
        const Index height = png_get_image_height(png_, info_), width = png_get_image_width(png_, info_);
        require_room(file_, file_bytes, height, width, png_get_channels(png_, info_) * png_get_bit_depth(png_, info_));
        guarded([&] {
            if (form != PngForm::stored) png_set_expand(png_);
            if (form == PngForm::displayed) png_set_alpha_mode_fixed(png_, PNG_ALPHA_PNG, PNG_DEFAULT_sRGB);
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

        png_uint_32 exif_bytes = 0;
        png_bytep exif = nullptr;
        png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
        return {Shape{height, width, channels}, std::move(bytes), depth == 16, std::string(exif, exif + exif_bytes)};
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
    const Samples samples = SampleDecoder(file, encoded).read(PngForm::displayed);
    if (samples.is_wide) {
        const LevelRange range(samples);
        if (!range.fits_bytes && range.low < range.high && range.high - range.low <= full_level / 4) {
            file.fail("8 bits would flatten its 16-bit levels, from {} to {}; use read_png_stored", range.low,
                      range.high);
        }
    }
    return without_lone_channel(upright_bytes(samples, full_level));
}

Tensor read_png_stored(const std::filesystem::path& path) {
    const FileName file{"read_png_stored", path};
    const std::string encoded = read_encoded(file);
    const Samples samples = SampleDecoder(file, encoded).read(PngForm::stored);
    if (!samples.is_wide) return without_lone_channel(reshape(samples.bytes, samples.shape));
    Tensor numbers = detail::uninitialised(samples.shape, i64);
    auto* const number = detail::out<std::int64_t>(numbers);
    for (Index i = 0, count = samples.count(); i < count; ++i) number[i] = samples.wide_sample(i);
    return without_lone_channel(numbers);
}

Tensor detail::decode_png(const FileName& file, std::string_view encoded, int white_level) {
    const Samples samples = SampleDecoder(file, encoded).read(PngForm::expanded);
    if (samples.is_wide) {
        const LevelRange range(samples);
        if (white_level == 0 ? !range.fits_bytes : range.high > white_level) {
            file.fail(
                "8 bits cannot keep its 16-bit levels, from {} to {}; set .white_level to the highest that such files "
                "can have, as in 4095 or 65535, or use read_png_stored",
                range.low, range.high);
        }
    }
    return upright_bytes(samples, white_level == 0 ? full_level : white_level);
}

}  // namespace ebb
