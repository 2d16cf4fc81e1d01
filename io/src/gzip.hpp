#pragma once

#include <zlib.h>

#include <vector>

#include "ebb/io/detail/file.hpp"

namespace ebb::detail {

/// No deflate stream inflates by more than this factor.
inline constexpr std::uint64_t max_deflate_ratio = 1032;

/// The contents of a file, inflated on the way if it is gzip.
class UnzippedFile {
public:
    explicit UnzippedFile(InputFile& file);
    UnzippedFile(const UnzippedFile&) = delete;
    UnzippedFile& operator=(const UnzippedFile&) = delete;
    ~UnzippedFile() { inflateEnd(&stream_); }

    /// Reads `count` bytes, or fewer at the end, and says how many. Throws for damaged or truncated gzip data.
    std::size_t read(void* into, std::size_t count);

    /// The length of all the contents, found in constant memory; past `expected`, counting stops. Where gzip's trailer
    /// agrees with a plausible `expected` that is taken on trust, and `read` finds out the rest.
    std::uint64_t measure(std::uint64_t expected) const;

private:
    bool refill();

    InputFile& file_;
    bool zipped_ = false, within_member_ = false;
    std::uint64_t position_ = 0;
    z_stream stream_{};
    std::vector<Bytef> input_;
};

}  // namespace ebb::detail
