#pragma once

// The one way in which ebb writes a file, and what its readers share with that.

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "ebb/core/error.hpp"

namespace ebb::detail {

/// Some systems refuse a single transfer of 2 GiB.
inline constexpr std::size_t max_file_transfer = std::size_t{1} << 30;

/// Repeats a system call that a signal interrupts.
template <class Call>
auto uninterrupted(Call call) {
    auto result = call();
    while (result < 0 && errno == EINTR) result = call();
    return result;
}

/// A file as errors name it. `op` is a string literal.
struct FileName {
    const char* op;
    std::filesystem::path path;

    template <class... Arguments>
    [[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
        detail::fail("{}: {}: {}", op, path.string(), fmt::format(format, std::forward<Arguments>(arguments)...));
    }
    /// "cannot `action`", with the reason that `errno` gives.
    [[noreturn]] void fail_to(const char* action) const;
};

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(int number) : number_(number) {}
    /// As `open`: on failure it is empty, and `errno` says why.
    Descriptor(const std::filesystem::path& path, int flags);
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

/// Replaces a file atomically and durably: until `commit` returns, an error, a kill or a power cut leaves the previous
/// file whole. A replaced file keeps its permissions, and a symbolic link stays one. A pipe or device is written to.
/// A kill leaves no temporary file; where the file system forces one, the next process to write there removes it.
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
    std::filesystem::path next_name() const;
    void write_through(std::string_view bytes);

    std::filesystem::path target_;     ///< Empty for a pipe or device.
    std::filesystem::path temporary_;  ///< Empty while the new file has no name.
    Descriptor descriptor_;
    std::string buffer_;
};

/// An `AtomicFile` in one call.
void write_file(const char* op, const std::filesystem::path& path, std::string_view bytes);

}  // namespace ebb::detail
