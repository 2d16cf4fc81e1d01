#include "file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

constexpr std::size_t buffer_bytes = std::size_t{1} << 16;
// Some systems refuse a single transfer of 2 GiB.
constexpr std::size_t max_transfer = std::size_t{1} << 30;

[[noreturn]] void fail_to(const char* action, const FileName& file, int error = errno) {
    file.fail("cannot {}: {}", action, std::generic_category().message(error));
}

/// Repeats a system call that a signal interrupts.
template <class Call>
auto retry(Call call) {
    auto result = call();
    while (result < 0 && errno == EINTR) result = call();
    return result;
}

Descriptor open_file(const fs::path& path, int flags) {
    return Descriptor(retry([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); }));
}

struct Opened {
    Descriptor descriptor;
    bool regular;
    std::uint64_t size;
};

Opened open_to_read(const FileName& file, int flags) {
    Descriptor descriptor = open_file(file.path, O_RDONLY | flags);
    struct stat status {};
    if (!descriptor || ::fstat(descriptor.get(), &status) != 0) fail_to("read", file);
    if (S_ISDIR(status.st_mode)) file.fail("expected a file, got a folder");
    const bool regular = S_ISREG(status.st_mode);
    return {std::move(descriptor), regular, regular ? static_cast<std::uint64_t>(status.st_size) : 0};
}

/// Where a chain of symbolic links ends, whether or not a file is there yet.
fs::path follow_links(fs::path path) {
    std::error_code not_a_link;
    for (fs::path next = fs::read_symlink(path, not_a_link); !not_a_link; next = fs::read_symlink(path, not_a_link)) {
        path = path.parent_path() / next;
    }
    return path;
}

/// Some file systems cannot sync, and say so with EINVAL. There is nothing more to ask of them.
bool synced(const Descriptor& descriptor) {
    return retry([&] { return ::fsync(descriptor.get()); }) == 0 || errno == EINVAL;
}

}  // namespace

Descriptor::~Descriptor() {
    if (number_ >= 0) ::close(number_);
}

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
        const ssize_t got = retry([&] {
            return ::pread(descriptor_.get(), next, std::min(count, max_transfer), static_cast<off_t>(position_));
        });
        if (got < 0) fail_to("read", *this);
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

std::string read_file(const char* op, const fs::path& path, std::uint64_t max_bytes) {
    const FileName file{op, path};
    const Opened opened = open_to_read(file, 0);
    if (opened.size > max_bytes) file.fail("expected at most {} bytes, got {}", max_bytes, opened.size);

    std::string bytes, chunk(buffer_bytes, '\0');
    bytes.reserve(opened.size);
    while (const ssize_t got = retry([&] { return ::read(opened.descriptor.get(), chunk.data(), chunk.size()); })) {
        if (got < 0) fail_to("read", file);
        if (bytes.size() + got > max_bytes) file.fail("expected at most {} bytes, got more", max_bytes);
        bytes.append(chunk, 0, got);
    }
    return bytes;
}

AtomicFile::AtomicFile(const char* operation, const fs::path& file) : FileName{operation, file} {
    struct stat previous {};
    if (::stat(path.c_str(), &previous) != 0) {
        if (errno != ENOENT || !path.has_filename()) fail_to("write", *this);
        create_temporary();
    } else if (S_ISREG(previous.st_mode)) {
        if (::access(path.c_str(), W_OK) != 0) fail_to("write", *this);
        create_temporary();
        ::fchmod(descriptor_.get(), previous.st_mode & 0777);  // Fails only where the file system has no permissions.
    } else {
        descriptor_ = open_file(path, O_WRONLY);
        if (!descriptor_) fail_to("write", *this);
    }
}

void AtomicFile::create_temporary() {
    static std::atomic<unsigned> serial = 0;
    target_ = follow_links(path);
    do {
        // Beside the target, since a rename is atomic only within one file system.
        temporary_ = target_.parent_path() / fmt::format(".ebb-{}-{}.tmp", ::getpid(), serial++);
        descriptor_ = open_file(temporary_, O_WRONLY | O_CREAT | O_EXCL);
    } while (!descriptor_ && errno == EEXIST);
    if (!descriptor_) fail_to("write", *this);
}

AtomicFile::~AtomicFile() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
    if (buffer_.size() + bytes.size() > buffer_bytes) {
        write_through(buffer_);
        buffer_.clear();
    }
    if (bytes.size() > buffer_bytes) return write_through(bytes);
    buffer_ += bytes;
}

void AtomicFile::write_through(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written =
            retry([&] { return ::write(descriptor_.get(), bytes.data(), std::min(bytes.size(), max_transfer)); });
        if (written < 0) fail_to("write", *this);
        bytes.remove_prefix(written);
    }
}

void AtomicFile::commit() {
    write_through(std::exchange(buffer_, {}));
    if (temporary_.empty()) return;

    // A network file system may report a full disk as late as the close.
    if (!synced(descriptor_) || ::close(descriptor_.release()) != 0) fail_to("write", *this);
    if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to("write", *this);
    temporary_.clear();

    // The new name survives a power cut only once its folder is on the disk too.
    const Descriptor folder = open_file(target_.parent_path() / ".", O_RDONLY | O_DIRECTORY);
    if (folder && !synced(folder)) fail_to("sync its folder", *this);
}

void write_file(const char* op, const fs::path& path, std::string_view bytes) {
    AtomicFile file(op, path);
    file.write(bytes);
    file.commit();
}

}  // namespace ebb::detail
