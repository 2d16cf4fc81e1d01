#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

#include "images/decoders.hpp"

// These come last, since libjpeg's headers include nothing of what they use.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace ebb::detail {
namespace {

/// Encoders write about ten. Each costs a pass over the image, however few bytes it has.
constexpr int max_scans = 100;

/// Files hold how much light each ink lets through, as Photoshop has always written them.
Tensor rgb_from_inks(const Tensor& inks) {
    Tensor rgb = uninitialised({inks.shape(0), inks.shape(1), 3}, u8);
    auto* level = out<std::uint8_t>(rgb);
    for (const auto *ink = in<std::uint8_t>(inks), *end = ink + inks.size(); ink != end; ink += 4) {
        for (int c = 0; c < 3; ++c) *level++ = static_cast<std::uint8_t>((ink[c] * ink[3] + 127) / 255);
    }
    return rgb;
}

class JpegDecoder {
public:
    JpegDecoder(const FileName& file, bool allow_padding) : file_(file), allow_padding_(allow_padding) {
        jpeg_.client_data = this;
        jpeg_.err = jpeg_std_error(&errors_);
        errors_.error_exit = give_up;
        errors_.emit_message = [](j_common_ptr jpeg, int level) {
            if (level < 0 && !static_cast<JpegDecoder*>(jpeg->client_data)->is_harmless_warning()) give_up(jpeg);
        };
        monitor_.progress_monitor = [](j_common_ptr jpeg) {
            if (static_cast<JpegDecoder*>(jpeg->client_data)->has_too_many_scans()) give_up(jpeg);
        };
    }
    JpegDecoder(const JpegDecoder&) = delete;
    JpegDecoder& operator=(const JpegDecoder&) = delete;
    ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

    Tensor read(std::string_view encoded, bool grey) {
        guarded([&] {
            jpeg_create_decompress(&jpeg_);
            jpeg_.progress = &monitor_;
            jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(encoded.data()), encoded.size());
            jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, find_exif);
            jpeg_read_header(&jpeg_, TRUE);
        });
        require_room(encoded.size());
        if (jpeg_.out_color_space == JCS_UNKNOWN) {
            file_.fail("expected 1, 3 or 4 colour components, got {}", jpeg_.num_components);
        }
        if (grey && jpeg_.jpeg_color_space == JCS_YCbCr) jpeg_.out_color_space = JCS_GRAYSCALE;

        guarded([&] { jpeg_start_decompress(&jpeg_); });
        Tensor pixels = uninitialised({jpeg_.output_height, jpeg_.output_width, jpeg_.output_components}, u8);
        auto* const first = out<JSAMPLE>(pixels);
        const Index row_bytes = pixels.shape(1) * pixels.shape(2);
        guarded([&] {
            while (jpeg_.output_scanline < jpeg_.output_height) {
                JSAMPROW line = first + jpeg_.output_scanline * row_bytes;
                jpeg_read_scanlines(&jpeg_, &line, 1);
            }
            jpeg_finish_decompress(&jpeg_);
        });
        return turn_upright(jpeg_.out_color_space == JCS_CMYK ? rgb_from_inks(pixels) : pixels, exif_);
    }

private:
    /// Whether libjpeg's warning leaves the pixels as they were meant. After any other, it makes some up.
    bool is_harmless_warning() const {
        const int code = errors_.msg_code;
        // Damage often ends a scan early, and then shows only in the bytes that are left over.
        if (code == JWRN_EXTRANEOUS_DATA) return jpeg_.input_scan_number == 0 || allow_padding_;
        return code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    }

    /// Reads an APP1 segment, which starts with its length. The whole file is in the source's buffer.
    static ::boolean find_exif(j_decompress_ptr jpeg) {
        constexpr std::string_view signature("Exif\0\0", 6);
        jpeg_source_mgr& source = *jpeg->src;
        if (source.bytes_in_buffer < 2) return TRUE;
        const std::size_t length = std::clamp<std::size_t>(source.next_input_byte[0] << 8 | source.next_input_byte[1],
                                                           2, source.bytes_in_buffer);
        const std::string_view data(reinterpret_cast<const char*>(source.next_input_byte) + 2, length - 2);
        std::string_view& exif = static_cast<JpegDecoder*>(jpeg->client_data)->exif_;
        if (exif.empty() && data.starts_with(signature)) exif = data.substr(signature.size());
        source.next_input_byte += length;
        source.bytes_in_buffer -= length;
        return TRUE;
    }

    bool has_too_many_scans() const { return jpeg_.input_scan_number > max_scans; }

    /// Throws, before anything is allocated, if the file is far too short for the size that its header claims.
    void require_room(std::size_t file_bytes) const {
        const Index height = jpeg_.image_height, width = jpeg_.image_width;
        require_image_size(file_, height, width);
        std::uint64_t blocks = 0;
        for (const jpeg_component_info& component : std::span(jpeg_.comp_info, jpeg_.num_components)) {
            blocks += std::uint64_t{component.width_in_blocks} * component.height_in_blocks;
        }
        // Huffman's code spends a bit or more on each block. The slack is for blank images in the arithmetic code.
        if (blocks / 8 <= file_bytes + (1 << 16)) return;
        file_.fail("truncated: {} bytes cannot hold {} by {} pixels", file_bytes, height, width);
    }

    /// libjpeg reports an error by a `longjmp` to here, so `calls` must own nothing.
    template <class Calls>
    void guarded(const Calls& calls) {
        if (setjmp(escape_) != 0) {
            if (has_too_many_scans()) file_.fail("expected at most {} scans, got more", max_scans);
            file_.fail(
                "expected a whole JPEG file: {}{}", problem_.data(),
                errors_.msg_code == JWRN_EXTRANEOUS_DATA ? "; if the picture looks right, set .allow_padding" : "");
        }
        calls();
    }

    [[noreturn]] static void give_up(j_common_ptr jpeg) {
        JpegDecoder& self = *static_cast<JpegDecoder*>(jpeg->client_data);
        jpeg->err->format_message(jpeg, self.problem_.data());
        std::longjmp(self.escape_, 1);
    }

    const FileName& file_;
    bool allow_padding_;
    std::string_view exif_;
    jpeg_decompress_struct jpeg_{};
    jpeg_error_mgr errors_{};
    jpeg_progress_mgr monitor_{};
    std::jmp_buf escape_{};
    std::array<char, JMSG_LENGTH_MAX> problem_{};
};

}  // namespace

Tensor decode_jpeg(const FileName& file, std::string_view encoded, bool grey, bool allow_padding) {
    return JpegDecoder(file, allow_padding).read(encoded, grey);
}

}  // namespace ebb::detail
