#include "gzip.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace ebb::detail {

namespace {

constexpr std::size_t chunk_bytes = std::size_t{1} << 16;
constexpr int gzip_window_bits = 16 + MAX_WBITS;

/// The last four bytes of a gzip file: the inflated length of its last member, modulo 2^32.
std::uint32_t trailer_length(InputFile& file) {
    std::array<std::uint8_t, 4> bytes{};
    file.seek(file.size() - bytes.size());
    file.read(bytes.data(), bytes.size());
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | std::uint32_t{bytes[3]} << 24;
}

}  // namespace

UnzippedFile::UnzippedFile(InputFile& file) : file_(file) {
    file_.seek(0);
    zipped_ = file_.size() >= 4 && file_.read(2) == "\x1f\x8b";
    if (!zipped_) return;
    input_.resize(chunk_bytes);
    if (inflateInit2(&stream_, gzip_window_bits) != Z_OK) file_.fail("cannot start zlib");
}

bool UnzippedFile::refill() {
    file_.seek(position_);
    stream_.next_in = input_.data();
    stream_.avail_in = static_cast<uInt>(std::min<std::uint64_t>(input_.size(), file_.remaining()));
    file_.read(input_.data(), stream_.avail_in);
    position_ += stream_.avail_in;
    return stream_.avail_in != 0;
}

std::size_t UnzippedFile::read(void* into, std::size_t count) {
    if (!zipped_) {
        file_.seek(position_);
        count = std::min<std::uint64_t>(count, file_.remaining());
        file_.read(into, count);
        position_ += count;
        return count;
    }

    std::size_t filled = 0;
    while (filled < count) {
        if (stream_.avail_in == 0 && !refill()) {
            if (within_member_) file_.fail("truncated: the gzip data stops short after {} bytes", file_.size());
            break;
        }
        if (!within_member_ && *stream_.next_in == 0) {  // Padding, which gzip itself lets pass.
            ++stream_.next_in;
            --stream_.avail_in;
            continue;
        }
        stream_.next_out = static_cast<Bytef*>(into) + filled;
        stream_.avail_out = static_cast<uInt>(std::min<std::size_t>(count - filled, std::numeric_limits<uInt>::max()));
        const int status = inflate(&stream_, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END) {
            file_.fail("damaged gzip data: {}", stream_.msg != nullptr ? stream_.msg : zError(status));
        }
        filled = stream_.next_out - static_cast<Bytef*>(into);
        within_member_ = status == Z_OK;
        if (!within_member_) inflateReset(&stream_);  // Parallel compressors write several members.
    }
    return filled;
}

std::uint64_t UnzippedFile::measure(std::uint64_t expected) const {
    if (!zipped_) return file_.size();
    const bool plausible = expected / max_deflate_ratio <= file_.size();
    if (plausible && trailer_length(file_) == static_cast<std::uint32_t>(expected)) return expected;

    UnzippedFile again(file_);
    std::vector<char> chunk(chunk_bytes);
    std::uint64_t length = 0;
    while (length <= expected) {
        const std::size_t got = again.read(chunk.data(), chunk.size());
        if (got == 0) break;
        length += got;
    }
    return length;
}

}  // namespace ebb::detail
