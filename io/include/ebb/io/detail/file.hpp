#pragma once

// Reading files, for all of io. Errors read "op: path: problem", where `op` is the public function that was called.

#include <cstdint>
#include <memory>

#include "ebb/core/detail/base/atomic_file.hpp"

namespace ebb::detail {

/// A regular file, whose size is known before any of it is read.
class InputFile : public FileName {
public:
    /// Throws if the file is missing, unreadable, a folder, or a pipe or device.
    InputFile(const char* operation, const std::filesystem::path& file);

    std::uint64_t size() const { return size_; }
    std::uint64_t remaining() const { return position_ < size_ ? size_ - position_ : 0; }
    void seek(std::uint64_t position) { position_ = position; }

    /// Reads the next `count` bytes, unbuffered. Throws if the file ends first.
    void read(void* into, std::size_t count);
    /// The same as a string. It checks `count` against the file before it allocates.
    std::string read(std::uint64_t count);

    /// All of the file, read-only, for as long as the pointer lives. Null where the file system cannot map it.
    std::shared_ptr<const std::byte> map() const;

private:
    void require(std::uint64_t count) const;

    Descriptor descriptor_;
    std::uint64_t size_ = 0, position_ = 0;
};

/// All of a file or a pipe. Throws as soon as it is known to hold more than `max_bytes`.
std::string read_file(const char* op, const std::filesystem::path& path, std::uint64_t max_bytes);

}  // namespace ebb::detail
