#pragma once

// File access for all of io. Errors read "op: path: problem", where `op` is the public function that was called.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "ebb/core/error.hpp"

namespace ebb::detail {

/// A file as errors name it. `op` is a string literal.
struct FileName {
    const char* op;
    std::filesystem::path path;

    template <class... Arguments>
    [[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
        detail::fail("{}: {}: {}", op, path.string(), fmt::format(format, std::forward<Arguments>(arguments)...));
    }
};

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
    Descriptor& operator=(Descriptor other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor();

    explicit operator bool() const { return number_ >= 0; }
    int get() const { return number_; }
    int release() { return std::exchange(number_, -1); }

private:
    int number_ = -1;
};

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

private:
    void require(std::uint64_t count) const;

    Descriptor descriptor_;
    std::uint64_t size_ = 0, position_ = 0;
};

/// All of a file or a pipe. Throws as soon as it is known to hold more than `max_bytes`.
std::string read_file(const char* op, const std::filesystem::path& path, std::uint64_t max_bytes);

/// Replaces a file atomically and durably: until `commit` returns, an error, a kill or a power cut leaves the previous
/// file whole. A replaced file keeps its permissions, and a symbolic link stays one. A pipe or device is written to.
class AtomicFile : public FileName {
public:
    /// Throws if the folder is missing or unwritable, or if `file` is a folder or is write-protected.
    AtomicFile(const char* operation, const std::filesystem::path& file);
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    /// Discards what was not committed.
    ~AtomicFile();

    /// Small writes are buffered.
    void write(std::string_view bytes);
    void write(const void* bytes, std::size_t count) { write({static_cast<const char*>(bytes), count}); }
    void commit();

private:
    void create_temporary();
    void write_through(std::string_view bytes);

    std::filesystem::path target_, temporary_;
    Descriptor descriptor_;
    std::string buffer_;
};

/// An `AtomicFile` in one call.
void write_file(const char* op, const std::filesystem::path& path, std::string_view bytes);

}  // namespace ebb::detail
