#include "ebb/io/image.hpp"

#include <algorithm>

#include "images/decoders.hpp"

namespace ebb {
namespace {

Tensor decode_image(const detail::FileName& file, std::string_view encoded, bool grey, const ImageOptions& options) {
    if (encoded.starts_with("\xFF\xD8")) return detail::decode_jpeg(file, encoded, grey, options.allow_padding);
    if (encoded.starts_with("\x89PNG")) return detail::decode_png(file, encoded, options.white_level);

    // Downloads often have the wrong extension, so say what the file is.
    constexpr std::array<std::array<std::string_view, 2>, 6> others{{{"GIF8", "a GIF"},
                                                                     {"BM", "a BMP"},
                                                                     {"RIFF", "a WebP"},
                                                                     {"II*", "a TIFF"},
                                                                     {"<", "a web page or SVG"},
                                                                     {"version https://git-lfs", "a Git LFS pointer"}}};
    std::string_view got = encoded.empty() ? "an empty one" : "something else";
    for (const auto& [start, name] : others) {
        if (encoded.starts_with(start)) got = name;
    }
    file.fail("expected a JPEG or PNG file, got {}", got);
}

/// Blends `pixels` [height, width, 2 or 4] with the background. The colour that a transparent pixel stores is
/// arbitrary.
void lay_on_background(const detail::FileName& file, Tensor& pixels, std::optional<int> background) {
    constexpr int faint = 224;  // What is lighter than this hardly shows on white.
    const int grey = background.value_or(255);
    const Index colours = pixels.shape(2) - 1;
    int darkest = 255, least_alpha = 255;
    const std::span levels = pixels.mutable_data<std::uint8_t>();
    for (auto *pixel = levels.data(), *end = pixel + levels.size(); pixel != end; pixel += colours + 1) {
        const int alpha = pixel[colours];
        least_alpha = std::min(least_alpha, alpha);
        if (alpha == 255 && darkest < faint) continue;
        for (std::uint8_t& level : std::span(pixel, colours)) {
            level = static_cast<std::uint8_t>((level * alpha + grey * (255 - alpha) + 127) / 255);
            darkest = std::min<int>(darkest, level);
        }
    }
    if (background || darkest < faint || least_alpha >= faint) return;
    file.fail("it is partly transparent, and does not show on white; set .background, or read it with 2 or 4 channels");
}

/// `pixels` [height, width, 1 to 4] as [channels, height, width].
Tensor to_planes(const Tensor& pixels, int channels) {
    const Index count = pixels.shape(0) * pixels.shape(1), given = pixels.shape(2);
    Tensor planes = detail::uninitialised({channels, pixels.shape(0), pixels.shape(1)}, u8);
    auto* next = detail::out<std::uint8_t>(planes);
    const auto add_plane = [&, given](auto level_of) {
        const auto* pixel = detail::in<std::uint8_t>(pixels);
        for (std::uint8_t& level : std::span(std::exchange(next, next + count), count)) {
            level = static_cast<std::uint8_t>(level_of(std::exchange(pixel, pixel + given)));
        }
    };
    const bool has_colour = given >= 3, has_alpha = given % 2 == 0;
    if (channels >= 3) {
        for (int c = 0; c < 3; ++c) add_plane([at = has_colour ? c : 0](const auto* pixel) { return pixel[at]; });
    } else if (has_colour) {
        // The luma of ITU-R 601, in sixteen bits.
        add_plane([](const auto* rgb) { return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + (1 << 15)) >> 16; });
    } else {
        add_plane([](const auto* pixel) { return pixel[0]; });
    }
    if (channels % 2 == 0) add_plane([=](const auto* pixel) { return has_alpha ? pixel[given - 1] : 255; });
    return planes;
}

}  // namespace

Tensor read_image(const std::filesystem::path& path, int channels, const ImageOptions& options) {
    const detail::FileName file{"read_image", path};
    if (channels < 1 || channels > 4) file.fail("expected 1 to 4 channels, got {}", channels);
    if (options.white_level < 0 || options.white_level > 65535) {
        file.fail("expected a white level of at most 65535, got {}", options.white_level);
    }
    if (const int grey = options.background.value_or(0); grey < 0 || grey > 255) {
        file.fail("expected a background from 0 to 255, got {}", grey);
    }
    const std::string encoded = detail::read_file(file.op, path, detail::max_image_file_bytes);
    Tensor pixels = decode_image(file, encoded, channels < 3, options);
    if (pixels.shape(2) % 2 == 0 && channels % 2 == 1) lay_on_background(file, pixels, options.background);
    return to_planes(pixels, channels);
}

}  // namespace ebb
