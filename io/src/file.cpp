#include "ebb/io/detail/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

struct Opened {
    Descriptor descriptor;
    bool regular;
    std::uint64_t size;
};

Opened open_to_read(const FileName& file, int flags) {
    Descriptor descriptor(file.path, O_RDONLY | flags);
    struct stat status {};
    if (!descriptor || ::fstat(descriptor.get(), &status) != 0) file.fail_to("read");
    if (S_ISDIR(status.st_mode)) file.fail("expected a file, got a folder");
    const bool regular = S_ISREG(status.st_mode);
    return {std::move(descriptor), regular, regular ? static_cast<std::uint64_t>(status.st_size) : 0};
}

}  // namespace

InputFile::InputFile(const char* operation, const fs::path& file) : FileName{operation, file} {
    Opened opened = open_to_read(*this, O_NONBLOCK);  // Opening a pipe would otherwise wait for a writer.
    if (!opened.regular) fail("expected a regular file, got a pipe or a device");
    descriptor_ = std::move(opened.descriptor);
    size_ = opened.size;
}

void InputFile::require(std::uint64_t count) const {
    if (count > remaining()) fail("truncated: expected {} bytes at byte {}, got {}", count, position_, remaining());
}

void InputFile::read(void* into, std::size_t count) {
    require(count);
    for (char* next = static_cast<char*>(into); count != 0;) {
        const ssize_t got = uninterrupted([&] {
            return ::pread(descriptor_.get(), next, std::min(count, max_file_transfer), static_cast<off_t>(position_));
        });
        if (got < 0) fail_to("read");
        if (got == 0) fail("truncated while it was being read");
        next += got;
        count -= got;
        position_ += got;
    }
}

std::string InputFile::read(std::uint64_t count) {
    require(count);
    std::string bytes(count, '\0');
    read(bytes.data(), bytes.size());
    return bytes;
}

std::shared_ptr<const std::byte> InputFile::map() const {
    void* const start = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_.get(), 0);
    if (start == MAP_FAILED) return nullptr;
    return {static_cast<const std::byte*>(start), [start, size = size_](const std::byte*) { ::munmap(start, size); }};
}

std::string read_file(const char* op, const fs::path& path, std::uint64_t max_bytes) {
    const FileName file{op, path};
    const Opened opened = open_to_read(file, 0);
    if (opened.size > max_bytes) file.fail("expected at most {} bytes, got {}", max_bytes, opened.size);

    std::string bytes, chunk(std::size_t{1} << 16, '\0');
    bytes.reserve(opened.size);
    while (const ssize_t got =
               uninterrupted([&] { return ::read(opened.descriptor.get(), chunk.data(), chunk.size()); })) {
        if (got < 0) file.fail_to("read");
        if (bytes.size() + got > max_bytes) file.fail("expected at most {} bytes, got more", max_bytes);
        bytes.append(chunk, 0, got);
    }
    return bytes;
}

}  // namespace ebb::detail
