// EXIF's orientation, by which a camera says how it was held.

#include <algorithm>

#include "images/decoders.hpp"

namespace ebb::detail {
namespace {

/// The tag in the first directory of a TIFF block, from 1 to 8. Without one that can be read it is 1, as in viewers.
std::size_t orientation_of(std::string_view tiff) {
    constexpr std::size_t orientation_tag = 0x0112, long_type = 4, entry_bytes = 12;
    const bool big_endian = tiff.starts_with("MM");
    if (!big_endian && !tiff.starts_with("II")) return 1;
    const auto number_at = [&](std::size_t offset, std::size_t bytes) {
        std::size_t number = 0;
        for (std::size_t i = 0; i < bytes && offset + bytes <= tiff.size(); ++i) {
            number = number << 8 | static_cast<unsigned char>(tiff[offset + (big_endian ? i : bytes - 1 - i)]);
        }
        return number;
    };
    const std::size_t directory = number_at(4, 4), entries = number_at(directory, 2);
    for (std::size_t i = 0; i < entries; ++i) {
        const std::size_t entry = directory + 2 + i * entry_bytes;
        if (number_at(entry, 2) != orientation_tag) continue;
        const std::size_t orientation = number_at(entry + 8, number_at(entry + 2, 2) == long_type ? 4 : 2);
        return orientation >= 1 && orientation <= 8 ? orientation : 1;
    }
    return 1;
}

}  // namespace

Tensor turn_upright(Tensor pixels, std::string_view exif) {
    const std::size_t orientation = orientation_of(exif);
    if (orientation == 1) return pixels;
    const bool transposed = orientation >= 5;
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

    const Index height = pixels.shape(0), width = pixels.shape(1), channels = pixels.shape(2);
    Tensor upright = uninitialised({transposed ? width : height, transposed ? height : width, channels}, u8);
    const auto* from = in<std::uint8_t>(pixels);
    auto* const to = out<std::uint8_t>(upright);
    for (Index y = 0; y < height; ++y) {
        for (Index x = 0; x < width; ++x, from += channels) {
            const Index down = from_bottom ? height - 1 - y : y, across = from_right ? width - 1 - x : x;
            std::copy_n(from, channels, to + channels * (transposed ? across * height + down : down * width + across));
        }
    }
    return upright;
}

}  // namespace ebb::detail
